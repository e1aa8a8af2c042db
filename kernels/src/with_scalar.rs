//! Arithmetic between a tensor and one number.

use std::marker::PhantomData;

use tilepipe_tile::expr::call;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::Fit;

use crate::Arithmetic;

/// `out = a ∘ b`, where one operand is a tensor of the shape of `out` and the other an `f32`.
#[derive(Clone, Copy, Debug)]
pub struct WithScalar<T> {
    operation: Operation,
    scalar: f32,
    element: PhantomData<T>,
}

/// A function of the tensor's element and the scalar, in that order.
#[derive(Clone, Copy, Debug)]
struct Operation {
    arithmetic: Arithmetic,
    is_scalar_first: bool,
}

impl<T: Float> WithScalar<T> {
    /// The kernel for the tensor `a`, and this number as `b`.
    pub fn new(arithmetic: Arithmetic, scalar: f32) -> Self {
        Self {
            operation: Operation {
                arithmetic,
                is_scalar_first: false,
            },
            scalar,
            element: PhantomData,
        }
    }

    /// Says whether the number is `a` instead, and the tensor `b`.
    #[must_use]
    pub fn scalar_first(mut self, is_scalar_first: bool) -> Self {
        self.operation.is_scalar_first = is_scalar_first;
        self
    }
}

impl Function<2> for Operation {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x, scalar]: [Lane<L>; 2]) -> Lane<L> {
        match self.is_scalar_first {
            true => self.arithmetic.apply([scalar, x]),
            false => self.arithmetic.apply([x, scalar]),
        }
    }
}

impl<T: Float> Kernel for WithScalar<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        self.operation.arithmetic.name_with_scalar()
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Elements("out").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let name = ["a", "b"][usize::from(self.operation.is_scalar_first)];
        let out = pipe.copy_out::<T>("out", tile)?;
        let x = pipe.copy_in::<T>(name, out.extents(), tile)?.streamed(true);
        let scalar = pipe.scalar("scalar", self.scalar)?;
        pipe.elementwise(out.tiles(), x, |core, block, x| {
            out.store(core, block, call(self.operation, (x, scalar)));
        })
    }
}
