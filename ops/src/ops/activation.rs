//! Activation functions.

use super::prelude::*;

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
    activation: Activation,
) -> Activate<'a, T, D> {
    Call::of(ActivationOptions { activation }).input("x", x)
}

/// The op made by [`activation`].
pub type Activate<'a, T, D> = Call<'a, ActivationOptions, Array<T, D>>;

options! {
    /// The operator of [`activation`].
    ActivationOptions { activation: Activation = Activation::None, }
}

impl Operator for ActivationOptions {
    const INPUTS: &'static [Port] = &[Port::float("x").in_place_of("out")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        check::activation(self.activation)?;
        Ok(vec![inputs["x"].output("out", inputs["x"].shape())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add_elementwise(&["x"])?;
        with_element!(tensors.inputs()["x"].dtype(), T: Float => {
            to.launch(&kernels::Activate::<T>::new(self.activation), tensors)
        })
    }
}
