//! What an op accepts as a tensor.

use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{
    ArrayBase, ArrayRef, ArrayView, ArrayViewD, Dimension, IntoDimension, Ix0, Ix1, IxDyn,
};
use tilepipe_tile::{DType, Element, Float, Result, TensorInfo, with_element};

use super::tensor::Data;
use super::{AnyArray, check};

/// A tensor of `T` that an op can read: a reference to any ndarray array, a view of any strides,
/// a slice, or a [`Placeholder`]. Nothing is copied. An optional input may be an `Option` of these.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor of `{T}`",
    note = "pass `&array`, a view or a slice; an op's float inputs share one element type"
)]
pub trait Input<'a, T> {
    /// The ndarray dimension type.
    type Dim: Dimension;

    #[doc(hidden)]
    fn into_source(self) -> Source<'a, T>;
}

pub enum Source<'a, T> {
    View(ArrayViewD<'a, T>),
    Placeholder(IxDyn),
    InPlace(IxDyn),
    /// Only if `T` is a float.
    Scalar(f32),
    /// Of another type than `T`.
    Mixed(Data<'a>),
    None,
}

impl<'a, T: Element> Source<'a, T> {
    pub(crate) fn erase(self) -> Option<Data<'a>> {
        match self {
            Self::View(view) => Some(Data::View(T::erase(view))),
            Self::Placeholder(shape) => Some(Data::Placeholder(T::DTYPE, shape)),
            Self::InPlace(shape) => Some(Data::InPlace(Data::Placeholder(T::DTYPE, shape).into())),
            Self::Scalar(value) => with_element!(T::DTYPE, F: Float => {
                Some(AnyArray::from(ndarray::arr0(F::narrow(value)).into_dyn()).into())
            }),
            Self::Mixed(data) => Some(data),
            Self::None => None,
        }
    }
}

impl<'a, 'view: 'a, T, D: Dimension> Input<'a, T> for ArrayView<'view, T, D> {
    type Dim = D;

    fn into_source(self) -> Source<'a, T> {
        Source::View(self.into_dyn().reborrow())
    }
}

macro_rules! borrowed_inputs {
    ($([$($generics:tt)*] $tensor:ty: $dim:ty = $view:expr;)*) => {$(
        impl<'a, T: 'a, $($generics)*> Input<'a, T> for &'a $tensor {
            type Dim = $dim;

            fn into_source(self) -> Source<'a, T> {
                $view(self).into_source()
            }
        }
    )*};
}

borrowed_inputs! {
    [S: ndarray::Data<Elem = T>, D: Dimension] ArrayBase<S, D, T>: D = ArrayRef::view;
    [D: Dimension] ArrayRef<T, D>: D = ArrayRef::view;
    [] [T]: Ix1 = ndarray::aview1;
    [] Vec<T>: Ix1 = ndarray::aview1;
    [const N: usize] [T; N]: Ix1 = ndarray::aview1;
    [S: ndarray::Data<Elem = T>, D: Dimension] Option<ArrayBase<S, D, T>>: D = Option::as_ref;
    [] Option<Vec<T>>: Ix1 = Option::as_ref;
}

impl<'a, T, I: Input<'a, T>> Input<'a, T> for Option<I> {
    type Dim = I::Dim;

    fn into_source(self) -> Source<'a, T> {
        self.map_or(Source::None, I::into_source)
    }
}

/// A number is a tensor of no axes. The four arithmetic ops use it unrounded, whatever `T` is.
impl<'a, T: Float> Input<'a, T> for f32 {
    type Dim = Ix0;

    fn into_source(self) -> Source<'a, T> {
        Source::Scalar(self)
    }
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
        let (shape, element) = (shape.into_dimension(), PhantomData);
        check::size(&TensorInfo::input("placeholder", T::DTYPE, shape.slice()))?;
        Ok(Self { shape, element })
    }
}

impl<'a, T: Element, D: Dimension> Input<'a, T> for &Placeholder<T, D> {
    type Dim = D;

    fn into_source(self) -> Source<'a, T> {
        Source::Placeholder(self.shape.clone().into_dyn())
    }
}

