//! Fused tensor ops on ndarray, from tile kernels that run on the CPU and are emitted as Ascend C.
#![forbid(unsafe_code)]
#![allow(
    dead_code,
    unused_imports,
    reason = "until the devices and the command use them"
)]

mod call;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;
pub mod compare;
#[cfg(feature = "ascendc")]
mod emit;
mod ops;

pub use call::{Destination, Input, KernelCall, Op, Outputs, Placeholder};
pub use compare::{Tolerance, compare, compare_within};
#[cfg(feature = "ascendc")]
pub use emit::{emit, emit_for};
pub use ops::*;
#[cfg(feature = "ascendc")]
pub use tilepipe_ascendc::{self as ascendc, AscendC, Project};
pub use tilepipe_cpu::Cpu;
#[cfg(feature = "emulator")]
pub use tilepipe_cpu::Emulator;
pub use tilepipe_kernels as kernels;
pub use tilepipe_kernels::{Activation, Causal};
pub use tilepipe_tile as tile;
pub use tilepipe_tile::expr::Reduction;
pub use tilepipe_tile::{
    Chip, DType, Device, Element, Error, Float, Result, Shapes, bf16, error, f16, prelude,
};
pub use {half, ndarray};
