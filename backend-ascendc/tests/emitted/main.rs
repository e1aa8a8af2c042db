//! Emitted Ascend C: its text, its projects, and what it computes under the host model.

#[path = "../../../tile/tests/common/kernel.rs"]
mod common;
mod devices;
mod extremes;
mod features;
mod integers;
mod kernel_types;
mod launchers;
mod line_kernels;
mod lines;
mod names;
mod pitfalls;
mod plans;
mod projects;
mod refusals;
mod scalars;
mod snapshots;
mod stacks;
mod support;
mod verdicts;
mod windows;
