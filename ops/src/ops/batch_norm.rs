//! Batch norm at inference.

use ndarray::Array1;

use super::prelude::*;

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
    let call = Call::of(FoldBatchNormOptions::DEFAULT);
    let call = call.input("weight", weight).input("bias", bias);
    call.input("mean", mean).input("variance", variance)
}

/// The op made by [`fold_batch_norm`].
pub type FoldBatchNorm<'a, T> = Call<'a, FoldBatchNormOptions, (Array1<T>, Array1<T>)>;

options! {
    /// The operator of [`fold_batch_norm`].
    FoldBatchNormOptions { eps: f32 = 1e-5, }
}

impl<T> FoldBatchNorm<'_, T> {
    setters! {
        /// What is added to the variance; 1e-5 by default.
        eps: f32;
    }
}

impl Operator for FoldBatchNormOptions {
    const INPUTS: &'static [Port] = &[
        Port::float("weight"),
        Port::float("bias"),
        Port::float("mean"),
        Port::float("variance"),
    ];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let (weight, shape) = (&inputs["weight"], inputs["weight"].dims::<1>()?);
        (Self::INPUTS.iter()).try_for_each(|port| inputs.require_shape(port.name, &shape))?;
        check::not_negative("eps", self.eps)?;
        Ok((["scale", "shift"].map(|name| weight.output(name, &shape))).into())
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add(&["weight", "bias", "mean", "variance"]);
        with_element!(tensors.inputs()["weight"].dtype(), T: Float => {
            to.launch(&kernels::FoldBatchNorm::<T>::new(self.eps), tensors)
        })
    }
}
