//! Ops that remove one axis: sum, maximum, minimum, mean and argmax.

use std::marker::PhantomData;

use ndarray::{Array, Dimension};
use tilepipe_kernels as kernels;
use tilepipe_tile::expr::{Axis, Reduction};
use tilepipe_tile::{Element, Float, Result, TensorInfo};

use crate::call::{Builtin, Definition, Input, Operand, Tensors, check, for_float, runnable};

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
    Reduce::new(x.into_operand("x"), Kind::Reduce(reduction))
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
    Reduce::new(x.into_operand("x"), Kind::Mean)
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
    Reduce::new(x.into_operand("x"), Kind::Argmax)
}

/// The op made by [`reduce`], [`mean`] and [`argmax`]. Its result holds `T`.
#[derive(Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Reduce<'a, T, D> {
    x: Operand<'a>,
    kind: Kind,
    axis: isize,
    output: PhantomData<(T, D)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Reduce(Reduction),
    Mean,
    Argmax,
}

impl<'a, T, D> Reduce<'a, T, D> {
    fn new(x: Operand<'a>, kind: Kind) -> Self {
        Self {
            x,
            kind,
            axis: -1,
            output: PhantomData,
        }
    }

    /// The axis to remove. Negative ones count from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }
}

runnable!([T: Element, D: Dimension] Reduce<'_, T, D> => Array<T, D>);

impl<T: Element, D> Definition for Reduce<'_, T, D> {
    type Kernel = Builtin;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let mut shape = self.x.shape().to_vec();
        let length = shape.remove(self.x.axis(self.axis)?);
        let has_answer = length > 0 || self.kind != Kind::Argmax;
        check::option("the length of the axis", length, has_answer, "at least 1")?;
        Ok(vec![TensorInfo::output("out", T::DTYPE, &shape)])
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Builtin> {
        let removed = self.x.axis(self.axis)?;
        tensors["out"].insert_axis(removed);
        tensors.push(self.x.view());
        let axis = if tensors.collapse_to_lines("x", removed) {
            let last = tensors["out"].rank() - 1;
            tensors["out"].swap_axes(last - 1, last);
            Axis::Row
        } else {
            Axis::Col
        };
        Ok(for_float!(self.x.dtype(), F => match self.kind {
            Kind::Reduce(reduction) => Builtin::from(kernels::Reduce::<F>::new(reduction, axis)),
            Kind::Mean => kernels::Reduce::<F>::mean(axis).into(),
            Kind::Argmax => kernels::Argmax::<F>::new(axis).into(),
        }))
    }
}
