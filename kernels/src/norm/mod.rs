//! Layer norm and RMS norm, which is layer norm without the mean.

mod feed;

use std::marker::PhantomData;

use feed::{Feed, Fetched, Statistic};
use tilepipe_tile::Blocks;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;

/// How many values the first guess at a row's mean is made from. One alone could be an outlier.
const SAMPLE: usize = 16;

/// Normalises each row of `y = x + residual`, then scales and shifts it.
///
/// | Tensor | Shape | |
/// |---|---|---|
/// | `x`, `out` | `[.., N]` | |
/// | `weight` | `[N]` | |
/// | `bias` | `[N]` | optional |
/// | `residual` | `[.., N]` | optional |
/// | `sum` | `[.., N]` | optional output: `y` |
#[derive(Clone, Copy, Debug)]
pub struct Norm<T> {
    is_centred: bool,
    eps: f32,
    element: PhantomData<T>,
}

impl<T: Float> Norm<T> {
    /// `out = (y - mean(y)) / sqrt(variance(y) + eps) * weight + bias`
    pub fn layer(eps: f32) -> Self {
        Self {
            is_centred: true,
            ..Self::rms(eps)
        }
    }

    /// `out = y / sqrt(mean(y²) + eps) * weight + bias`
    pub fn rms(eps: f32) -> Self {
        Self {
            is_centred: false,
            eps,
            element: PhantomData,
        }
    }
}

impl<T: Float> Kernel for Norm<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        if self.is_centred {
            "layer_norm"
        } else {
            "rms_norm"
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let given = |name| usize::from(shapes.find(name).is_some());
        let buffers = 2 * (2 + given("residual")) + 1 + given("bias");
        // One byte more leaves room for the statistics.
        Ok(chip.row_tile(shapes.get("x")?.matrix()[1], buffers * size_of::<T>() + 1))
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let rows = Rows::declare(self, tile, pipe)?;
        let blocks = rows.out.row_blocks(tile[0]);
        let cores = pipe.cores_for(blocks.count(), rows.out.element_count());
        pipe.vector_phase(cores, |core| {
            core.branch(
                rows.width.le(tile[1]),
                |core| rows.short(core, blocks),
                |core| core.for_tiles(blocks, |core, block| rows.long(core, block)),
            )
        })
    }
}

/// The kernel's tensors and buffers.
struct Rows<B: Backend, T> {
    options: Norm<T>,
    width: Int<B>,
    terms: Feed<B, T>,
    affine: Feed<B, T>,
    out: Global<B, T, Write>,
    sum: Option<Global<B, T, Write>>,
    out_queue: Queue<B, T, VecOut>,
    guess: Scratch<B, f32>,
    mean: Scratch<B, f32>,
    rest: Scratch<B, f32>,
    scale: Scratch<B, f32>,
    partial: Scratch<B, f32>,
}

impl<B: Backend, T: Float> Rows<B, T> {
    /// Rows that fit a tile are read once, and the weights stay on chip.
    fn short(&self, core: Core<'_, B, Vector>, blocks: Blocks<B>) {
        let affine = self
            .affine
            .fetch(core, self.columns(Span::new(0, self.width)));
        core.for_tiles(blocks, |core, block| {
            let y = self.terms.fetch(core, block);
            let mean = self.options.is_centred.then(|| {
                let guess = self.guess(core, &y);
                self.to_mean(
                    core,
                    guess,
                    core.row_sum(&self.rest, y.shifted(Some(guess))),
                )
            });
            let squares = core.row_sum(&self.scale, y.squares(mean.map(|[mean, _]| mean)));
            self.write(
                core,
                block,
                &y,
                mean,
                self.to_scale(core, squares, mean),
                &affine,
            );
            y.free(core)
        });
        affine.free(core);
    }

    /// Longer rows are read in pieces: for their mean, for their variance, and to write them.
    fn long(&self, core: Core<'_, B, Vector>, block: Block<B>) {
        let zeroed = |scratch| core.set(Tile::corner(scratch, (1, block.rows().len())), 0.0);
        let mean = self.options.is_centred.then(|| {
            let head = block.with_cols(Span::new(0, SAMPLE));
            let head = self.terms.fetch(core, head);
            let (guess, sum) = (self.guess(core, &head), zeroed(&self.rest));
            head.free(core);
            self.for_pieces(core, block, |core, _, y| {
                core.set(
                    sum,
                    sum + core.row_sum(&self.partial, y.shifted(Some(guess))),
                );
            });
            self.to_mean(core, guess, sum)
        });
        let squares = zeroed(&self.scale);
        self.for_pieces(core, block, |core, _, y| {
            let terms = y.squares(mean.map(|[mean, _]| mean));
            core.set(squares, squares + core.row_sum(&self.partial, terms));
        });
        let scale = self.to_scale(core, squares, mean);
        self.for_pieces(core, block, |core, piece, y| {
            let affine = self.affine.fetch(core, self.columns(piece.cols()));
            self.write(core, piece, y, mean, scale, &affine);
            affine.free(core);
        });
    }

