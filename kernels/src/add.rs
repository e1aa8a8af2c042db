//! Element-wise addition.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;

/// `out = a + b`, all of one shape. Broadcast the views to broadcast the inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Add<T>(PhantomData<T>);

impl<T: Float> Add<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Float> Kernel for Add<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "add"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Ok(chip.elementwise_tile(shapes.get("out")?.matrix()[1], 3 * 2 * size_of::<T>()))
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let a = pipe.input::<T>("a")?.streamed(true);
        let b = pipe.input::<T>("b")?.streamed(true);
        let out = pipe.output::<T>("out")?;
        pipe.require_shape(&a, out.extents())?;
        pipe.require_shape(&b, out.extents())?;
        let a_queue = pipe.queue::<T, VecIn>("a_queue", tile);
        let b_queue = pipe.queue::<T, VecIn>("b_queue", tile);
        let out_queue = pipe.queue::<T, VecOut>("out_queue", tile);

        let blocks = out.blocks(tile);
        pipe.vector_phase(
            pipe.cores_for(blocks.count(), out.element_count()),
            |core| {
                core.for_tiles(blocks, |core, block| {
                    let a = core.fetch(&a_queue, a.tile(block));
                    let b = core.fetch(&b_queue, b.tile(block));
                    core.store(&out_queue, out.tile(block), &a + &b);
                    core.free(a);
                    core.free(b)
                })
            },
        )
    }
}
