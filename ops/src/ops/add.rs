//! Element-wise addition.

use std::marker::PhantomData;

use ndarray::{Array, DimMax, Dimension};
use tilepipe_kernels as kernels;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

/// `a + b`, both broadcasting as in NumPy.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let sum = tilepipe::add(&array![[1.0f32], [2.0]], &[10.0, 20.0]).run()?;
/// assert_eq!(sum, array![[11.0, 21.0], [12.0, 22.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn add<'a, T: Float, A: DimMax<B> + Dimension, B: Dimension>(
    a: impl Input<'a, T, Dim = A>,
    b: impl Input<'a, T, Dim = B>,
) -> Add<'a, T, <A as DimMax<B>>::Output> {
    Add {
        a: a.into_operand("a"),
        b: b.into_operand("b"),
        output: PhantomData,
    }
}

/// The op made by [`add`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Add<'a, T, D> {
    a: Operand<'a>,
    b: Operand<'a>,
    output: PhantomData<(T, D)>,
}

runnable!([T: Float, D: Dimension] Add<'_, T, D> => Array<T, D>);

impl<T: Float, D> Definition for Add<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let shape = check::broadcast(&self.a, &self.b, 0)?;
        Ok(vec![TensorInfo::output("out", T::DTYPE, shape.slice())])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.push_elementwise([&self.a, &self.b])?;
        let repeated = tensors.are_repeated(["a", "b"]);
        Ok(for_float!(T::DTYPE, F => kernels::Add::<F>::new().repeated(repeated)))
    }
}
