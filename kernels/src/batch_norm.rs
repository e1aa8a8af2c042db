//! Batch norm at inference, which is a scale and a shift that a convolution can absorb.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;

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

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<[usize; 2]> {
        Ok([1, 1024])
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let (scale, shift) = (pipe.output::<T>("scale")?, pipe.output::<T>("shift")?);
        pipe.require_shape(&shift, scale.extents())?;
        let declare = |name| -> Result<_> {
            let tensor = pipe.input::<T>(name)?;
            pipe.require_shape(&tensor, scale.extents())?;
            Ok((tensor, pipe.queue::<T, VecIn>(name, Buffers::single(tile))))
        };
        let inputs = [
            declare("weight")?,
            declare("bias")?,
            declare("mean")?,
            declare("variance")?,
        ];
        let output = pipe.queue::<T, VecOut>("output", tile);

        let blocks = scale.blocks(tile);
        pipe.vector_phase(
            pipe.cores_for(blocks.count(), scale.element_count()),
            |core| {
                core.for_tiles(blocks, |core, block| {
                    let tiles =
                        inputs.map(|(tensor, queue)| core.fetch(&queue, tensor.tile(block)));
                    let [weight, bias, mean, variance] = &tiles;
                    let factor = weight / (variance + self.eps).sqrt();
                    core.store(&output, scale.tile(block), factor);
                    core.store(&output, shift.tile(block), bias - mean * factor);
                    for tile in tiles {
                        core.free(tile);
                    }
                })
            },
        )
    }
}
