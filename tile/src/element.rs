//! The types a tensor or a tile can hold.

use std::fmt;

use half::{bf16, f16};
use ndarray::{ArrayViewD, ArrayViewMutD};

use crate::array::{AnyView, AnyViewMut};
use crate::expr::Value;
use crate::sealed::{Sealed, Unused};

/// The one list of element types, which it passes to the macro `$then` after `$arguments`.
///
/// Each entry is the [`DType`] variant, the type's name, its path, the [`Value`] that it is in an
/// expression, and its description. The floats come first, in a group of their own.
#[doc(hidden)]
#[macro_export]
macro_rules! element_types {
    ($($then:ident)::+ $(, $($arguments:tt)*)?) => {
        $($then)::+! {
            $(@each $($arguments)*;)?
            [
                F32 f32: f32 as f32, "IEEE single precision.";
                F16 f16: $crate::f16 as f32, "IEEE half precision.";
                Bf16 bf16: $crate::bf16 as f32, "The upper half of an `f32`.";
            ]
            [
                I32 i32: i32 as i32, "A signed 32-bit integer.";
                I8 i8: i8 as i32, "A signed byte.";
                U8 u8: u8 as i32, "An unsigned byte.";
                I64 i64: i64 as i32, "A signed 64-bit integer. Expressions see it saturated to `i32`.";
                Bool bool: bool as bool, "One byte, 0 or 1.";
            ]
        }
    };
}

