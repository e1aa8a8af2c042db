//! Small kernels on both CPU devices: what the language computes, and the faults it reports.

mod accesses;
mod expressions;
mod faithful;
mod queue_rules;
mod races;
mod support;
