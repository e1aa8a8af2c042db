//! Matrix multiplication.

mod factors;
mod packed;
mod split_k;

use std::marker::PhantomData;

use ndarray::{Array, DimMax, Dimension};
pub use packed::{PackMatrix, PackedMatrix, pack_matrix};
pub use split_k::{SplitKMatmul, matmul_split_k};
use tilepipe_kernels::{self as kernels, Activation, MatmulTiling};
use tilepipe_tile::{DType, Float, Result, TensorInfo, bf16, f16};

use self::factors::{Factors, Stored};
use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

/// `activation(a · b + bias) + residual`, summed in f32.
///
/// `a` is `[.., M, K]` and `b` is `[.., K, N]`; the leading axes broadcast as in NumPy. A
/// transposed view, such as `weights.t()`, is read where it lies.
///
/// ```
/// use tilepipe::{Activation, ndarray::array};
///
/// let (x, weights) = (array![[1.0f32, 2.0]], array![[1.0, 1.0], [1.0, -1.0]]);
/// let y = tilepipe::matmul(&x, weights.t()).bias(&[0.5, 0.5]).activation(Activation::Relu).run()?;
/// assert_eq!(y, array![[3.5, 0.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn matmul<'a, T: Float, A: DimMax<B> + Dimension, B: Dimension>(
    a: impl Input<'a, T, Dim = A>,
    b: impl Input<'a, T, Dim = B>,
) -> Matmul<'a, T, <A as DimMax<B>>::Output> {
    Matmul::new(Factors::new(a.into_operand("a"), b.into_operand("b")))
}

/// A [`matmul`] of f32 activations by weights of any float type. 16-bit weights halve the memory
/// that a product of few rows waits for.
///
/// ```
/// use tilepipe::{bf16, ndarray::{Array2, array}};
///
/// let weights = Array2::from_elem((2, 1), bf16::ONE);
/// assert_eq!(tilepipe::matmul_mixed(&array![[1000.0, 0.25]], &weights).run()?, array![[1000.25]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn matmul_mixed<'a, W: Float, A: DimMax<B> + Dimension, B: Dimension>(
    a: impl Input<'a, f32, Dim = A>,
    b: impl Input<'a, W, Dim = B>,
) -> Matmul<'a, f32, <A as DimMax<B>>::Output> {
    Matmul::new(Factors::new(a.into_operand("a"), b.into_operand("b")))
}

/// A [`matmul`] of `a`, `[.., K]`, by weights from [`pack_matrix`]. They have the type of `a`, or
/// any float type if that is f32.
pub fn matmul_packed<'a, T: Float, W: Float, D: Dimension>(
    a: impl Input<'a, T, Dim = D>,
    b: &'a PackedMatrix<W>,
) -> Matmul<'a, T, D> {
    Matmul::new(Factors {
        stored: Stored::Panels(b.shape()),
        ..Factors::new(a.into_operand("a"), b.operand())
    })
}

/// The op made by [`matmul`], [`matmul_mixed`] and [`matmul_packed`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Matmul<'a, T, D> {
    factors: Factors<'a>,
    bias: Option<Operand<'a>>,
    residual: Option<Operand<'a>>,
    activation: Activation,
    tiling: Option<MatmulTiling>,
    output: PhantomData<(T, D)>,
}

impl<'a, T: Float, D> Matmul<'a, T, D> {
    fn new(factors: Factors<'a>) -> Self {
        Self {
            factors,
            bias: None,
            residual: None,
            activation: Activation::None,
            tiling: None,
            output: PhantomData,
        }
    }

    /// Swaps the last two axes of `a` first.
    pub fn transpose_a(mut self, is_transposed: bool) -> Self {
        self.factors.transposes[0] = is_transposed;
        self
    }

    /// Swaps the last two axes of `b` first. Packed weights refuse it.
    pub fn transpose_b(mut self, is_transposed: bool) -> Self {
        self.factors.transposes[1] = is_transposed;
        self
    }

    /// Adds `bias`, `[N]`, to every row of the product.
    pub fn bias(self, bias: impl Input<'a, T>) -> Self {
        let bias = Some(bias.into_operand("bias"));
        Self { bias, ..self }
    }

    /// Applies `activation` after the bias.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Adds `residual`, which has the shape of the result, after the activation.
    pub fn residual(self, residual: impl Input<'a, T>) -> Self {
        let residual = Some(residual.into_operand("residual"));
        Self { residual, ..self }
    }

    /// Replaces the tiling that the kernel would choose.
    pub fn tiling(self, tiling: MatmulTiling) -> Self {
        let tiling = Some(tiling);
        Self { tiling, ..self }
    }

    fn kernel<F: Float, W: Float>(
        &self,
        (transpose_a, layout): (bool, kernels::WeightLayout),
    ) -> kernels::Matmul<F, W> {
        let kernel = kernels::Matmul::new()
            .transpose_a(transpose_a)
            .layout(layout)
            .activation(self.activation);
        self.tiling.map_or(kernel, |tiling| kernel.tiling(tiling))
    }
}

runnable!([T: Float, D: Dimension] Matmul<'_, T, D> => Array<T, D>);

impl<T: Float, D> Definition for Matmul<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let shape = self.factors.product_shape()?;
        let shape = shape.slice();
        if T::DTYPE != DType::F32 {
            self.factors.b.require_dtype(T::DTYPE)?;
        }
        if let Some(bias) = &self.bias {
            bias.require_shape(&shape[shape.len() - 1..])?;
        }
        if let Some(residual) = &self.residual {
            residual.require_shape(shape)?;
        }
        check::activation(self.activation)?;
        Ok(vec![TensorInfo::output("out", T::DTYPE, shape)])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        tensors.extend(&self.residual);
        let storage = self.factors.bind(tensors);
        tensors.extend(&self.bias);
        Ok(match (T::DTYPE, self.factors.b.dtype()) {
            (DType::F32, DType::F16) => self.kernel::<f32, f16>(storage).into(),
            (DType::F32, DType::Bf16) => self.kernel::<f32, bf16>(storage).into(),
            _ => for_float!(T::DTYPE, F => self.kernel::<F, F>(storage)),
        })
    }
}
