//! Activations to int8.

use crate::ops::prelude::*;

/// `x`, `[.., K]`, as `i8` codes and an `f32` scale for each group of neighbours, `[.., K / group]`.
///
/// `scale = max|x| / 127` and `code = round(x / scale)`, with ties to even. A group of zeros has
/// scale 0 and codes 0. A NaN or an infinity makes its group's scale NaN or infinite.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (codes, scale) = tilepipe::quantize(&array![[254.0f32, -5.0], [0.0, 0.0]]).run()?;
/// assert_eq!((codes, scale), (array![[127, -2], [0, 0]], array![[2.0], [0.0]]));
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn quantize<'a, T: Float, D: Dimension>(x: impl Input<'a, T, Dim = D>) -> Quantize<'a, D> {
    Call::of(QuantizeOptions::DEFAULT).input("x", x)
}

/// The op made by [`quantize`].
pub type Quantize<'a, D> = Call<'a, QuantizeOptions, Int8Arrays<D>>;

/// Codes and their scales.
pub type Int8Arrays<D> = (Array<i8, D>, Array<f32, D>);

options! {
    /// The operator of [`quantize`].
    QuantizeOptions {
        group: usize = 0,
    }
}

impl<D> Quantize<'_, D> {
    setters! {
        /// The values that share a scale, which must divide `K`. The default, 0, means all `K`.
        group: usize;
    }
}

/// The outputs `out` and `scale` for values of `shape`, whose last axes have this many `groups`.
pub(crate) fn int8_outputs(shape: &[usize], groups: &[usize]) -> Vec<TensorInfo> {
    let scale = [&shape[..shape.len() - groups.len()], groups].concat();
    vec![
        TensorInfo::output("out", DType::I8, shape),
        TensorInfo::output("scale", DType::F32, &scale),
    ]
}

impl Operator for QuantizeOptions {
    recorded_options!();

    const INPUTS: &'static [Port] = &[Port::float("x")];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let x = &inputs["x"];
        let length = x.shape()[x.axis(-1)?];
        if self.group > 0 {
            check::multiple(("the last axis of `x`", length), ("`group`", self.group))?;
        }
        Ok(int8_outputs(
            x.shape(),
            &[length.checked_div(self.group).unwrap_or(1)],
        ))
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add(&["x"]);
        let rank = tensors["x"].rank();
        let rows = tensors["scale"].flatten(0..rank).shape()[0];
        for name in ["x", "out"] {
            match self.group {
                0 => tensors[name].flatten(0..rank - 1),
                group => tensors[name].reshape(&[rows, group]),
            };
        }
        with_element!(tensors.inputs()["x"].dtype(), T: Float => {
            to.launch(&kernels::Quantize::<T>::new(), tensors)
        })
    }
}
