//! Runs tilepipe kernels on the CPU: the fast device and the Ascend emulator.
//!
//! Both are one backend, with the same arithmetic. [`Cpu`] leaves out the hardware's copies, and
//! `Emulator` (feature `emulator`) keeps them along with a chip's rules. All of tilepipe's `unsafe`
//! code is in this crate.

mod assign;
mod caches;
mod core;
mod device;
#[cfg(feature = "emulator")]
mod emulator;
mod launch;
#[doc(hidden)]
pub mod limits;
mod lines;
mod matrix;
mod multiply;
mod pages;
mod pool;
mod rectangle;
mod simd;
mod statement;
mod tune;
mod windows;

#[doc(hidden)]
pub use assign::assign;
pub use device::Cpu;
#[cfg(feature = "emulator")]
pub use emulator::Emulator;
#[doc(hidden)]
pub use pages::prefer_huge_pages;
pub use simd::{Isa, IsaError};
#[cfg(feature = "emulator")]
pub use tilepipe_clock as profile;
pub use tune::{Tuner, Tuning};
