//! Rows or columns of any length: kept in UB if they fit a tile, else read again in pieces.

use super::Inputs;
use crate::expr::{Along, Axis, Reducer, Reduction};
use crate::prelude::*;

/// One `f32` for each line of a block.
pub type Statistic<'a, B> = View<'a, B, f32, VecCalc>;

/// The loops of a kernel that makes several passes along each row or column of its `inputs`.
///
/// The body is written once, against a [`Band`]. Lines that fit a tile are then fetched once, and
/// longer ones piece by piece in every pass. [`Fit::Lines`] finds the tile.
pub struct Lines<B: Backend, I, A> {
    along: A,
    inputs: I,
    tile: [usize; 2],
    /// A piece's results, before they join those of the pieces before it.
    partial: Scratch<B, f32>,
}

impl<B: Backend, I: Inputs<B>, A: Along> Lines<B, I, A> {
    /// The axis of a shape that counts lines.
    const ACROSS: usize = A::AXIS as usize;
    /// The axis of a shape that runs along a line.
    const ALONG: usize = 1 - Self::ACROSS;

    /// For `inputs` whose queues hold a `tile`. `along` is `PerRow` for rows, `PerCol` for columns.
    #[track_caller]
    pub fn new(pipe: &Pipe<'_, B>, along: A, inputs: I, tile: [usize; 2]) -> Self {
        let partial = pipe.scratch("partial", [1, tile[Self::ACROSS]]);
        Self {
            along,
            inputs,
            tile,
            partial,
        }
    }

    /// Declares one value for each line of a band.
    #[track_caller]
    pub fn scratch<T: Element>(&self, pipe: &Pipe<'_, B>, name: &'static str) -> Scratch<B, T> {
        pipe.scratch(name, self.partial.capacity())
    }

    /// The bands of `tensor`: as many whole lines as a tile has.
    pub fn bands<T: Element, X>(&self, tensor: &Global<B, T, X>) -> crate::Blocks<B> {
        match A::AXIS {
            Axis::Row => tensor.row_blocks(self.tile[0]),
            Axis::Col => tensor.col_blocks(self.tile[1]),
        }
    }

    /// Shares `bands` among the phase's cores, and runs `body` on each of this core's.
    ///
    /// `weights` are inputs of one row, with a value for each place along a line, or `()`. They
    /// stay in UB if the lines fit.
    #[track_caller]
    pub fn for_bands<W: Inputs<B>>(
        &self,
        core: Core<'_, B, Vector>,
        bands: crate::Blocks<B>,
        weights: W,
        body: impl Fn(Core<'_, B, Vector>, Band<'_, B, I, A, W>) + Sync,
    ) {
        let length = bands.matrix_shape()[Self::ALONG];
        let whole = |core: Core<'_, B, Vector>| {
            let weight_tiles = weights.fetch(core, in_first_row(Span::new(0, length)));
            core.for_tiles(bands, |core, block| {
                let tiles = self.inputs.fetch(core, block);
                let held = Some((&tiles, &weight_tiles));
                body(
                    core,
                    Band {
                        held,
                        ..self.band(block, weights)
                    },
                );
                core.free(tiles)
            });
            core.free(weight_tiles)
        };
        core.branch(length.le(self.tile[Self::ALONG]), whole, |core| {
            core.for_tiles(bands, |core, block| body(core, self.band(block, weights)));
        });
    }

    /// Any `block` of the inputs that has no more lines than a tile, to be read in pieces.
    pub fn band<W: Inputs<B>>(&self, block: Block<B>, weights: W) -> Band<'_, B, I, A, W> {
        Band {
            lines: self,
            block,
            weights,
            held: None,
        }
    }
}

/// The lines that a core works on together.
pub struct Band<'a, B: Backend, I: Inputs<B>, A, W: Inputs<B> = ()> {
    lines: &'a Lines<B, I, A>,
    block: Block<B>,
    weights: W,
    held: Option<(&'a I::Tiles, &'a W::Tiles)>,
}

impl<'a, B: Backend, I: Inputs<B>, A: Along, W: Inputs<B>> Band<'a, B, I, A, W> {
    /// Where the lines lie in the inputs.
    pub fn block(&self) -> Block<B> {
        self.block
    }

