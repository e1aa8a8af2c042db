//! Element-wise products: plain, and gated by SiLU.

use std::marker::PhantomData;

use ndarray::{Array, DimMax, Dimension};
use tilepipe_kernels as kernels;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

/// `a * b` element by element, both broadcasting as in NumPy.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let product = tilepipe::multiply(&array![[1.0f32], [2.0]], &[10.0, 30.0]).run()?;
/// assert_eq!(product, array![[10.0, 30.0], [20.0, 60.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn multiply<'a, T: Float, A: DimMax<B> + Dimension, B: Dimension>(
    a: impl Input<'a, T, Dim = A>,
    b: impl Input<'a, T, Dim = B>,
) -> Multiply<'a, T, <A as DimMax<B>>::Output> {
    Multiply {
        factors: [a.into_operand("a"), b.into_operand("b")],
        output: PhantomData,
    }
}

/// `silu(gate) * up`, for two tensors of one shape. They may be the halves of one projection.
///
/// ```
/// use tilepipe::ndarray::{array, s};
///
/// let both = array![[0.0f32, 100.0, 5.0, 2.0]];
/// let out = tilepipe::swiglu(both.slice(s![.., ..2]), both.slice(s![.., 2..])).run()?;
/// assert_eq!(out, array![[0.0, 200.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn swiglu<'a, T: Float, D: Dimension>(
    gate: impl Input<'a, T, Dim = D>,
    up: impl Input<'a, T>,
) -> SwiGlu<'a, T, D> {
    SwiGlu {
        gate: gate.into_operand("gate"),
        up: up.into_operand("up"),
        output: PhantomData,
    }
}

/// The op made by [`multiply`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Multiply<'a, T, D> {
    factors: [Operand<'a>; 2],
    output: PhantomData<(T, D)>,
}

/// The op made by [`swiglu`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct SwiGlu<'a, T, D> {
    gate: Operand<'a>,
    up: Operand<'a>,
    output: PhantomData<(T, D)>,
}

runnable!([T: Float, D: Dimension] Multiply<'_, T, D> => Array<T, D>);
runnable!([T: Float, D: Dimension] SwiGlu<'_, T, D> => Array<T, D>);

impl<T: Float, D> Definition for Multiply<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let shape = check::broadcast(&self.factors[0], &self.factors[1], 0)?;
        Ok(vec![TensorInfo::output("out", T::DTYPE, shape.slice())])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.push_elementwise(&self.factors)?;
        let repeated = tensors.are_repeated(["a", "b"]);
        Ok(for_float!(T::DTYPE, F => kernels::Multiply::<F>::new().repeated(repeated)))
    }
}

impl<T: Float, D> Definition for SwiGlu<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        self.up.require_shape(self.gate.shape())?;
        Ok(vec![TensorInfo::output("out", T::DTYPE, self.gate.shape())])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.push_elementwise([&self.gate, &self.up])?;
        Ok(for_float!(T::DTYPE, F => kernels::SwiGlu::<F>::new()))
    }
}
