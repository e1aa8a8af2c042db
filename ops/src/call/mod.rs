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
pub(crate) use tilepipe_tile::{with_element, with_view};