    /// The tiles of the inputs, if the lines fit and so stay in UB.
    pub fn whole(&self) -> Option<&'a I::Tiles> {
        self.held.map(|(tiles, _)| tiles)
    }

    /// Runs `body` on tiles that hold at least the first `count` elements of each line.
    #[track_caller]
    pub fn with_start<R>(
        &self,
        core: Core<'_, B, Vector>,
        count: Int<B>,
        body: impl FnOnce(&I::Tiles) -> R,
    ) -> R {
        if let Some(tiles) = self.whole() {
            return body(tiles);
        }
        let start = with_span::<B, A>(
            self.block,
            Span::new(span_of::<B, A>(self.block).start(), count),
        );
        let tiles = self.lines.inputs.fetch(core, start);
        let result = body(&tiles);
        core.free(tiles);
        result
    }

    /// One pass: runs `body` on each piece in order, with its tiles of the inputs and the weights.
    #[track_caller]
    pub fn for_pieces(
        &self,
        core: Core<'_, B, Vector>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>, &I::Tiles, &W::Tiles) + Sync,
    ) {
        match self.held {
            Some((tiles, weights)) => body(core, self.block, tiles, weights),
            None => self.read(core, self.weights, body),
        }
    }

    /// One pass that reduces each line, and returns the part of `results` that it wrote. `body`
    /// gives each piece's values to [`Total::include`].
    #[track_caller]
    pub fn reduce<'r, R: Reducer>(
        &self,
        core: Core<'_, B, Vector>,
        reducer: R,
        results: &'r Scratch<B, f32>,
        body: impl Fn(&I::Tiles, Total<'_, '_, B, R, A>) + Sync,
    ) -> Statistic<'r, B> {
        let results = results.corner((1, self.block.shape()[A::AXIS as usize]));
        let (along, partial) = (
            self.lines.along,
            self.held.is_none().then_some(&self.lines.partial),
        );
        let include = |core: Core<'_, B, Vector>, tiles: &I::Tiles| {
            body(
                tiles,
                Total {
                    core,
                    reducer,
                    along,
                    results,
                    partial,
                },
            );
        };
        if let Some(tiles) = self.whole() {
            include(core, tiles);
        } else {
            core.set(results, R::REDUCTION.identity());
            self.read(core, (), |core, _, tiles, ()| include(core, tiles));
        }
        results
    }

    #[track_caller]
    fn read<V: Inputs<B>>(
        &self,
        core: Core<'_, B, Vector>,
        weights: V,
        body: impl Fn(Core<'_, B, Vector>, Block<B>, &I::Tiles, &V::Tiles) + Sync,
    ) {
        let (inputs, block) = (self.lines.inputs, self.block);
        let pieces = span_of::<B, A>(block).tiles(self.lines.tile[Lines::<B, I, A>::ALONG]);
        core.for_each(pieces, |core, span| {
            let piece = with_span::<B, A>(block, span);
            let tiles = (
                inputs.fetch(core, piece),
                weights.fetch(core, in_first_row(span)),
            );
            body(core, piece, &tiles.0, &tiles.1);
            core.free(tiles)
        });
    }
}

/// The running result of [`Band::reduce`].
pub struct Total<'c, 'a, B: Backend, R, A> {
    core: Core<'c, B, Vector>,
    reducer: R,
    along: A,
    results: Statistic<'a, B>,
    /// Absent if the line is one piece.
    partial: Option<&'a Scratch<B, f32>>,
}

impl<B: Backend, R: Reducer, A: Along> Total<'_, '_, B, R, A> {
    /// Reduces one piece's `values`, and combines them with those of the pieces before it.
    #[track_caller]
    pub fn include(self, values: impl IntoExpr<B, Value = f32>) {
        let Self { core, results, .. } = self;
        let into = self
            .partial
            .map_or(results, |partial| partial.corner(results.shape()));
        let piece = core.reduce(self.reducer, self.along, into, values);
        if self.partial.is_some() {
            match R::REDUCTION {
                Reduction::Sum => core.set(results, results + piece),
                Reduction::Max => core.set(results, results.max(piece)),
                Reduction::Min => core.set(results, results.min(piece)),
            };
        }
    }
}

/// The places of `block` along its lines.
fn span_of<B: Backend, A: Along>(block: Block<B>) -> Span<B> {
    match A::AXIS {
        Axis::Row => block.cols(),
        Axis::Col => block.rows(),
    }
}

fn with_span<B: Backend, A: Along>(block: Block<B>, span: Span<B>) -> Block<B> {
    match A::AXIS {
        Axis::Row => block.with_cols(span),
        Axis::Col => block.with_rows(span),
    }
}

fn in_first_row<B: Backend>(cols: Span<B>) -> Block<B> {
    Block::new(0, Span::new(0, 1), cols)
}
