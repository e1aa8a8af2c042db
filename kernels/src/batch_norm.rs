//! Batch norm at inference, which is a scale and a shift that a convolution can absorb.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::Fit;

/// `scale = weight / sqrt(variance + eps)` and `shift = bias - mean * scale`, all of one shape.
#[derive(Clone, Copy, Debug)]
pub struct FoldBatchNorm<T> {
    eps: f32,
    element: PhantomData<T>,
}

impl<T: Float> FoldBatchNorm<T> {
    /// The kernel for this `eps`.
    pub fn new(eps: f32) -> Self {
        Self {
            eps,
            element: PhantomData,
        }
    }
}

impl<T: Float> Kernel for FoldBatchNorm<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "fold_batch_norm"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Elements("scale").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let (scale, shift) = (
            pipe.copy_out::<T>("scale", tile)?,
            pipe.output::<T>("shift")?,
        );
        pipe.require_shape(&shift, scale.extents())?;
        let input = |name| pipe.copy_in::<T>(name, scale.extents(), Buffers::single(tile));
        let inputs = [
            input("weight")?,
            input("bias")?,
            input("mean")?,
            input("variance")?,
        ];
        let eps = pipe.scalar("eps", self.eps)?;
        pipe.elementwise(
            scale.tiles(),
            inputs,
            |core, block, [weight, bias, mean, variance]| {
                let factor = weight / (variance + eps).sqrt();
                scale.store(core, block, factor);
                core.store(&scale.queue, shift.tile(block), bias - mean * factor);
            },
        )
    }
}
