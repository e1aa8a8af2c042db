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
        Fit::Elements("out").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let out = pipe.copy_out::<To>("out", tile)?;
        let x = pipe
            .copy_in::<From>("x", out.extents(), tile)?
            .streamed(true);
        pipe.elementwise(out.tiles(), x, |core, block, x| out.store(core, block, x))
    }
}
