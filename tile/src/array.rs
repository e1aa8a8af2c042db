//! ndarray views whose element type is known only at run time.

use ndarray::{ArrayBase, IxDyn, ViewRepr};

use crate::{DType, Element, element_types};

/// Evaluates `$body` with `$view` bound to the typed view inside an [`AnyView`] or [`AnyViewMut`].
///
/// ```
/// use tilepipe_tile::{AnyView, Element, ndarray::arr1, with_view};
///
/// let array = arr1(&[1, 2, 3]).into_dyn();
/// let any = AnyView::I32(array.view());
/// assert_eq!(with_view!(AnyView, any, view => view[1].as_f64()), 2.0);
/// ```
#[macro_export]
macro_rules! with_view {
    (@each $kind:ident, $any:expr, $view:ident => $body:expr;
        $([$($variant:ident $name:ident: $type:ty as $value:ty, $doc:literal;)*])*) => {
        match $any {
            $($($kind::$variant($view) => $body,)*)*
        }
    };
    ($kind:ident, $any:expr, $view:ident => $body:expr) => {
        $crate::element_types!($crate::with_view, $kind, $any, $view => $body)
    };
}

type Shared<'a, T> = &'a T;
type Exclusive<'a, T> = &'a mut T;

// The views are spelt out because ndarray's aliases for them are invariant in their lifetime.
macro_rules! any_view {
    (@each $(#[$attribute:meta])* $name:ident of $reference:ident;
        $([$($variant:ident $element:ident: $type:ty as $value:ty, $doc:literal;)*])*) => {
        $(#[$attribute])*
        pub enum $name<'a> {
            $($(#[doc = $doc] $variant(ArrayBase<ViewRepr<$reference<'a, $type>>, IxDyn, $type>),)*)*
        }

        impl $name<'_> {
            /// The element type.
            pub fn dtype(&self) -> DType {
                with_view!(Self, self, view => dtype_of(view.first()))
            }

            /// The length of each axis.
            pub fn shape(&self) -> &[usize] {
                with_view!(Self, self, view => view.shape())
            }

            /// The stride of each axis, in elements.
            pub fn strides(&self) -> &[isize] {
                with_view!(Self, self, view => view.strides())
            }

            /// A shorter-lived, read-only view of the same elements.
            pub fn view(&self) -> AnyView<'_> {
                with_view!(Self, self, view => Element::erase(view.view()))
            }
        }
    };
}

element_types! {
    any_view,
    /// A read-only view of any element type.
    #[derive(Clone, Debug)]
    AnyView of Shared
}

element_types! {
    any_view,
    /// A mutable view of any element type.
    #[derive(Debug)]
    AnyViewMut of Exclusive
}

impl AnyView<'_> {
    /// The address of the element whose indices are all zero.
    pub fn as_ptr(&self) -> *const u8 {
        with_view!(Self, self, view => view.as_ptr().cast())
    }
}

impl AnyViewMut<'_> {
    /// The address of the element whose indices are all zero.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        with_view!(Self, self, view => view.as_mut_ptr().cast())
    }

    /// A shorter-lived, mutable view of the same elements.
    pub fn view_mut(&mut self) -> AnyViewMut<'_> {
        with_view!(Self, self, view => Element::erase_mut(view.view_mut()))
    }
}

fn dtype_of<T: Element>(_: Option<&T>) -> DType {
    T::DTYPE
}
