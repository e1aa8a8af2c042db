//! Softmax down the columns of a batch of small matrices, many to a tile.

use tilepipe_tile::expr::{Max, Sum};
use tilepipe_tile::prelude::*;

use super::Softmax;
use crate::reduce::SmallMatrices;

impl<T: Float> Softmax<T> {
    pub(super) fn run_small<B: Backend>(
        &self,
        plan: SmallMatrices,
        pipe: &Pipe<'_, B>,
    ) -> Result<()> {
        let out = pipe.copy_out::<T>("out", plan.tile())?;
        let x = pipe.copy_in::<T>("x", out.extents(), plan.tile())?;
        let [rows, cols] = plan.matrix_shape(pipe, &x)?;
        let (x, out) = (x.stacked_if(true)?, out.stacked_if(true)?);
        let powers = pipe.scratch::<f32>("powers", plan.tile());
        let [peak, sum] = ["peak", "sum"].map(|name| pipe.scratch::<f32>(name, plan.results()));

        let tile = (rows * plan.results()[0], cols);
        let blocks = tilepipe_tile::Blocks::new(x.matrix_count(), x.matrix_shape(), tile);
        let cores = pipe.cores_for(blocks.count(), x.element_count() * 2);
        pipe.vector_phase(cores, |core| {
            core.for_tiles(blocks, |core, block| {
                let (x, count) = (x.fetch(core, block), block.rows().len() / rows);
                let shifted = &x - core.reduce_matrices(Max, count, &peak, &x).per_matrix();
                let powers = core.set(&powers, shifted.exp());
                let sum = core.reduce_matrices(Sum, count, &sum, powers);
                match self.is_log {
                    true => out.store(core, block, shifted - core.set(sum, sum.ln()).per_matrix()),
                    false => {
                        let factor = core.set(sum, sum.recip());
                        out.store(core, block, powers * factor.per_matrix())
                    }
                }
                core.free(x)
            })
        })
    }
}
