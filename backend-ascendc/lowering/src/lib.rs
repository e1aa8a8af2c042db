//! From a kernel to the instructions of an Ascend chip.
//!
//! This crate serves tilepipe's own backends, which print the [`Program`] or time it. It is **not
//! a stable interface**: any release may change it.
//!
//! [`lower`] takes four separate steps:
//!
//! 1. **Record.** Run the kernel once on symbols, to get its loops, branches, queue operations,
//!    copies, products and expressions.
//! 2. **Translate.** Split each phase by side, and turn those into hardware instructions.
//! 3. **Plan memory.** Give every buffer its address, or refuse the kernel.
//! 4. **Synchronise.** Add the barriers and flags that the queues leave open.
#![forbid(unsafe_code)]

mod builder;
pub mod cube;
mod memory;
mod program;
mod record;
mod recorded;
mod scalars;
mod synchronise;
mod terms;
mod translate;
mod vector;

pub use program::*;
use scalars::IntoValue;
pub use scalars::{CoreQuery, Evaluator, Interval, Level, Node, Scalars, Value, Variable};
pub use synchronise::Event;

use tilepipe_tile::backend::KernelOn;
use tilepipe_tile::{Chip, Kernel, Result, Shapes};

/// Lowers `kernel` for `chip`.
///
/// `shapes` give the element types and ranks, and guide the kernel's plan. The program serves all
/// shapes that meet its [`requirements`](Program::requirements).
pub fn lower<K: Kernel>(kernel: &K, chip: &Chip, shapes: &Shapes) -> Result<Program> {
    lower_any(kernel, chip, shapes).map_err(|error| error.in_kernel(kernel.name()))
}

/// The part of [`lower`] that is the same code for every kernel.
fn lower_any(
    kernel: &dyn KernelOn<record::Recorder>,
    chip: &Chip,
    shapes: &Shapes,
) -> Result<Program> {
    let recording = record::record(kernel, chip, shapes)?;
    let planned = |hoisted_part| {
        let mut program = translate::translate(recording.clone(), hoisted_part)?;
        memory::plan(&mut program).map(|()| program)
    };
    // Hoisting must not be why a kernel does not fit.
    let mut program = planned(2)
        .or_else(|_| planned(16))
        .or_else(|_| planned(usize::MAX))?;
    synchronise::synchronise(&mut program)?;
    Ok(program)
}
