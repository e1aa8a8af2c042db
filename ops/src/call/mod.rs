//! What every op shares: taking arrays, checking them, and launching a kernel.
//!
//! An op is a builder struct that implements [`Definition`] and invokes [`runnable!`]. It checks
//! shapes, arranges views and names a kernel; it never computes.

mod arrange;
mod array;
mod builtin;
pub(crate) mod check;
mod input;
mod kernel_call;
mod op;
mod operand;
mod output;
mod tensors;

pub(crate) use array::{AnyArray, NamedOutputs, aligned_zeros, exact_values, unravel};
pub(crate) use builtin::{Builtin, for_float};
pub use input::{Input, Placeholder};
pub use kernel_call::KernelCall;
pub use op::Op;
pub(crate) use op::{Definition, bind_without_outputs, describe, run_into, run_on, runnable};
pub(crate) use operand::Operand;
pub use output::{Destination, Outputs};
pub(crate) use tensors::Tensors;

/// Runs `$body` with `$view` bound to the typed view inside an `AnyView` or `AnyViewMut`.
macro_rules! with_view {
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
pub(crate) use with_view;

/// Runs `$body` with `$T` standing for the element type of a `DType`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::call::with_element!($dtype, $T => $body;
            F32 f32, F16 half::f16, Bf16 half::bf16, I32 i32, Bool bool)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:ident $element:ty),*) => {
        match $dtype {
            $(tilepipe_tile::DType::$variant => {
                type $T = $element;
                $body
            })*
            #[allow(unreachable_patterns, reason = "a caller may list every type")]
            other => unreachable!("the element type {other} was ruled out"),
        }
    };
}
pub(crate) use with_element;
