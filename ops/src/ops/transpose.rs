//! Exchanging two axes.

use super::prelude::*;

/// A row-major copy of `x` with two axes exchanged, by default the last two.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let x = array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// assert_eq!(tilepipe::transpose(&x).run()?, array![[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn transpose<'a, T: Float, D: Dimension>(x: impl Input<'a, T, Dim = D>) -> Transpose<'a, T, D> {
    Call::of(TransposeOptions::DEFAULT).input("x", x)
}

/// The op made by [`transpose`].
pub type Transpose<'a, T, D> = Call<'a, TransposeOptions, Array<T, D>>;

options! {
    /// The operator of [`transpose`].
    TransposeOptions { axes: [isize; 2] = [-2, -1], }
}

impl<T, D> Transpose<'_, T, D> {
    setters! {
        /// The axes to exchange. Negative ones count from the end.
        axes: [isize; 2];
    }
}

impl Operator for TransposeOptions {
    const INPUTS: &'static [Port] = &[Port::float("x")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let (x, mut shape) = (&inputs["x"], inputs["x"].shape().to_vec());
        shape.swap(x.axis(self.axes[0])?, x.axis(self.axes[1])?);
        Ok(vec![x.output("out", &shape)])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let x = &tensors.inputs()["x"];
        let (first, second, last) = (x.axis(self.axes[0])?, x.axis(self.axes[1])?, x.rank() - 1);
        tensors["out"].swap_axes(first, second);
        // Unless the last axis moves, whole rows are copied.
        if (first == last) == (second == last) {
            tensors.add_elementwise(&["x"])?;
            return with_element!(x.dtype(), T: Float => to.launch(&kernels::Cast::<T, T>::new(), tensors));
        }
        tensors.push(x.view());
        tensors.each(|operand| operand.move_axis(first.min(second), last - 1));
        let leading = tensors.collapse(0..last - 1);
        tensors["out"].swap_axes(leading, leading + 1);
        with_element!(x.dtype(), T: Float => to.launch(&kernels::Transpose::<T>::new(), tensors))
    }
}
