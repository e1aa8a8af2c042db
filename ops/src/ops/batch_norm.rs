//! Batch norm at inference.

use std::marker::PhantomData;

use ndarray::Array1;
use tilepipe_kernels as kernels;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

/// The `(scale, shift)` that a trained batch norm amounts to, from its four `[C]` tensors.
///
/// To fold it into the [`conv2d`](crate::conv2d) before it, multiply each filter by its scale, and
/// pass the shift as the bias.
///
/// ```
/// let (scale, shift) = tilepipe::fold_batch_norm(&[6.0f32], &[1.0], &[2.0], &[4.0]).eps(0.0).run()?;
/// assert_eq!((scale[0], shift[0]), (3.0, -5.0));
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn fold_batch_norm<'a, T: Float>(
    weight: impl Input<'a, T>,
    bias: impl Input<'a, T>,
    mean: impl Input<'a, T>,
    variance: impl Input<'a, T>,
) -> FoldBatchNorm<'a, T> {
    FoldBatchNorm {
        inputs: [
            weight.into_operand("weight"),
            bias.into_operand("bias"),
            mean.into_operand("mean"),
            variance.into_operand("variance"),
        ],
        eps: 1e-5,
        element: PhantomData,
    }
}

/// The op made by [`fold_batch_norm`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct FoldBatchNorm<'a, T> {
    inputs: [Operand<'a>; 4],
    eps: f32,
    element: PhantomData<T>,
}

impl<T> FoldBatchNorm<'_, T> {
    /// What is added to the variance; 1e-5 by default.
    pub fn eps(self, eps: f32) -> Self {
        Self { eps, ..self }
    }
}

runnable!([T: Float] FoldBatchNorm<'_, T> => (Array1<T>, Array1<T>));

impl<T: Float> Definition for FoldBatchNorm<'_, T> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let shape: [usize; 1] = self.inputs[0].dims()?;
        self.inputs
            .iter()
            .try_for_each(|input| input.require_shape(&shape))?;
        check::option(
            "eps",
            self.eps,
            self.eps.is_finite() && self.eps >= 0.0,
            "finite and not negative",
        )?;
        Ok(["scale", "shift"]
            .map(|name| TensorInfo::output(name, T::DTYPE, &shape))
            .into())
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.extend(&self.inputs);
        Ok(for_float!(T::DTYPE, F => kernels::FoldBatchNorm::<F>::new(self.eps)))
    }
}
