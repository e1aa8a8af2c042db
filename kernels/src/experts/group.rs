//! A counting sort of (token, expert) pairs by their expert.

use tilepipe_tile::Indices;
use tilepipe_tile::expr::Comparison::{Equal, Greater, LessOrEqual};
use tilepipe_tile::expr::{row_index, select};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::CopyIn;

/// The elements of a tile that has a row for each expert, and a column for each of some pairs.
const TILE_ELEMENTS: usize = 8192;
/// The most parts into which the pairs are cut, each of which one core counts and places.
const MOST_PARTS: usize = 32;
/// The pairs whose tokens are written at a time.
const SCATTERED: usize = 256;

/// Sorts `P` pairs by their expert, keeping the order of those that have the same one. Each token
/// has `choices` consecutive pairs.
///
/// | Tensor | Type | Shape | Holds |
/// |---|---|---|---|
/// | `experts` | `i32` or `i64` | `[P]` | The expert of each pair. One outside `0..E` is a fault. |
/// | `starts`, an output | `i32` | `[E + 1]` | The first sorted row of each expert, and then `P` |
/// | `tokens`, an output | `i32` | `[P, 1]` | The token of each sorted row |
/// | `places`, an output | `i32` | `[P]` | The sorted row of each pair |
#[derive(Clone, Copy, Debug)]
pub struct GroupByExpert {
    choices: i32,
}

impl GroupByExpert {
    /// The most pairs. They are counted in `f32`, the only type that a chip sums.
    pub const MOST_PAIRS: usize = 1 << f32::MANTISSA_DIGITS;

    /// The kernel for tokens that each have `choices` experts, which counts as at least 1.
    pub fn new(choices: usize) -> Self {
        let choices = choices.clamp(1, Self::MOST_PAIRS) as i32;
        Self { choices }
    }
}

impl Kernel for GroupByExpert {
    /// The length of `starts`, and the pairs in a tile.
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "group_by_expert"
    }

    fn plan(&self, _: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let [bins] = shapes.of("starts")?;
        Ok([bins, (TILE_ELEMENTS / bins.max(1) / 8).clamp(1, 128) * 8])
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let [bins, width] = tile;
        let experts = pipe.indices("experts")?;
        let starts = pipe.copy_out::<i32>("starts", [1, bins])?;
        let tokens = pipe.output::<i32>("tokens")?;
        let places = pipe.in_out::<i32>("places")?;
        let [pairs] = experts.shape()?;
        pipe.require("the number of pairs", pairs, LessOrEqual, Self::MOST_PAIRS)?;
        pipe.require("the length of `starts`", bins.into(), Greater, 0)?;
        pipe.require_shape(&starts, &[Int::from(bins)])?;
        pipe.require_shape(&tokens, &[pairs, 1.into()])?;
        pipe.require_shape(&places, &[pairs])?;

        let most_parts = width.min(MOST_PARTS);
        let parts = pipe
            .cores_for(pairs.div_ceil(width), pairs * bins)
            .clamp(1, most_parts);
        let pieces = |part| Span::new(0, pairs).piece(part, parts).tiles(width);
        let experts = Experts::new(pipe, experts, width);
        let counts = pipe.workspace::<f32>("counts", &[parts, bins.into()])?;
        let counts_out = pipe.queue::<f32, VecOut>("part_counts", Buffers::single([1, bins]));
        let counts_in = pipe.queue::<f32, VecIn>("all_counts", Buffers::single([most_parts, bins]));
        let places_out = pipe.queue::<i32, VecOut>("places", [1, width]);
        let [running, own, ends] =
            ["running", "own", "ends"].map(|it| pipe.scratch::<f32>(it, [1, bins]));
        let [matches, ranks] = ["matches", "ranks"].map(|it| pipe.scratch::<f32>(it, tile));
        let found = pipe.scratch::<i32>("firsts", [1, bins]);
        let chosen = pipe.scratch::<f32>("chosen", [1, width]);

        pipe.vector_phase(parts, |core| {
            core.for_tiles(parts, |core, part| {
                let total = core.set(&running, 0.0);
                core.for_each(pieces(part), |core, span| {
                    let matches = matches.corner((bins, span.len()));
                    experts.mark(core, span, matches);
                    core.set(total, total + core.row_sum(&own, matches));
                });
                core.store(&counts_out, counts.row(part), total)
            })
        })?;
        pipe.vector_phase(parts, |core| {
            core.for_tiles(parts, |core, part| {
                let counts = core.fetch(&counts_in, &counts);
                let totals = core.col_sum(&own, &counts);
                let ends = core.cumsum(PerRow, &ends, totals);
                let firsts = core.set(ends, ends - totals);
                let found = core.set(&found, firsts.to_int());
                core.require(
                    "the number of pairs whose expert exists",
                    core.get(found, (0, bins - 1)),
                    Equal,
                    pairs,
                );
                core.when(part.equals(0), |core| {
                    core.store(&starts.queue, &starts.tensor, found)
                });

                let earlier = core.col_sum(&running, select(row_index().lt(part), &counts, 0.0));
                core.free(counts);
                // The last row that each expert has filled, which every match moves on by one.
                let last = core.set(earlier, earlier + firsts - 1.0);
                core.for_each(pieces(part), |core, span| {
                    let matches = matches.corner((bins, span.len()));
                    experts.mark(core, span, matches);
                    let ranks = core.cumsum_from(PerRow, last, &ranks, matches);
                    let chosen = core.col_sum(&chosen, ranks * matches);
                    core.store(&places_out, places.cols(span), chosen.to_int())
                })
            })
        })?;

        let choices = pipe.scalar("choices", self.choices)?;
        let sorted = tokens.indexed(&places)?;
        let tokens_out = pipe.queue::<i32, VecOut>("tokens", [SCATTERED, 1]);
        pipe.for_tiles(sorted.blocks([SCATTERED, 1]), |core, block| {
            let pair = row_index() + block.rows().start();
            core.store(&tokens_out, sorted.tile(block), pair / choices)
        })
    }
}

/// The input `experts`, with a queue of its element type.
enum Experts<B: Backend> {
    I32(CopyIn<B, i32>),
    I64(CopyIn<B, i64>),
}

impl<B: Backend> Experts<B> {
    fn new(pipe: &Pipe<B>, experts: Indices<B>, width: usize) -> Self {
        let (name, tile) = ("experts", [1, width]);
        match experts {
            Indices::I32(tensor) => Self::I32(CopyIn {
                tensor,
                queue: pipe.queue(name, tile),
            }),
            Indices::I64(tensor) => Self::I64(CopyIn {
                tensor,
                queue: pipe.queue(name, tile),
            }),
        }
    }

    /// Sets the column of each of `pairs` to 1 in the row of its expert, and to 0 in the others.
    fn mark(&self, core: Core<B, Vector>, pairs: Span<B>, matches: View<B, f32, VecCalc>) {
        macro_rules! mark {
            ($experts:ident) => {{
                let experts = core.fetch(&$experts.queue, $experts.cols(pairs));
                core.set(
                    matches,
                    select(experts.per_col().equals(row_index()), 1.0, 0.0),
                );
                core.free(experts);
            }};
        }
        match self {
            Self::I32(experts) => mark!(experts),
            Self::I64(experts) => mark!(experts),
        }
    }
}
