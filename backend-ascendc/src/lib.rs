//! Prints tilepipe kernels as Ascend C, builds them and runs them.

pub mod toolchain;
