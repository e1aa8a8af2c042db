//! Reducing the columns of a batch of small matrices, many to a tile.

use tilepipe_tile::expr::{Comparison, Max, Reduction, Sum};
use tilepipe_tile::prelude::*;

use super::Reduce;

/// The most rows of a matrix. Its columns are summed in order, so taller ones would lose accuracy.
const MOST_ROWS: usize = 64;

/// The most elements of a matrix. A larger one repays a tile of its own.
const MOST_ELEMENTS: usize = 2048;

/// Each task takes `matrices` matrices of at most `shape`.
#[derive(Clone, Copy, Debug)]
pub(super) struct SmallMatrices {
    matrices: usize,
    shape: [usize; 2],
}

impl SmallMatrices {
    /// `None` unless a task can have several matrices, and still leave work for every core.
    pub(super) fn new<T: Float>(chip: &Chip, shape: &[usize]) -> Option<Self> {
        let [
            ref outer @ ..,
            count,
            rows @ 1..=MOST_ROWS,
            cols @ 1..=MOST_ELEMENTS,
        ] = *shape
        else {
            return None;
        };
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
        (matrices > 1 && cols <= width && rows * cols <= MOST_ELEMENTS).then_some(Self {
            matrices,
            shape: [rows, width],
        })
    }
}

impl<T: Float> Reduce<T> {
    pub(super) fn reduce_small<B: Backend>(
        &self,
        plan: SmallMatrices,
        pipe: &Pipe<'_, B>,
    ) -> Result<()> {
        let SmallMatrices {
            matrices,
            shape: [most_rows, most_cols],
        } = plan;
        let x = pipe.input::<T>("x")?.streamed(true);
        let out = pipe.copy_out::<T>("out", [matrices, most_cols])?;
        let ([rows, cols], mut shape) = (x.matrix_shape(), x.extents().to_vec());
        shape.splice(shape.len() - 2.., [1.into(), cols]);
        pipe.require_shape(&out, &shape)?;
        pipe.require(
            "the length of the axis",
            rows,
            Comparison::LessOrEqual,
            most_rows,
        )?;
        let (x, out) = (x.stacked()?, out.stacked_if(true)?);
        let queue = pipe.queue::<T, VecIn>("x", [matrices * most_rows, most_cols]);
        let totals = pipe.scratch::<f32>("totals", [matrices, most_cols]);
        let (sign, divisor) = (self.sign(), if self.is_mean { rows } else { 1.into() });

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
                out.store(core, block, totals.times_some(sign) / divisor.to_float());
            })
        })
    }
}