/// Evaluates `$body` with `$T` standing for the [`Element`] type that a [`DType`] names.
///
/// With `$T: Float`, `$body` is compiled for the floats alone, and any other type panics.
///
/// ```
/// use tilepipe_tile::{DType, Float, with_element};
///
/// assert_eq!(with_element!(DType::I32, T => size_of::<T>()), 4);
/// assert_eq!(with_element!(DType::Bf16, F: Float => F::narrow(257.0).widen()), 256.0);
/// ```
#[macro_export]
macro_rules! with_element {
    (@each $dtype:expr, $T:ident => $body:expr;
        $([$($variant:ident $name:ident: $type:ty as $value:ty, $doc:literal;)*])*) => {
        match $dtype {
            $($($crate::DType::$variant => {
                type $T = $type;
                $body
            })*)*
        }
    };
    (@each $dtype:expr, $T:ident: Float => $body:expr;
        [$($variant:ident $name:ident: $type:ty as $value:ty, $doc:literal;)*] $others:tt) => {
        match $crate::DType::float_type($dtype) {
            $($crate::FloatType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
    ($dtype:expr, $T:ident $(: $bound:ident)? => $body:expr) => {
        $crate::element_types!($crate::with_element, $dtype, $T $(: $bound)? => $body)
    };
}

macro_rules! float_types {
    ([$($variant:ident $name:ident: $type:ty as $value:ty, $doc:literal;)*] $others:tt) => {
        /// A [`DType`] that is a [`Float`], for code that must handle each of those and no other.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum FloatType {
            $(#[doc = $doc] $variant,)*
        }

        impl DType {
            /// Whether this is a [`Float`].
            #[inline(always)]
            pub const fn is_float(self) -> bool {
                matches!(self, $(Self::$variant)|*)
            }

            /// Which float this is. Panics unless [`is_float`](Self::is_float) holds.
            #[inline(always)]
            pub const fn float_type(self) -> FloatType {
                match self {
                    $(Self::$variant => FloatType::$variant,)*
                    _ => panic!("the element type is not a float"),
                }
            }
        }
    };
}

macro_rules! as_f64 {
    (i64, $value:expr) => {
        $value as f64
    };
    ($exact:ident, $value:expr) => {
        $value.into()
    };
}

macro_rules! all_types {
    ($([$($variant:ident $name:ident: $type:ty as $value:ty, $doc:literal;)*])*) => {
        /// An element type, as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum DType {
            $($(#[doc = $doc] $variant,)*)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            /// Bytes per element.
            #[inline(always)]
            pub const fn size(self) -> usize {
                match self {
                    $($(Self::$variant => size_of::<$type>(),)*)*
                }
            }

            /// The Rust name of the type.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => stringify!($name),)*)*
                }
            }
        }

        $($(
            impl Sealed for $type {}

            impl Element for $type {
                const DTYPE: DType = DType::$variant;
                type Value = $value;

                fn as_f64(self) -> f64 {
                    as_f64!($name, self)
                }

                fn erase(view: ArrayViewD<'_, Self>) -> AnyView<'_> {
                    AnyView::$variant(view)
                }

                fn erase_mut(view: ArrayViewMutD<'_, Self>) -> AnyViewMut<'_> {
                    AnyViewMut::$variant(view)
                }
            }
        )*)*
    };
}

element_types!(float_types);
element_types!(all_types);

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A type that tensors and tiles can hold: `f32`, `f16`, `bf16`, `i32`, `i8`, `u8`, `i64` or
/// `bool`.
#[diagnostic::on_unimplemented(
    message = "tiles cannot hold `{Self}`",
    note = "the element types are f32, f16, bf16, i32, i8, u8, i64 and bool"
)]
pub trait Element:
    Sealed + bytemuck::NoUninit + bytemuck::Zeroable + Default + PartialEq + fmt::Debug + Send + Sync
{
    /// This type as a value.
    const DTYPE: DType;
    /// What expressions compute with: `f32` for every float, and `i32` for every integer.
    type Value: Value;

    /// The value, which is exact but for an `i64` beyond 2^53. `true` is 1.
    fn as_f64(self) -> f64;

    #[doc(hidden)]
    fn erase(view: ArrayViewD<'_, Self>) -> AnyView<'_>;
    #[doc(hidden)]
    fn erase_mut(view: ArrayViewMutD<'_, Self>) -> AnyViewMut<'_>;
}

/// A floating-point [`Element`]: `f32`, `f16` or `bf16`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of the floating-point element types f32, f16 and bf16"
)]
pub trait Float: Element<Value = f32> + num_traits::Float {
    /// Rounds to the nearest value, ties to even.
    fn narrow(value: f32) -> Self;

    /// The exact value.
    fn widen(self) -> f32;
}

/// Holds when some device's cube multiplies this type by `Right`: any two floats, or two `i8`.
///
/// [`Chip::multiplies`](crate::Chip::multiplies) tells which of these pairs one chip takes.
#[diagnostic::on_unimplemented(
    message = "the cube cannot multiply `{Self}` by `{Right}`",
    note = "it multiplies floats into f32, and i8 by i8 into i32; convert other types in a vector statement"
)]
pub trait Multiplies<Right>: Factor {}

#[diagnostic::do_not_recommend]
impl<L: Float, R: Float> Multiplies<R> for L {}

#[diagnostic::do_not_recommend]
impl Multiplies<i8> for i8 {}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl Multiplies<Unused> for i8 {}

/// An element type that the cube takes: a float or `i8`.
#[diagnostic::on_unimplemented(message = "the cube takes floats and i8, not `{Self}`")]
pub trait Factor: Element {
    /// What its products are summed in.
    type Sum: Element;
}

#[diagnostic::do_not_recommend]
impl<T: Float> Factor for T {
    type Sum = f32;
}

#[diagnostic::do_not_recommend]
impl Factor for i8 {
    type Sum = i32;
}

macro_rules! float {
    ($($element:ty: $narrow:path;)*) => {$(
        impl Float for $element {
            #[inline]
            fn narrow(value: f32) -> Self {
                $narrow(value)
            }

            #[inline]
            fn widen(self) -> f32 {
                self.into()
            }
        }
    )*};
}

float! {
    f32: std::convert::identity;
    f16: f16::from_f32;
    bf16: bf16::from_f32;
}
