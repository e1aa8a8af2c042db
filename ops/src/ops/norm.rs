//! Layer norm and RMS norm.

use std::marker::PhantomData;

use ndarray::{Array, Dimension};
use tilepipe_kernels as kernels;
use tilepipe_tile::{Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

/// `(x - mean) / sqrt(variance + eps) * weight`, over the last axes of `x`, which have the shape
/// of `weight`. The variance is the biased one.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let x = array![[1.0f32, 5.0]];
/// let out = tilepipe::layer_norm(&x, &[2.0, 2.0]).bias(&[0.0, 10.0]).eps(0.0).run()?;
/// assert_eq!(out, array![[-2.0, 12.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn layer_norm<'a, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
    weight: impl Input<'a, T>,
) -> Norm<'a, T, D> {
    Norm {
        is_centred: true,
        ..rms_norm(x, weight)
    }
}

/// `x / sqrt(mean(x²) + eps) * weight`, over the last axes of `x`, which have the shape of
/// `weight`.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (x, residual) = (array![[1.0f32, -3.0]], array![[1.0, 1.0]]);
/// let norm = tilepipe::rms_norm(&x, &[3.0, 3.0]).residual(&residual).eps(0.0);
/// let (out, sum) = norm.with_sum().run()?;
/// assert_eq!((out, sum), (array![[3.0, -3.0]], array![[2.0, -2.0]]));
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn rms_norm<'a, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
    weight: impl Input<'a, T>,
) -> Norm<'a, T, D> {
    Norm {
        x: x.into_operand("x"),
        weight: weight.into_operand("weight"),
        bias: None,
        residual: None,
        axis: None,
        eps: 1e-5,
        is_centred: false,
        output: PhantomData,
    }
}

/// The op made by [`layer_norm`] and [`rms_norm`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Norm<'a, T, D> {
    x: Operand<'a>,
    weight: Operand<'a>,
    bias: Option<Operand<'a>>,
    residual: Option<Operand<'a>>,
    axis: Option<isize>,
    eps: f32,
    is_centred: bool,
    output: PhantomData<(T, D)>,
}

/// The op made by [`Norm::with_sum`].
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct NormWithSum<'a, T, D>(Norm<'a, T, D>);

impl<'a, T: Float, D> Norm<'a, T, D> {
    /// Adds a bias, of the shape of `weight`, to the result.
    pub fn bias(self, bias: impl Input<'a, T>) -> Self {
        let bias = Some(bias.into_operand("bias"));
        Self { bias, ..self }
    }

    /// Normalises `x + residual`, which is formed in f32. The two have one shape.
    pub fn residual(self, residual: impl Input<'a, T>) -> Self {
        let residual = Some(residual.into_operand("residual"));
        Self { residual, ..self }
    }

    /// States the first of the normalised axes, so that a weight of another rank is refused.
    /// Negative ones count from the end.
    pub fn axis(self, axis: isize) -> Self {
        let axis = Some(axis);
        Self { axis, ..self }
    }

    /// Replaces `1e-5`.
    pub fn eps(self, eps: f32) -> Self {
        Self { eps, ..self }
    }

    /// Also gives `x + residual`, the next residual of a transformer. Set the other options first.
    pub fn with_sum(self) -> NormWithSum<'a, T, D> {
        NormWithSum(self)
    }

    fn first_axis(&self) -> Result<usize> {
        let implied = self.x.rank().saturating_sub(self.weight.rank());
        self.axis.map_or(Ok(implied), |axis| self.x.axis(axis))
    }
}

runnable!([T: Float, D: Dimension] Norm<'_, T, D> => Array<T, D>);
runnable!([T: Float, D: Dimension] NormWithSum<'_, T, D> => (Array<T, D>, Array<T, D>));

impl<T: Float, D> Definition for Norm<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let (shape, eps) = (self.x.shape(), self.eps);
        let is_usable = eps.is_finite() && eps >= 0.0;
        check::option("eps", eps, is_usable, "finite and not negative")?;
        let row = &shape[self.first_axis()?..];
        for affine in [&self.weight].into_iter().chain(&self.bias) {
            affine.require_shape(row)?;
        }
        if let Some(residual) = &self.residual {
            residual.require_shape(shape)?;
        }
        Ok(vec![TensorInfo::output("out", T::DTYPE, shape)])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        let (axis, rank) = (self.first_axis()?, self.x.rank());
        tensors.extend([&self.x].into_iter().chain(&self.residual));
        for operand in tensors.iter_mut() {
            operand.flatten(axis..rank);
        }
        tensors.collapse_to_rows(axis);
        for affine in [&self.weight].into_iter().chain(&self.bias) {
            tensors.push(affine.view()).flatten(0..rank - axis);
        }
        Ok(for_float!(T::DTYPE, F => match self.is_centred {
            true => kernels::Norm::<F>::layer(self.eps),
            false => kernels::Norm::<F>::rms(self.eps),
        }))
    }
}

impl<T: Float, D> Definition for NormWithSum<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let mut outputs = self.0.outputs()?;
        outputs.push(TensorInfo::output("sum", T::DTYPE, self.0.x.shape()));
        Ok(outputs)
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        self.0.bind(tensors)
    }
}
