//! Conversion between float types.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;

/// `out = x`, both of one shape, rounded to the nearest `To`. With one type it is a copy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cast<From, To>(PhantomData<(From, To)>);

impl<From: Float, To: Float> Cast<From, To> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<From: Float, To: Float> Kernel for Cast<From, To> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "cast"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let bytes = 2 * (size_of::<From>() + size_of::<To>());
        Ok(chip.elementwise_tile(shapes.get("out")?.matrix()[1], bytes))
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let x = pipe.input::<From>("x")?.streamed(true);
        let out = pipe.output::<To>("out")?;
        pipe.require_shape(&x, out.extents())?;
        let x_queue = pipe.queue::<From, VecIn>("x_queue", tile);
        let out_queue = pipe.queue::<To, VecOut>("out_queue", tile);

        let blocks = out.blocks(tile);
        let cores = pipe.cores_for(blocks.count(), out.element_count());
        pipe.vector_phase(cores, |core| {
            core.for_tiles(blocks, |core, block| {
                let x = core.fetch(&x_queue, x.tile(block));
                core.store(&out_queue, out.tile(block), &x);
                core.free(x)
            })
        })
    }
}
