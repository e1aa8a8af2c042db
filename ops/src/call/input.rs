//! What an op accepts as a tensor.

use std::marker::PhantomData;

use ndarray::{ArrayBase, ArrayRef, ArrayView, Data, Dimension, IntoDimension, Ix1};
use tilepipe_tile::{Element, Result, TensorInfo};

use super::{Operand, check};

/// A tensor of `T` that an op can read: a reference to any ndarray array, a view of any strides,
/// a slice, or a [`Placeholder`]. Nothing is copied.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor of `{T}`",
    note = "pass `&array`, a view or a slice; an op's float inputs share one element type"
)]
pub trait Input<'a, T: Element> {
    /// The ndarray dimension type.
    type Dim: Dimension;

    #[doc(hidden)]
    fn into_operand(self, name: &'static str) -> Operand<'a>;
}

impl<'a, 'view: 'a, T: Element, D: Dimension> Input<'a, T> for ArrayView<'view, T, D> {
    type Dim = D;

    fn into_operand(self, name: &'static str) -> Operand<'a> {
        Operand::input(name, T::erase(self.into_dyn().reborrow()))
    }
}

macro_rules! borrowed_inputs {
    ($([$($generics:tt)*] $tensor:ty: $dim:ty = $view:expr;)*) => {$(
        impl<'a, T: Element, $($generics)*> Input<'a, T> for &'a $tensor {
            type Dim = $dim;

            fn into_operand(self, name: &'static str) -> Operand<'a> {
                $view(self).into_operand(name)
            }
        }
    )*};
}

borrowed_inputs! {
    [S: Data<Elem = T>, D: Dimension] ArrayBase<S, D>: D = ArrayRef::view;
    [D: Dimension] ArrayRef<T, D>: D = ArrayRef::view;
    [] [T]: Ix1 = ndarray::aview1;
    [] Vec<T>: Ix1 = ndarray::aview1;
    [const N: usize] [T; N]: Ix1 = ndarray::aview1;
}

/// A row-major tensor that has a shape and no elements. An op on placeholders can be emitted and
/// profiled, however large they are, but not run.
///
/// ```
/// use tilepipe::{Op, Placeholder, f16};
///
/// let x = Placeholder::<f16, _>::new([1 << 20, 1 << 20])?;
/// let outputs = tilepipe::softmax(&x).output_shapes()?;
/// assert_eq!(outputs.get("out")?.shape(), [1 << 20, 1 << 20]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Placeholder<T, D> {
    shape: D,
    element: PhantomData<T>,
}

impl<T: Element, D: Dimension> Placeholder<T, D> {
    /// Fails if the tensor's size in bytes would overflow.
    pub fn new(shape: impl IntoDimension<Dim = D>) -> Result<Self> {
        let shape = shape.into_dimension();
        check::size(&TensorInfo::input("placeholder", T::DTYPE, shape.slice()))?;
        Ok(Self {
            shape,
            element: PhantomData,
        })
    }
}

impl<'a, T: Element, D: Dimension> Input<'a, T> for &Placeholder<T, D> {
    type Dim = D;

    fn into_operand(self, name: &'static str) -> Operand<'a> {
        Operand::absent(&TensorInfo::input(name, T::DTYPE, self.shape.slice()))
    }
}
