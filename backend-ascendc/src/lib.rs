//! Prints tilepipe kernels as Ascend C, builds them and runs them.

pub mod toolchain;

#[allow(dead_code, reason = "the printer lands next")]
mod cube;
