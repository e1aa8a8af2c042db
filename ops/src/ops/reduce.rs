//! Ops that remove one axis: sum, maximum, minimum, mean and argmax.

use tilepipe_tile::expr::{Axis, Reduction};

use super::prelude::*;

/// The sum, maximum or minimum along one axis, by default the last, which is removed. An empty
/// axis gives 0, -inf or +inf.
///
/// ```
/// use tilepipe::{Reduction, ndarray::array};
///
/// let x = array![[1.0f32, 2.0], [4.0, 0.0]];
/// assert_eq!(tilepipe::reduce(&x, Reduction::Sum).run()?, array![3.0, 4.0]);
/// assert_eq!(tilepipe::reduce(&x, Reduction::Min).axis(0).run()?, array![1.0, 0.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn reduce<'a, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
    reduction: Reduction,
) -> Reduce<'a, T, D::Smaller> {
    Call::of(ReduceOptions::of(Kind::Reduce(reduction))).input("x", x)
}

/// The mean along one axis, by default the last, which is removed. An empty axis gives NaN.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// assert_eq!(tilepipe::mean(&array![[1.0f32, 2.0], [4.0, 0.0]]).run()?, array![1.5, 2.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn mean<'a, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
) -> Reduce<'a, T, D::Smaller> {
    Call::of(ReduceOptions::of(Kind::Mean)).input("x", x)
}

/// The index of the first largest value along one axis, by default the last, which is removed and
/// may not be empty. NaN counts as larger than any number.
///
/// ```
/// use tilepipe::ndarray::array;
///
/// let x = array![[1.0f32, 7.0, 7.0], [4.0, 0.0, f32::NAN]];
/// assert_eq!(tilepipe::argmax(&x).run()?, array![1, 2]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn argmax<'a, T: Float, D: Dimension>(
    x: impl Input<'a, T, Dim = D>,
) -> Reduce<'a, i32, D::Smaller> {
    Call::of(ReduceOptions::of(Kind::Argmax)).input("x", x)
}

/// The op made by [`reduce`], [`mean`] and [`argmax`]. Its result holds `T`.
pub type Reduce<'a, T, D> = Call<'a, ReduceOptions, Array<T, D>>;

options! {
    /// The operator of [`reduce`], [`mean`] and [`argmax`].
    ReduceOptions {
        axis: isize = -1,
        kind: Kind = Kind::Reduce(Reduction::Sum),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Reduce(Reduction),
    Mean,
    Argmax,
}

impl ReduceOptions {
    pub(super) const fn of(kind: Kind) -> Self {
        Self { axis: -1, kind }
    }
}

impl<T, D> Reduce<'_, T, D> {
    setters! {
        /// The axis to remove. Negative ones count from the end.
        axis: isize;
    }
}

impl Operator for ReduceOptions {
    const INPUTS: &'static [Port] = &[Port::float("x")];

    recorded_options!();

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let (x, mut shape) = (&inputs["x"], inputs["x"].shape().to_vec());
        let length = shape.remove(x.axis(self.axis)?);
        if self.kind != Kind::Argmax {
            return Ok(vec![x.output("out", &shape)]);
        }
        check::option("the length of the axis", length, length > 0, "at least 1")?;
        Ok(vec![TensorInfo::output("out", DType::I32, &shape)])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let x = &tensors.inputs()["x"];
        let removed = x.axis(self.axis)?;
        tensors["out"].insert_axis(removed);
        tensors.push(x.view());
        let axis = if tensors.collapse_to_lines("x", removed) {
            let last = tensors["out"].rank() - 1;
            tensors["out"].swap_axes(last - 1, last);
            Axis::Row
        } else {
            Axis::Col
        };
        with_element!(x.dtype(), T: Float => match self.kind {
            Kind::Reduce(kind) => to.launch(&kernels::Reduce::<T>::new(kind, axis), tensors),
            Kind::Mean => to.launch(&kernels::Reduce::<T>::mean(axis), tensors),
            Kind::Argmax => to.launch(&kernels::Argmax::<T>::new(axis), tensors),
        })
    }
}
