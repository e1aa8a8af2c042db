//! The arrays that an op returns, and the views that it fills.

use ndarray::{Array, ArrayBase, ArrayD, ArrayRef, ArrayViewMut, DataMut, Dimension, aview_mut1};
use tilepipe_tile::{AnyViewMut, Argument, Element, Result, TensorInfo};

use super::{Operand, Tensors, check};

/// What an op returns: an array, a pair of arrays, or [`Arrays`](super::Arrays) by name.
pub trait Outputs: Sized {
    /// The outputs that it takes as the first of a pair.
    #[doc(hidden)]
    const COUNT: usize = 1;

    #[doc(hidden)]
    fn allocate(outputs: &[TensorInfo]) -> Result<Self>;

    /// What has just been allocated, with `axis` innermost in memory if it is a single array.
    #[doc(hidden)]
    fn with_innermost(self, _axis: usize) -> Self {
        self
    }

    #[doc(hidden)]
    fn bind<'a>(&'a mut self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()>;
}

/// Where `run_into` can write the [`Outputs`] `R`: a mutable view of any strides, `&mut array`, a
/// mutable slice that it fills in row-major order, or a pair of those for an op with two outputs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take the place of `{R}`",
    note = "pass `&mut array`, a mutable view or slice of the same element type; for two outputs, a pair"
)]
pub trait Destination<'a, R> {
    #[doc(hidden)]
    fn bind(self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()>;
}

impl<T: Element, D: Dimension> Outputs for Array<T, D> {
    fn allocate(outputs: &[TensorInfo]) -> Result<Self> {
        let output = nth(outputs, 0)?;
        let ranks = (output.shape().len(), D::NDIM.unwrap_or(0));
        let wrong = |_| check::wrong_rank(output.name(), ranks.1, ranks.0);
        zeros(output)?.into_dimensionality().map_err(wrong)
    }

    fn with_innermost(self, axis: usize) -> Self {
        let mut shape = self.raw_dim();
        shape.slice_mut()[axis..].rotate_left(1);
        let mut array = (self.into_shape_with_order(shape)).expect("it is row-major");
        for later in (axis + 1..array.ndim()).rev() {
            array.swap_axes(later - 1, later);
        }
        array
    }

    fn bind<'a>(&'a mut self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
        Destination::<Self>::bind(self, outputs, to)
    }
}

impl<A: Outputs, B: Outputs> Outputs for (A, B) {
    const COUNT: usize = A::COUNT + B::COUNT;

    fn allocate(outputs: &[TensorInfo]) -> Result<Self> {
        nth(outputs, A::COUNT)?;
        let (first, rest) = outputs.split_at(A::COUNT);
        Ok((A::allocate(first)?, B::allocate(rest)?))
    }

    fn bind<'a>(&'a mut self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
        self.0.bind(outputs, to)?;
        self.1.bind(outputs, to)
    }
}

impl<'a, 'view: 'a, T: Element, D, E: Dimension> Destination<'a, Array<T, D>>
    for ArrayViewMut<'view, T, E>
{
    fn bind(self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
        bind_next(T::erase_mut(self.into_dyn()), outputs, to)
    }
}

impl<'a, T: Element, D> Destination<'a, Array<T, D>> for &'a mut [T] {
    fn bind(self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
        let shape = nth(outputs, to.iter().len())?.shape();
        let view = match self.len() == shape.iter().product::<usize>() {
            true => ArrayViewMut::from_shape(shape, self).expect("the lengths agree"),
            false => aview_mut1(self).into_dyn(),
        };
        bind_next(T::erase_mut(view), outputs, to)
    }
}

macro_rules! borrowed_destinations {
    ($([$($generics:tt)*] $tensor:ty = $method:ident;)*) => {$(
        impl<'a, T: Element, D, $($generics)*> Destination<'a, Array<T, D>> for &'a mut $tensor {
            fn bind(self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
                Destination::<Array<T, D>>::bind(self.$method(), outputs, to)
            }
        }
    )*};
}

borrowed_destinations! {
    [S: DataMut<Elem = T>, E: Dimension] ArrayBase<S, E> = view_mut;
    [E: Dimension] ArrayRef<T, E> = view_mut;
    [] Vec<T> = as_mut_slice;
    [const N: usize] [T; N] = as_mut_slice;
}

impl<'a, A, B, First: Destination<'a, A>, Second: Destination<'a, B>> Destination<'a, (A, B)>
    for (First, Second)
{
    fn bind(self, outputs: &[TensorInfo], to: &mut Tensors<'a>) -> Result<()> {
        self.0.bind(outputs, to)?;
        self.1.bind(outputs, to)
    }
}

/// Makes `view` the first of `outputs` that `to` still lacks.
pub(super) fn bind_next<'a>(
    view: AnyViewMut<'a>,
    outputs: &[TensorInfo],
    to: &mut Tensors<'a>,
) -> Result<()> {
    let output = nth(outputs, to.iter().len())?;
    check::dtype(output.name(), view.dtype(), output.dtype())?;
    check::shape(output.name(), view.shape(), output.shape())?;
    to.push(Operand::new(output.shared_name(), Argument::Output(view)));
    Ok(())
}

/// The types of our own ops rule the error out, but those of a user's op may not.
fn nth(outputs: &[TensorInfo], index: usize) -> Result<&TensorInfo> {
    check::output_count(outputs.len().max(index + 1), outputs)?;
    Ok(&outputs[index])
}

/// Zeros from the allocator, which gets large blocks from the system already zeroed: the kernel is
/// then the first to write them.
pub(super) fn zeros<T: Element>(tensor: &TensorInfo) -> Result<ArrayD<T>> {
    check::size(tensor)?;
    let mut elements =
        bytemuck::allocation::try_zeroed_vec(tensor.shape().iter().product::<usize>())
            .map_err(|()| check::unallocatable(tensor))?;
    tilepipe_cpu::prefer_huge_pages(&mut elements);
    Ok(ArrayD::from_shape_vec(tensor.shape(), elements).expect("the size was checked"))
}
