//! Layer norm and RMS norm.

use super::prelude::*;
use super::quantized::{Int8Arrays, int8_outputs};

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
    (Call::of(NormOptions::LAYER).input("x", x)).input("weight", weight)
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
    (Call::of(NormOptions::DEFAULT).input("x", x)).input("weight", weight)
}

/// The op made by [`layer_norm`] and [`rms_norm`].
pub type Norm<'a, T, D> = Call<'a, NormOptions, Array<T, D>>;

/// The op made by [`Norm::with_sum`].
pub type NormWithSum<'a, T, D> = Call<'a, NormOptions, (Array<T, D>, Array<T, D>)>;

options! {
    /// The operator of [`layer_norm`] and [`rms_norm`].
    NormOptions {
        axis: Option<isize> = None,
        eps: f32 = 1e-5,
        sum: bool = false,
        to: Option<DType> = None,
        quantize: bool = false,
    }
    private { is_centred: bool = false, }
}

impl<'a, T: Float, D> Norm<'a, T, D> {
    setters! {
        /// States the first of the normalised axes, so that a weight of another rank is refused.
        /// Negative ones count from the end.
        axis: isize;
        /// Replaces `1e-5`.
        eps: f32;
    }

    /// Adds a bias, of the shape of `weight`, to the result.
    pub fn bias(self, bias: impl Input<'a, T>) -> Self {
        self.input("bias", bias)
    }

    /// Normalises `x + residual`, which is formed in f32. The two have one shape.
    pub fn residual(self, residual: impl Input<'a, T>) -> Self {
        self.input("residual", residual)
    }

    /// Also gives `x + residual`, the next residual of a transformer. Set the other options first.
    pub fn with_sum(mut self) -> NormWithSum<'a, T, D> {
        self.operator.sum = true;
        self.returning()
    }

    /// Gives the result in the float type `O`, rounded once from f32. Call it last.
    pub fn to<O: Float>(mut self) -> Norm<'a, O, D> {
        self.operator.to = Some(O::DTYPE);
        self.returning()
    }

    /// Gives the result as [`quantize`](crate::quantize) would, with one scale for each row, and
    /// never stores its floats. Call it last.
    pub fn quantized(mut self) -> Call<'a, NormOptions, Int8Arrays<D>> {
        self.operator.quantize = true;
        self.returning()
    }
}

impl<'a, T: Float, D> NormWithSum<'a, T, D> {
    /// As [`Norm::quantized`]. The sum keeps the type of `x`.
    pub fn quantized(mut self) -> Call<'a, NormOptions, (Int8Arrays<D>, Array<T, D>)> {
        self.operator.quantize = true;
        self.returning()
    }

    /// Gives the result in the float type `O`. The sum keeps the type of `x`.
    #[expect(clippy::type_complexity, reason = "an alias would hide the pair")]
    pub fn to<O: Float>(mut self) -> Call<'a, NormOptions, (Array<O, D>, Array<T, D>)> {
        self.operator.to = Some(O::DTYPE);
        self.returning()
    }
}

impl NormOptions {
    pub(super) const LAYER: Self = Self {
        is_centred: true,
        ..Self::DEFAULT
    };

    fn first_axis(&self, inputs: &Inputs<'_>) -> Result<usize> {
        let implied = inputs["x"].rank().saturating_sub(inputs["weight"].rank());
        self.axis.map_or(Ok(implied), |axis| inputs["x"].axis(axis))
    }
}

impl Operator for NormOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("x").in_place_of("out"),
        Port::new("weight", PortKind::AnyFloat),
        Port::new("bias", PortKind::AnyFloat).optional(),
        Port::new("residual", PortKind::AnyFloat)
            .optional()
            .in_place_of("sum"),
    ];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        check::not_negative("eps", self.eps)?;
        let x = &inputs["x"];
        let row = &x.shape()[self.first_axis(inputs)?..];
        inputs.require_shape("weight", row)?;
        inputs.require_shape("bias", row)?;
        inputs.require_shape("residual", x.shape())?;
        let has_one_type = !self.quantize || self.to.is_none();
        check::option("quantize", true, has_one_type, "false if `to` is given")?;
        let mut outputs = match self.quantize {
            true => int8_outputs(x.shape(), &vec![1; row.len()]),
            false => vec![x.output_as("out", self.to, x.shape())?],
        };
        outputs.extend(self.sum.then(|| x.output("sum", x.shape())));
        Ok(outputs)
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let inputs = tensors.inputs();
        let (axis, rank) = (self.first_axis(inputs)?, inputs["x"].rank());
        tensors.add(&["x", "residual"]);
        tensors.each(|operand| operand.flatten(axis..rank));
        if self.quantize {
            tensors.each(|operand| operand.flatten(0..axis));
            tensors["scale"].remove_axis(1);
        } else {
            tensors.collapse_to_rows(axis);
        }
        for affine in ["weight", "bias"]
            .map(|name| inputs.get(name))
            .into_iter()
            .flatten()
        {
            tensors.push(affine.view()).flatten(0..rank - axis);
        }
        let float = inputs.common_float(self.to.unwrap_or(inputs["x"].dtype()));
        with_element!(float, T: Float => match self.is_centred {
            true => to.launch(&kernels::Norm::<T>::layer(self.eps), tensors),
            false => to.launch(&kernels::Norm::<T>::rms(self.eps), tensors),
        })
    }
}
