//! The tilepipe kernel language, and its lowering to Ascend instructions.
#![forbid(unsafe_code)]

mod array;
mod element;
pub mod expr;

pub use array::{AnyView, AnyViewMut};
pub use element::{DType, Element, Float};
pub use half::{bf16, f16};
pub use ndarray;

mod sealed {
    pub trait Sealed {}
}
