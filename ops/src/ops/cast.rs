//! Conversion between float types.

use std::marker::PhantomData;

use ndarray::{Array, Dimension};
use tilepipe_kernels as kernels;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{
    Builtin, Definition, Input, Operand, Tensors, for_float, runnable, with_element,
};

/// `x` in the float type `To`, rounded to nearest with ties to even. With one type it is a copy.
///
/// ```
/// use tilepipe::{bf16, ndarray::Array1};
///
/// let narrow: Array1<bf16> = tilepipe::cast(&[1.0f32, 257.0]).run()?;
/// assert_eq!(tilepipe::cast::<f32, _, _>(&narrow).run()?.to_vec(), [1.0, 256.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn cast<'a, To: Float, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
) -> Cast<'a, To, D> {
    Cast::of(x.into_operand("x"))
}

/// The op made by [`cast`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Cast<'a, To, D> {
    x: Operand<'a>,
    output: PhantomData<(To, D)>,
}

impl<'a, To, D> Cast<'a, To, D> {
    pub(super) fn of(mut x: Operand<'a>) -> Self {
        x.rename("x");
        let output = PhantomData;
        Self { x, output }
    }
}

runnable!([To: Float, D: Dimension] Cast<'_, To, D> => Array<To, D>);

impl<To: Float, D> Definition for Cast<'_, To, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        Ok(vec![TensorInfo::output("out", To::DTYPE, self.x.shape())])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.push_elementwise([&self.x])?;
        Ok(with_element!(
            self.x.dtype(), From: Float => for_float!(To::DTYPE, F => kernels::Cast::<From, F>::new())
        ))
    }
}