    /// Minus the mean of each row's first few values. Their count is a power of two, so a constant
    /// row gives its constant exactly.
    fn guess(&self, core: Core<'_, B, Vector>, y: &Fetched<B, T>) -> Statistic<'_, B> {
        let count = self.width.ge(SAMPLE).select(SAMPLE, self.width.min(1));
        let first = Span::new(0, count);
        let residual = y.1.as_ref().map(|tile| tile.cols(first));
        core.row_sum(
            &self.guess,
            y.0.cols(first).plus_some(residual) / -count.to_float(),
        )
    }

    /// Minus the means, from the sums of the distances to `guess`: the nearest `f32`, and the rest.
    /// A nearly constant row needs both.
    fn to_mean<'a>(
        &'a self,
        core: Core<'_, B, Vector>,
        guess: Statistic<'a, B>,
        sum: Statistic<'a, B>,
    ) -> [Statistic<'a, B>; 2] {
        let step = core.set(sum, sum / self.width.to_float());
        let mean = core.set(&self.mean, guess - step);
        [mean, core.set(step, guess - mean - step)]
    }

    /// Turns sums of squares into the factors that normalise.
    fn to_scale<'a>(
        &self,
        core: Core<'_, B, Vector>,
        sum: Statistic<'a, B>,
        mean: Option<[Statistic<'a, B>; 2]>,
    ) -> Statistic<'a, B> {
        let variance = (sum / self.width.to_float()).plus_some(mean.map(|[_, rest]| -rest * rest));
        // Unlike `rsqrt`, this is NaN if the squares overflowed, or lost their digits to underflow.
        let inverse = (variance + self.options.eps).recip();
        core.set(sum, inverse.share(|inverse| inverse / inverse.sqrt()))
    }

    fn write(
        &self,
        core: Core<'_, B, Vector>,
        block: Block<B>,
        y: &Fetched<B, T>,
        mean: Option<[Statistic<'_, B>; 2]>,
        scale: Statistic<'_, B>,
        Fetched(weight, bias): &Fetched<B, T>,
    ) {
        let near = y.shifted(mean.map(|[mean, _]| mean));
        let centred = near.plus_some(mean.map(|[_, rest]| rest.per_row()));
        let scaled = centred * scale.per_row() * weight.per_col();
        let result = scaled.plus_some(bias.as_ref().map(Tile::per_col));
        core.store(&self.out_queue, self.out.tile(block), result);
        if let Some(sum) = &self.sum {
            core.store(&self.out_queue, sum.tile(block), y.sum());
        }
    }

    fn for_pieces(
        &self,
        core: Core<'_, B, Vector>,
        block: Block<B>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>, &Fetched<B, T>) + Sync,
    ) {
        let pieces = self.width.tiles(self.out_queue.capacity()[1]);
        core.for_each(pieces, |core, cols| {
            let y = self.terms.fetch(core, block.with_cols(cols));
            body(core, block.with_cols(cols), &y);
            y.free(core)
        });
    }

    /// These columns of the weight and the bias.
    fn columns(&self, cols: Span<B>) -> Block<B> {
        Block::new(0, Span::new(0, 1), cols)
    }

    fn declare(&options: &Norm<T>, tile: [usize; 2], pipe: &Pipe<'_, B>) -> Result<Self> {
        let (out, sum) = (pipe.output("out")?, pipe.optional_output("sum")?);
        let [_, width] = out.matrix_shape();
        let most = i32::MAX;
        pipe.require("the length of a row", width, Comparison::LessOrEqual, most)?;
        if let Some(sum) = &sum {
            pipe.require_shape(sum, out.extents())?;
        }
        let (one_row, statistic) = (Buffers::single([1, tile[1]]), [1, tile[0]]);
        let terms = [("x", "x_queue"), ("residual", "residual_queue")];
        let affine = [("weight", "weight_queue"), ("bias", "bias_queue")];
        Ok(Self {
            options,
            width,
            terms: Feed::declare(pipe, terms, out.extents(), tile.into())?,
            affine: Feed::declare(pipe, affine, &[width], one_row)?,
            out,
            sum,
            out_queue: pipe.queue("out_queue", tile),
            guess: pipe.scratch("guess", statistic),
            mean: pipe.scratch("mean", statistic),
            rest: pipe.scratch("rest", statistic),
            scale: pipe.scratch("scale", statistic),
            partial: pipe.scratch("partial", statistic),
        })
    }
}
