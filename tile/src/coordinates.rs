//! Lists of run-time integers, as kernels write them.

use crate::{Backend, Int};

/// Coordinates or lengths, one for each axis: an array or slice of [`Int`]s, or a tuple such as
/// `(n, 0)`, which can mix them with constants.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of run-time integers",
    note = "write an array of `Int`s, or a tuple such as `(n, 0)` to mix them with constants"
)]
pub trait Coordinates<B: Backend> {
    /// Calls `body` with the integers.
    fn with<R>(&self, body: impl FnOnce(&[Int<B>]) -> R) -> R;
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<B: Backend, $($generics)*> Coordinates<B> for $list {
            #[inline]
            fn with<R>(&self, body: impl FnOnce(&[Int<B>]) -> R) -> R {
                body(self)
            }
        }
    )*};
}

lists! {
    [const N: usize] [Int<B>; N];
    [] [Int<B>];
    [] Vec<Int<B>>;
}

impl<B: Backend, C: Coordinates<B> + ?Sized> Coordinates<B> for &C {
    #[inline]
    fn with<R>(&self, body: impl FnOnce(&[Int<B>]) -> R) -> R {
        C::with(self, body)
    }
}

macro_rules! tuples {
    ($(($($item:ident $position:tt)*))*) => {$(
        impl<B: Backend, $($item: Into<Int<B>> + Copy),*> Coordinates<B> for ($($item,)*) {
            #[inline]
            fn with<R>(&self, body: impl FnOnce(&[Int<B>]) -> R) -> R {
                body(&[$(self.$position.into()),*])
            }
        }
    )*};
}

tuples!((V 0) (V 0 W 1) (V 0 W 1 X 2) (V 0 W 1 X 2 Y 3) (V 0 W 1 X 2 Y 3 Z 4));
