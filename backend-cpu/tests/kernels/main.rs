//! Small kernels on every device: what the language computes, and the faults it reports.

mod accesses;
mod atomics;
#[path = "../../../tile/tests/common/kernel.rs"]
mod common;
mod expressions;
mod faithful;
mod instructions;
mod kernel_types;
mod queue_forms;
mod queue_rules;
mod races;
mod short_rows;
mod support;
