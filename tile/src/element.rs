//! The types a tensor or a tile can hold.

use std::fmt;

use half::{bf16, f16};
use ndarray::{ArrayViewD, ArrayViewMutD};

use crate::array::{AnyView, AnyViewMut};
use crate::expr::Value;
use crate::sealed::Sealed;

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DType {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// A signed 32-bit integer.
    I32,
    /// One byte, 0 or 1.
    Bool,
}

impl DType {
    /// Bytes per element.
    #[inline(always)]
    pub const fn size(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::Bool => 1,
        }
    }

    /// The Rust name of the type.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::I32 => "i32",
            Self::Bool => "bool",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A type that tensors and tiles can hold: `f32`, `f16`, `bf16`, `i32` or `bool`.
#[diagnostic::on_unimplemented(
    message = "tiles cannot hold `{Self}`",
    note = "the element types are f32, f16, bf16, i32 and bool"
)]
pub trait Element:
    Sealed + bytemuck::NoUninit + bytemuck::Zeroable + Default + PartialEq + fmt::Debug + Send + Sync
{
    /// This type as a value.
    const DTYPE: DType;
    /// What expressions compute with: 16-bit floats widen to `f32`.
    type Value: Value;

    /// The exact value; `true` is 1.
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

macro_rules! element {
    ($($element:ty: $variant:ident, $value:ty;)*) => {$(
        impl Sealed for $element {}

        impl Element for $element {
            const DTYPE: DType = DType::$variant;
            type Value = $value;

            fn as_f64(self) -> f64 {
                self.into()
            }

            fn erase(view: ArrayViewD<'_, Self>) -> AnyView<'_> {
                AnyView::$variant(view)
            }

            fn erase_mut(view: ArrayViewMutD<'_, Self>) -> AnyViewMut<'_> {
                AnyViewMut::$variant(view)
            }
        }
    )*};
}

element! {
    f32: F32, f32;
    f16: F16, f32;
    bf16: Bf16, f32;
    i32: I32, i32;
    bool: Bool, bool;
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
