//! Activation functions.

use std::marker::PhantomData;

use ndarray::{Array, Dimension};
use tilepipe_kernels::{self as kernels, Activation};
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

/// `function(x)` for each element.
///
/// ```
/// use tilepipe::{Activation, ndarray::array};
///
/// let y = tilepipe::activation(&[-2.0f32, 3.0], Activation::LeakyRelu(0.5)).run()?;
/// assert_eq!(y, array![-1.0, 3.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn activation<'a, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
    function: Activation,
) -> Activate<'a, T, D> {
    Activate {
        x: x.into_operand("x"),
        function,
        output: PhantomData,
    }
}

/// The op made by [`activation`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Activate<'a, T, D> {
    x: Operand<'a>,
    function: Activation,
    output: PhantomData<(T, D)>,
}

runnable!([T: Float, D: Dimension] Activate<'_, T, D> => Array<T, D>);

impl<T: Float, D> Definition for Activate<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        check::activation(self.function)?;
        Ok(vec![TensorInfo::output("out", T::DTYPE, self.x.shape())])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.push(self.x.view());
        tensors.collapse_elementwise();
        Ok(for_float!(T::DTYPE, F => kernels::Activate::<F>::new(self.function)))
    }
}
