//! Softmax along either of the last two axes.

use std::marker::PhantomData;

use tilepipe_tile::expr::{Along, Axis, Max, PerCol, PerRow, Sum};
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;

/// `out = softmax(x)`, both of one shape, over each row or each column of the last two axes.
#[derive(Clone, Copy, Debug)]
pub struct Softmax<T> {
    axis: Axis,
    element: PhantomData<T>,
}

impl<T: Float> Softmax<T> {
    /// Along the last axis.
    pub fn of_rows() -> Self {
        Self {
            axis: Axis::Row,
            element: PhantomData,
        }
    }

    /// Along the last axis but one.
    pub fn of_columns() -> Self {
        Self {
            axis: Axis::Col,
            element: PhantomData,
        }
    }
}

impl<T: Float> Kernel for Softmax<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        match self.axis {
            Axis::Row => "softmax",
            Axis::Col => "softmax_columns",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let [rows, cols] = shapes.get("x")?.matrix();
        // Two double-buffered queues and the f32 weights, with a little for the statistics.
        let bytes = 2 * 2 * size_of::<T>() + size_of::<f32>() + 1;
        Ok(match self.axis {
            Axis::Row => chip.row_tile(cols, bytes),
            // Tall tiles are few, so that a column's sum keeps its accuracy.
            Axis::Col if chip.is_cpu() => [rows.clamp(1, 256), cols.clamp(1, 256)],
            Axis::Col => chip.row_tile(64, bytes),
        })
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        match self.axis {
            Axis::Row => Lines::<B, T, _>::declare(pipe, PerRow, tile)?.run(pipe),
            Axis::Col => Lines::<B, T, _>::declare(pipe, PerCol, tile)?.run(pipe),
        }
    }
}

/// The kernel's tensors and buffers. A line is a row or a column, as `A` says.
struct Lines<B: Backend, T, A> {
    along: A,
    x: Global<B, T>,
    out: Global<B, T, Write>,
    x_queue: Queue<B, T, VecIn>,
    out_queue: Queue<B, T, VecOut>,
    /// Keeps 16-bit results from being rounded twice.
    weights: Option<Scratch<B, f32>>,
    peak: Scratch<B, f32>,
    sum: Scratch<B, f32>,
    partial: Scratch<B, f32>,
}

impl<B: Backend, T: Float, A: Along> Lines<B, T, A> {
    /// The axis of a shape that runs along a line.
    const LENGTH: usize = 1 - A::AXIS as usize;

    fn declare(pipe: &Pipe<'_, B>, along: A, tile: [usize; 2]) -> Result<Self> {
        let (x, out) = (pipe.input("x")?, pipe.output("out")?);
        pipe.require_shape(&x, out.extents())?;
        let statistic = [1, tile[A::AXIS as usize]];
        Ok(Self {
            along,
            x,
            out,
            x_queue: pipe.queue("x_queue", tile),
            out_queue: pipe.queue("out_queue", tile),
            weights: (T::DTYPE != DType::F32).then(|| pipe.scratch("weights", tile)),
            peak: pipe.scratch("peak", statistic),
            sum: pipe.scratch("sum", statistic),
            partial: pipe.scratch("partial", statistic),
        })
    }

    fn run(&self, pipe: &Pipe<'_, B>) -> Result<()> {
        let tile = self.x_queue.capacity();
        let blocks = match A::AXIS {
            Axis::Row => self.x.row_blocks(tile[0]),
            Axis::Col => self.x.col_blocks(tile[1]),
        };
        let fits = self.x.matrix_shape()[Self::LENGTH].le(tile[Self::LENGTH]);
        pipe.vector_phase(
            pipe.cores_for(blocks.count(), self.x.element_count() * 2),
            |core| {
                core.for_tiles(blocks, |core, block| {
                    core.branch(
                        fits,
                        |core| self.short(core, block),
                        |core| self.long(core, block),
                    );
                })
            },
        )
    }

    /// Lines that fit a tile are read once.
    fn short(&self, core: Core<'_, B, Vector>, block: Block<B>) {
        let along = self.along;
        let x = core.fetch(&self.x_queue, self.x.tile(block));
        let peak = core.reduce(Max, along, &self.peak, &x);
        let powers = (&x - peak.spread(along)).exp();
        core.store_with(&self.out_queue, self.out.tile(block), |out| {
            if const { size_of::<T>() == size_of::<f32>() } {
                self.normalise(core, out.view(), out.view(), powers);
            } else if let Some(weights) = &self.weights {
                self.normalise(core, out.view(), weights.corner(block.shape()), powers);
            }
        });
        core.free(x);
    }

    /// `out = powers / sum(powers)`, by way of `weights`, which may be `out`.
    fn normalise(
        &self,
        core: Core<'_, B, Vector>,
        out: View<'_, B, T, VecOut>,
        weights: View<'_, B, impl Float, impl InUb>,
        powers: impl FloatExpr<B>,
    ) {
        let sum = core.set_and_reduce(weights, Sum, self.along, &self.sum, powers);
        let factor = core.set(sum, sum.recip());
        core.set(out, weights * factor.spread(self.along));
    }

    /// Longer lines are read in pieces: for their peak, for their sum, and to write them.
    fn long(&self, core: Core<'_, B, Vector>, block: Block<B>) {
        let (along, lines) = (self.along, (1, block.shape()[A::AXIS as usize]));
        let peak = core.set(self.peak.corner(lines), f32::NEG_INFINITY);
        self.for_pieces(core, block, |core, _, x| {
            core.set(peak, peak.max(core.reduce(Max, along, &self.partial, x)));
        });
        let sum = core.set(self.sum.corner(lines), 0.0);
        self.for_pieces(core, block, |core, _, x| {
            core.set(
                sum,
                sum + core.reduce(Sum, along, &self.partial, (x - peak.spread(along)).exp()),
            );
        });
        let factor = core.set(sum, sum.recip());
        self.for_pieces(core, block, |core, piece, x| {
            let weights = (x - peak.spread(along)).exp();
            core.store(
                &self.out_queue,
                self.out.tile(piece),
                weights * factor.spread(along),
            );
        });
    }

    fn for_pieces(
        &self,
        core: Core<'_, B, Vector>,
        block: Block<B>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>, View<'_, B, T, VecIn>) + Sync,
    ) {
        let pieces = block.shape()[Self::LENGTH].tiles(self.x_queue.capacity()[Self::LENGTH]);
        core.for_each(pieces, |core, span| {
            let piece = match A::AXIS {
                Axis::Row => block.with_cols(span),
                Axis::Col => block.with_rows(span),
            };
            let x = core.fetch(&self.x_queue, self.x.tile(piece));
            body(core, piece, x.view());
            core.free(x)
        });
    }
}
