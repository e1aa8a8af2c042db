//! Prints a lowered program as Ascend C.

mod body;
mod boxed;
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
    pub(crate) boxed: String,
    pub(crate) torch_schema: String,
    /// The names of the `__global__` function and of the host function.
    pub(crate) entry: String,
    pub(crate) launcher: String,
    /// The names of the PyTorch op and of its parameters.
    pub(crate) op: String,
    pub(crate) op_parameters: Vec<String>,
}

/// Whether symbols can be named after `name` just as it is.
pub(crate) fn is_plain_name(name: &str) -> bool {
    names::snake_case(name) == name && !boxed::is_python_keyword(name)
}

/// Every symbol is named after `name`, or else after the kernel.
pub(crate) fn print(program: &Program, name: Option<&str>) -> Printed {
    let mut unit = unit::Unit::new(program, name.unwrap_or(&program.name));
    Printed {
        kernel: kernel::print(&mut unit),
        host: host::source(&mut unit),
        header: host::header(&unit),
        boxed: boxed::source(&unit),
        torch_schema: boxed::torch_schema(&unit),
        entry: unit.entry(),
        launcher: host::Function::Launch.name(&unit),
        op: boxed::op_name(&unit),
        op_parameters: boxed::parameter_names(&unit),
    }
}
