//! Activation functions, alone or fused into another kernel.

use std::marker::PhantomData;

use tilepipe_tile::expr::{Comparison, math};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::Fit;

/// An activation function. In an expression, use `x.apply(activation)`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// `x`
    #[default]
    None,
    /// `max(x, 0)`
    Relu,
    /// `x`, times this slope below zero.
    LeakyRelu(f32),
    /// `x / (1 + exp(-x))`
    Silu,
    /// `x/2 * (1 + erf(x / sqrt(2)))`
    Gelu,
    /// `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x³)))`
    GeluTanh,
    /// `1 / (1 + exp(-x))`
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// `exp(x)`
    Exp,
    /// `ln(1 + exp(x))`
    Softplus,
    /// `x`, but at least the first bound and at most the second. Either may be infinite.
    Clamp(f32, f32),
}

impl Function<1> for Activation {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x]: [Lane<L>; 1]) -> Lane<L> {
        match *self {
            Self::None => x,
            // A slope of 0 would turn -inf into NaN.
            Self::Relu | Self::LeakyRelu(0.0) => x.max(0.0),
            Self::LeakyRelu(slope) => x.choose(Comparison::GreaterOrEqual, 0.0, x, x * slope),
            Self::Silu => math::Silu.apply([x]),
            Self::Gelu => math::Gelu.apply([x]),
            Self::GeluTanh => math::GeluTanh.apply([x]),
            Self::Sigmoid => math::Sigmoid.apply([x]),
            Self::Tanh => math::Tanh.apply([x]),
            Self::Exp => x.exp(),
            Self::Softplus => math::Softplus.apply([x]),
            Self::Clamp(low, high) => x.max(low).min(high),
        }
    }
}

/// `out = activation(x)`, both of one shape.
#[derive(Clone, Copy, Debug)]
pub struct Activate<T> {
    activation: Activation,
    element: PhantomData<T>,
}

impl<T: Float> Activate<T> {
    /// The kernel for this function.
    pub fn new(activation: Activation) -> Self {
        Self {
            activation,
            element: PhantomData,
        }
    }
}

impl<T: Float> Kernel for Activate<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "activation"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Elements("out").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let out = pipe.copy_out::<T>("out", tile)?;
        let x = pipe.copy_in::<T>("x", out.extents(), tile)?.streamed(true);
        pipe.elementwise(out.tiles(), x, |core, block, x| {
            out.store(core, block, x.apply(self.activation));
        })
    }
}