/// Stands for what the output of `run_into` holds before the op writes it. Only the shape and the
/// type of `tensor` are kept, so it is free to be that output.
///
/// Element-wise ops, softmax and the norms take it for an input of the result's shape, and matmul
/// and convolution for their residual.
///
/// ```
/// use tilepipe::{Cpu, in_place, ndarray::array};
///
/// let mut x = array![1.0f32, 2.0];
/// tilepipe::add(in_place(&x), &[10.0, 20.0]).run_into(&Cpu::new(), &mut x)?;
/// assert_eq!(x, array![11.0, 22.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn in_place<'a, T: Element, D>(tensor: impl Input<'a, T, Dim = D>) -> InPlaceInput<T, D> {
    InPlaceInput {
        shape: tensor.into_source().erase().map(|data| IxDyn(data.shape())),
        kind: PhantomData,
    }
}

/// The input made by [`in_place`].
#[derive(Clone, Debug)]
pub struct InPlaceInput<T, D> {
    shape: Option<IxDyn>,
    kind: PhantomData<(T, D)>,
}

impl<'a, T, D: Dimension> Input<'a, T> for InPlaceInput<T, D> {
    type Dim = D;

    fn into_source(self) -> Source<'a, T> {
        self.shape.map_or(Source::None, Source::InPlace)
    }
}

/// Lets a float tensor stand where the op's own float type is expected. No copy is made.
///
/// The norms take it for their weight, bias and residual, and RoPE for its tables. An input that
/// must have the op's type refuses it with an error.
///
/// ```
/// use tilepipe::{bf16, mixed, ndarray::array};
///
/// let (x, weight) = (array![[2.0f32, -2.0]], [bf16::from_f32(3.0); 2]);
/// assert_eq!(tilepipe::rms_norm(&x, mixed(&weight)).eps(0.0).run()?, array![[3.0, -3.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn mixed<'a, T: Float, D>(tensor: impl Input<'a, T, Dim = D>) -> MixedInput<'a, D> {
    MixedInput(tensor.into_source().erase(), PhantomData)
}

/// The input made by [`mixed`].
#[derive(Clone, Debug)]
pub struct MixedInput<'a, D>(Option<Data<'a>>, PhantomData<D>);

impl<'a, T: Float, D: Dimension> Input<'a, T> for MixedInput<'a, D> {
    type Dim = D;

    fn into_source(self) -> Source<'a, T> {
        self.0.map_or(Source::None, Source::Mixed)
    }
}

/// The element type of indices and lengths: `i32`, `u32`, `i64` or `usize`.
#[diagnostic::on_unimplemented(message = "indices are i32, u32, i64 or usize, and not `{Self}`")]
pub trait Index: 'static + Copy + TryInto<i64> {
    /// Kernels read `i32` and `i64`, so the others are copied.
    #[doc(hidden)]
    fn erase(source: Source<'_, Self>) -> Option<Data<'_>> {
        let view = match source {
            Source::View(view) => view,
            Source::Placeholder(shape) => return Some(Data::Placeholder(DType::I32, shape)),
            Source::InPlace(shape) => return Source::<i32>::InPlace(shape).erase(),
            Source::Mixed(data) => return Some(data),
            Source::Scalar(_) | Source::None => return None,
        };
        let (shape, view) = (view.raw_dim(), without_repeats(view));
        let copy = view
            .mapv(|value| value.try_into().unwrap_or(i64::MAX))
            .into();
        Some(Data::Owned(Arc::new(copy), shape))
    }
}

impl Index for i32 {
    fn erase(source: Source<'_, Self>) -> Option<Data<'_>> {
        source.erase()
    }
}

impl Index for i64 {
    fn erase(source: Source<'_, Self>) -> Option<Data<'_>> {
        source.erase()
    }
}

impl Index for u32 {}
impl Index for usize {}

/// The dimension types in which a list of lengths may hold `I`: any for `i32`, and [`Ix1`](type@Ix1)
/// for every [`Index`]. So the compiler still infers the type of an `ArrayD` read from a file.
#[diagnostic::on_unimplemented(
    message = "lengths of `{I}` must be a slice or an array of one axis",
    note = "lengths are i32, u32, i64 or usize; for an `ArrayD`, use `into_dimensionality::<Ix1>()`"
)]
pub trait ListOf<I>: Dimension {}

impl<D: Dimension> ListOf<i32> for D {}
impl ListOf<u32> for Ix1 {}
impl ListOf<i64> for Ix1 {}
impl ListOf<usize> for Ix1 {}

/// Cuts each broadcast axis to one element: it repeats itself, and may be far too long to walk.
pub(super) fn without_repeats<T>(mut view: ArrayViewD<'_, T>) -> ArrayViewD<'_, T> {
    view.slice_each_axis_inplace(|axis| match axis.stride {
        0 => (..axis.len.min(1)).into(),
        _ => (..).into(),
    });
    view
}
