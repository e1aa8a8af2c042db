//! Prints a lowered program as Ascend C.

mod body;
mod class;
mod expression;
mod helpers;
mod hints;
mod host;
mod instructions;
mod kernel;
mod lines;
mod names;
mod placement;
mod signals;
mod stages;
mod statements;
mod tiles;
mod unit;

use tilepipe_lowering::Program;

/// The files of a project that depend on its kernel.
pub(crate) struct Printed {
    pub(crate) kernel: String,
    pub(crate) host: String,
    pub(crate) header: String,
    /// The names of the `__global__` function and of the host function.
    pub(crate) entry: String,
    pub(crate) launcher: String,
}

pub(crate) fn print(program: &Program) -> Printed {
    let mut unit = unit::Unit::new(program);
    Printed {
        kernel: kernel::print(&mut unit),
        host: host::source(&mut unit),
        header: host::header(&unit),
        entry: unit.entry(),
        launcher: host::launcher(&unit),
    }
}
