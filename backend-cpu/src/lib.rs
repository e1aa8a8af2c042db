//! Runs tilepipe kernels on the CPU: the fast device and the Ascend emulator.

#[doc(hidden)]
pub mod limits;
#[allow(dead_code)]
mod matrix;
#[allow(dead_code)]
mod multiply;
#[allow(dead_code)]
mod simd;

pub use simd::{Isa, IsaError};
