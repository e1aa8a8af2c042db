//! What the lowering makes of small kernels, and what it refuses. That the instructions compute
//! the right values is tested where they run, by the random kernels and the ops.

#[path = "../../../../tile/tests/common/kernel.rs"]
mod common;
mod copies;
mod loops;
mod memory;
mod recording;
mod statements;
mod support;
