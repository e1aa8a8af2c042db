//! Softmax along one axis.

use super::prelude::*;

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
    Call::of(SoftmaxOptions::DEFAULT).input("x", x)
}

/// `ln(softmax(x))`, without the underflow of the one followed by the other. Entries of -inf stay.
///
/// ```
/// assert_eq!(tilepipe::log_softmax(&[0.0f32, -200.0]).run()?.to_vec(), [0.0, -200.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn log_softmax<'a, T: Float, D: Dimension>(x: impl Input<'a, T, Dim = D>) -> Softmax<'a, T, D> {
    Call::of(SoftmaxOptions::LOG).input("x", x)
}

/// The op made by [`softmax`] and [`log_softmax`].
pub type Softmax<'a, T, D> = Call<'a, SoftmaxOptions, Array<T, D>>;

options! {
    /// The operator of [`softmax`] and [`log_softmax`].
    SoftmaxOptions { axis: isize = -1, }
    private { is_log: bool = false, }
}

impl SoftmaxOptions {
    pub(super) const LOG: Self = Self {
        is_log: true,
        ..Self::DEFAULT
    };
}

impl<T, D> Softmax<'_, T, D> {
    setters! {
        /// The axis to normalise along. Negative ones count from the end.
        axis: isize;
    }
}

impl Operator for SoftmaxOptions {
    const INPUTS: &'static [Port] = &[Port::float("x").in_place_of("out")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let x = &inputs["x"];
        x.axis(self.axis)?;
        Ok(vec![x.output("out", x.shape())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let x = &tensors.inputs()["x"];
        tensors.add(&["x"]);
        let is_along_rows = tensors.collapse_to_lines("x", x.axis(self.axis)?);
        with_element!(x.dtype(), T: Float => match is_along_rows {
            true => to.launch(&kernels::Softmax::<T>::of_rows().log(self.is_log), tensors),
            false => to.launch(&kernels::Softmax::<T>::of_columns().log(self.is_log), tensors),
        })
    }
}
