//! A product whose inner axis is shared among cores.

use std::marker::PhantomData;

use ndarray::{Array, DimMax, Dimension};
use tilepipe_kernels::{self as kernels, WeightLayout};
use tilepipe_tile::{DType, Float, Result, TensorInfo};

use super::factors::Factors;
use crate::call::{Builtin, Definition, Input, Tensors, check, for_float, runnable};

/// `a · b` as f32, with the inner axis cut into `parts` that cores add to the result atomically.
///
/// It keeps every core busy when the result is small and `K` is long. The order of the additions
/// is not fixed, so the last bits can differ between runs. Shapes are as for
/// [`matmul`](crate::matmul).
///
/// ```
/// use tilepipe::ndarray::{Array2, array};
///
/// let a = Array2::<f32>::ones((1, 4096));
/// assert_eq!(tilepipe::matmul_split_k(&a, a.t(), 8).run()?, array![[4096.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn matmul_split_k<'a, T: Float, A: DimMax<B> + Dimension, B: Dimension>(
    a: impl Input<'a, T, Dim = A>,
    b: impl Input<'a, T, Dim = B>,
    parts: usize,
) -> SplitKMatmul<'a, T, <A as DimMax<B>>::Output> {
    SplitKMatmul {
        factors: Factors::new(a.into_operand("a"), b.into_operand("b")),
        parts,
        output: PhantomData,
    }
}

/// The op made by [`matmul_split_k`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct SplitKMatmul<'a, T, D> {
    factors: Factors<'a>,
    parts: usize,
    output: PhantomData<(T, D)>,
}

impl<T, D> SplitKMatmul<'_, T, D> {
    /// Swaps the last two axes of `a` first.
    pub fn transpose_a(mut self, is_transposed: bool) -> Self {
        self.factors.transposes[0] = is_transposed;
        self
    }

    /// Swaps the last two axes of `b` first.
    pub fn transpose_b(mut self, is_transposed: bool) -> Self {
        self.factors.transposes[1] = is_transposed;
        self
    }
}

runnable!([T: Float, D: Dimension] SplitKMatmul<'_, T, D> => Array<f32, D>);

impl<T: Float, D> Definition for SplitKMatmul<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        check::option("parts", self.parts, self.parts > 0, "at least 1")?;
        Ok(vec![TensorInfo::output(
            "out",
            DType::F32,
            self.factors.product_shape()?.slice(),
        )])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        let (transpose_a, layout) = self.factors.bind(tensors);
        Ok(
            for_float!(T::DTYPE, F => kernels::SplitKMatmul::<F>::new(self.parts)
            .transpose_a(transpose_a)
            .transpose_b(layout == WeightLayout::Transposed)),
        )
    }
}
