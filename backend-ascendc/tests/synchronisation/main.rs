//! The cube's layouts, the memory plan and synchronisation, with the host model as the judge.

#[path = "../../../tile/tests/common/kernel.rs"]
mod common;
mod credits;
mod cross_core;
mod cube;
mod flags;
mod integer_cube;
mod memory;
mod random;
mod support;
