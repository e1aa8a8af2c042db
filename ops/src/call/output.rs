//! The arrays that an op returns, and the views that it fills.

use ndarray::{Array, ArrayBase, ArrayD, ArrayRef, ArrayViewMut, DataMut, Dimension};
use tilepipe_tile::{AnyViewMut, Element, Result, TensorInfo};

use super::check;

/// What an op returns: an array, or a pair of arrays.
pub trait Outputs: Sized + Sealed {
    #[doc(hidden)]
    fn allocate(outputs: &[TensorInfo]) -> Result<Self>;

    #[doc(hidden)]
    fn views<'a>(&'a mut self, take: &mut dyn FnMut(AnyViewMut<'a>));
}

/// Where `run_into` can write the [`Outputs`] `O`: a mutable view of any strides, `&mut array`, or
/// a pair of those for an op with two outputs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take the place of `{O}`",
    note = "pass `&mut array` or a mutable view of the same element type; for two outputs, a pair"
)]
pub trait Destination<'a, O> {
    #[doc(hidden)]
    fn into_views(self, take: &mut dyn FnMut(AnyViewMut<'a>));
}

pub trait Sealed {}

impl<T, D> Sealed for Array<T, D> {}

impl<T: Element, D: Dimension> Outputs for Array<T, D> {
    fn allocate(outputs: &[TensorInfo]) -> Result<Self> {
        let array = zeros(&outputs[0])?.into_dimensionality();
        Ok(array.expect("an op's output type has the rank that the op gives it"))
    }

    fn views<'a>(&'a mut self, take: &mut dyn FnMut(AnyViewMut<'a>)) {
        take(T::erase_mut(self.view_mut().into_dyn()));
    }
}

impl<A: Outputs, B: Outputs> Sealed for (A, B) {}

impl<A: Outputs, B: Outputs> Outputs for (A, B) {
    fn allocate(outputs: &[TensorInfo]) -> Result<Self> {
        Ok((A::allocate(outputs)?, B::allocate(&outputs[1..])?))
    }

    fn views<'a>(&'a mut self, take: &mut dyn FnMut(AnyViewMut<'a>)) {
        self.0.views(take);
        self.1.views(take);
    }
}

impl<'a, 'view: 'a, T: Element, D, E: Dimension> Destination<'a, Array<T, D>>
    for ArrayViewMut<'view, T, E>
{
    fn into_views(self, take: &mut dyn FnMut(AnyViewMut<'a>)) {
        take(T::erase_mut(self.into_dyn().reborrow()));
    }
}

impl<'a, T: Element, D, S: DataMut<Elem = T>, E: Dimension> Destination<'a, Array<T, D>>
    for &'a mut ArrayBase<S, E>
{
    fn into_views(self, take: &mut dyn FnMut(AnyViewMut<'a>)) {
        take(T::erase_mut(self.view_mut().into_dyn()));
    }
}

impl<'a, T: Element, D, E: Dimension> Destination<'a, Array<T, D>> for &'a mut ArrayRef<T, E> {
    fn into_views(self, take: &mut dyn FnMut(AnyViewMut<'a>)) {
        take(T::erase_mut(self.view_mut().into_dyn()));
    }
}

impl<'a, A, B, First: Destination<'a, A>, Second: Destination<'a, B>> Destination<'a, (A, B)>
    for (First, Second)
{
    fn into_views(self, take: &mut dyn FnMut(AnyViewMut<'a>)) {
        self.0.into_views(take);
        self.1.into_views(take);
    }
}

/// Zeros from the allocator, which gets large blocks from the system already zeroed: the kernel is
/// then the first to write them.
pub(crate) fn zeros<T: Element>(tensor: &TensorInfo) -> Result<ArrayD<T>> {
    check::size(tensor)?;
    let mut elements = bytemuck::allocation::try_zeroed_vec(tensor.shape().iter().product())
        .map_err(|()| check::unallocatable(tensor))?;
    tilepipe_cpu::prefer_huge_pages(&mut elements);
    Ok(ArrayD::from_shape_vec(tensor.shape(), elements).expect("the size was checked"))
}
