//! Cumulative sums along one axis.

use tilepipe_tile::expr::Axis;

use super::prelude::*;

/// The sums along one axis, by default the last, up to and including each element. They are
/// computed in f32.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let x = array![[1.0f32, 2.0], [4.0, 8.0]];
/// assert_eq!(tilepipe::cumsum(&x).run()?, array![[1.0, 3.0], [4.0, 12.0]]);
/// assert_eq!(tilepipe::cumsum(&x).axis(0).run()?, array![[1.0, 2.0], [5.0, 10.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn cumsum<'a, T: Float, D: Dimension>(x: impl Input<'a, T, Dim = D>) -> Cumsum<'a, T, D> {
    Call::of(CumsumOptions::DEFAULT).input("x", x)
}

/// The op made by [`cumsum`].
pub type Cumsum<'a, T, D> = Call<'a, CumsumOptions, Array<T, D>>;

options! {
    /// The operator of [`cumsum`].
    CumsumOptions { axis: isize = -1, }
}

impl<T, D> Cumsum<'_, T, D> {
    setters! {
        /// The axis to sum along. Negative ones count from the end.
        axis: isize;
    }
}

impl Operator for CumsumOptions {
    const INPUTS: &'static [Port] = &[Port::float("x")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let x = &inputs["x"];
        x.axis(self.axis)?;
        Ok(vec![x.output("out", x.shape())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let x = &tensors.inputs()["x"];
        tensors.push(x.view());
        let axis = match tensors.collapse_to_lines("x", x.axis(self.axis)?) {
            true => Axis::Row,
            false => Axis::Col,
        };
        with_element!(x.dtype(), T: Float => to.launch(&kernels::Cumsum::<T>::new(axis), tensors))
    }
}
