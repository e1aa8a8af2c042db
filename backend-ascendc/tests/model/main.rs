//! The host model, tried with hand-written Ascend C, and the toolchain that builds against it.

mod cases;
mod options;
mod toolchain;
