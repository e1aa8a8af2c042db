//! The largest values along one axis.

use super::prelude::*;

/// The `k` largest values along one axis, by default the last, largest first, and their indices.
/// `k` may be the whole length, which sorts.
///
/// NaN is the largest, -0 equals 0, and of equal values the lower index comes first.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let (values, indices) = tilepipe::top_k(&array![[1.0f32, 7.0, 3.0, 7.0]], 3).run()?;
/// assert_eq!(values, array![[7.0, 7.0, 3.0]]);
/// assert_eq!(indices, array![[1, 3, 2]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn top_k<'a, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
    k: usize,
) -> TopK<'a, T, D> {
    Call::of(TopKOptions {
        k,
        ..TopKOptions::DEFAULT
    })
    .input("x", x)
}

/// The op made by [`top_k`].
pub type TopK<'a, T, D> = Call<'a, TopKOptions, (Array<T, D>, Array<i32, D>)>;

options! {
    /// The operator of [`top_k`].
    TopKOptions {
        k: usize = 1,
        axis: isize = -1,
    }
}

impl<T, D> TopK<'_, T, D> {
    setters! {
        /// The axis to choose along. Negative ones count from the end.
        axis: isize;
    }
}

impl Operator for TopKOptions {
    const INPUTS: &'static [Port] = &[Port::float("x")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let (x, mut shape) = (&inputs["x"], inputs["x"].shape().to_vec());
        let length = std::mem::replace(&mut shape[x.axis(self.axis)?], self.k);
        check::at_most("k", self.k, length)?;
        check::at_most("the length of the axis", length, i32::MAX as usize)?;
        let indices = TensorInfo::output("indices", DType::I32, &shape);
        Ok(vec![x.output("out", &shape), indices])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let x = &tensors.inputs()["x"];
        tensors.push(x.view());
        tensors.collapse_to_rows(x.axis(self.axis)?);
        with_element!(x.dtype(), T: Float => to.launch(&kernels::TopK::<T>::new(), tensors))
    }
}
