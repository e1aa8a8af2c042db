//! ndarray views whose element type is known only at run time.

use half::{bf16, f16};
use ndarray::{ArrayViewD, ArrayViewMutD};

use crate::{DType, Element};

/// Runs `$body` with `$view` bound to the typed view inside an [`AnyView`] or [`AnyViewMut`].
macro_rules! with_typed {
    ($kind:ident, $any:expr, $view:ident => $body:expr) => {
        match $any {
            $kind::F32($view) => $body,
            $kind::F16($view) => $body,
            $kind::Bf16($view) => $body,
            $kind::I32($view) => $body,
            $kind::Bool($view) => $body,
        }
    };
}
pub(crate) use with_typed;

macro_rules! any_view {
    ($(#[$doc:meta])* $name:ident of $view:ident) => {
        $(#[$doc])*
        pub enum $name<'a> {
            /// A view of `f32`.
            F32($view<'a, f32>),
            /// A view of `f16`.
            F16($view<'a, f16>),
            /// A view of `bf16`.
            Bf16($view<'a, bf16>),
            /// A view of `i32`.
            I32($view<'a, i32>),
            /// A view of `bool`.
            Bool($view<'a, bool>),
        }

        impl $name<'_> {
            /// The element type.
            pub fn dtype(&self) -> DType {
                with_typed!(Self, self, view => dtype_of(view.first()))
            }

            /// The length of each axis.
            pub fn shape(&self) -> &[usize] {
                with_typed!(Self, self, view => view.shape())
            }

            /// The stride of each axis, in elements.
            pub fn strides(&self) -> &[isize] {
                with_typed!(Self, self, view => view.strides())
            }

            /// A shorter-lived, read-only view of the same elements.
            pub fn view(&self) -> AnyView<'_> {
                with_typed!(Self, self, view => Element::erase(view.view()))
            }
        }
    };
}

any_view! {
    /// A read-only view of any element type.
    #[derive(Clone, Debug)]
    AnyView of ArrayViewD
}

any_view! {
    /// A mutable view of any element type.
    #[derive(Debug)]
    AnyViewMut of ArrayViewMutD
}

impl AnyView<'_> {
    /// The address of the element whose indices are all zero.
    pub fn as_ptr(&self) -> *const u8 {
        with_typed!(Self, self, view => view.as_ptr().cast())
    }
}

impl AnyViewMut<'_> {
    /// The address of the element whose indices are all zero.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        with_typed!(Self, self, view => view.as_mut_ptr().cast())
    }

    /// A shorter-lived, mutable view of the same elements.
    pub fn view_mut(&mut self) -> AnyViewMut<'_> {
        with_typed!(Self, self, view => Element::erase_mut(view.view_mut()))
    }
}

fn dtype_of<T: Element>(_: Option<&T>) -> DType {
    T::DTYPE
}
