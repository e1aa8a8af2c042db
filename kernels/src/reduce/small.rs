//! Reducing the columns of a batch of small matrices, many to a tile.

use tilepipe_tile::expr::{Comparison, Max, Reduction, Sum};
use tilepipe_tile::prelude::*;

use super::Reduce;

/// Each task takes `matrices` matrices of at most `shape`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SmallMatrices {
    matrices: usize,
    shape: [usize; 2],
}

impl SmallMatrices {
    /// `None` unless a task can have several matrices, and still leave work for every core.
    pub fn new<T: Float>(chip: &Chip, shape: &[usize]) -> Option<Self> {
        // A taller column would lose accuracy in its sum, and a larger matrix repays its own tile.
        let (most_rows, most_elements) = match chip.is_cpu() {
            true => (2048, 16 << 10),
            false => (64, 2048),
        };
        let [ref outer @ .., count, rows @ (1..), cols @ (1..)] = *shape else {
            return None;
        };
        if rows > most_rows || rows.saturating_mul(cols) > most_elements {
            return None;
        }
        // Two buffers of the input and of the output, and the totals.
        let [height, width] = chip.elementwise_tile(cols, 4 * size_of::<T>() + size_of::<f32>());
        let all = outer
            .iter()
            .fold(count, |all, &len| all.saturating_mul(len));
        let share = match chip.steals_tasks() {
            true => count,
            false => count.min(all.div_ceil(chip.vector_cores())),
        };
        let matrices = (height / rows).min(share);
        (matrices > 1 && cols <= width).then_some(Self {
            matrices,
            shape: [rows, width],
        })
    }

    /// The tile that holds a task's matrices.
    pub fn tile(self) -> [usize; 2] {
        [self.matrices * self.shape[0], self.shape[1]]
    }

    /// The tile that holds a row for each of them.
    pub fn results(self) -> [usize; 2] {
        [self.matrices, self.shape[1]]
    }

    /// The rows and columns of the matrices of `x`. Refuses more rows than were planned for.
    pub fn matrix_shape<B: Backend, T: Float>(
        self,
        pipe: &Pipe<'_, B>,
        x: &Global<B, T>,
    ) -> Result<[Int<B>; 2]> {
        let (shape, most) = (x.matrix_shape(), self.shape[0]);
        pipe.require(
            "the length of the axis",
            shape[0],
            Comparison::LessOrEqual,
            most,
        )?;
        Ok(shape)
    }
}

impl<T: Float> Reduce<T> {
    pub(super) fn reduce_small<B: Backend>(
        &self,
        plan: SmallMatrices,
        pipe: &Pipe<'_, B>,
    ) -> Result<()> {
        let x = pipe.input::<T>("x")?.streamed(true);
        let out = pipe.copy_out::<T>("out", plan.results())?;
        let ([rows, cols], mut shape) = (plan.matrix_shape(pipe, &x)?, x.extents().to_vec());
        shape.splice(shape.len() - 2.., [1.into(), cols]);
        pipe.require_shape(&out, &shape)?;
        let (x, out) = (x.stacked()?, out.stacked_if(true)?);
        let queue = pipe.queue::<T, VecIn>("x", plan.tile());
        let totals = pipe.scratch::<f32>("totals", plan.results());
        let (sign, length) = (self.sign(), self.is_mean.then_some(rows));

        let cores = pipe.cores_for(out.tiles().count(), x.element_count());
        pipe.vector_phase(cores, |core| {
            core.for_tiles(out.tiles(), |core, block| {
                let (first, count) = (block.rows().start(), block.rows().len());
                let x = core.fetch(
                    &queue,
                    x.tile(block.with_rows(Span::new(first * rows, count * rows))),
                );
                let totals = match self.reduction {
                    Reduction::Sum => core.reduce_matrices(Sum, count, &totals, x.view()),
                    _ => core.reduce_matrices(Max, count, &totals, x.view().times_some(sign)),
                };
                core.free(x);
                self.finish(core, (out, block), totals, length);
            })
        })
    }
}
