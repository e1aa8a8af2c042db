//! Softmax along one axis.

use std::marker::PhantomData;

use ndarray::{Array, Dimension};
use tilepipe_kernels as kernels;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, for_float, runnable};

/// `exp(x) / sum(exp(x))` along one axis, by default the last. Entries of -inf give 0.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let x = array![[3.0f32, 0.0], [3.0, f32::NEG_INFINITY]];
/// assert_eq!(tilepipe::softmax(&x).axis(0).run()?, array![[0.5, 1.0], [0.5, 0.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn softmax<'a, T: Float, D: Dimension>(x: impl Input<'a, T, Dim = D>) -> Softmax<'a, T, D> {
    Softmax {
        x: x.into_operand("x"),
        axis: -1,
        output: PhantomData,
    }
}

/// The op made by [`softmax`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Softmax<'a, T, D> {
    x: Operand<'a>,
    axis: isize,
    output: PhantomData<(T, D)>,
}

impl<T, D> Softmax<'_, T, D> {
    /// The axis to normalise along. Negative ones count from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }
}

runnable!([T: Float, D: Dimension] Softmax<'_, T, D> => Array<T, D>);

impl<T: Float, D> Definition for Softmax<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        self.x.axis(self.axis)?;
        Ok(vec![TensorInfo::output("out", T::DTYPE, self.x.shape())])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.push(self.x.view());
        let is_along_rows = tensors.collapse_to_lines("x", self.x.axis(self.axis)?);
        Ok(for_float!(T::DTYPE, F => match is_along_rows {
            true => kernels::Softmax::<F>::of_rows(),
            false => kernels::Softmax::<F>::of_columns(),
        }))
    }
}
