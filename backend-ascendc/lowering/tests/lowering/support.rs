//! Lowering a kernel in a few lines, and reading the result.

use tilepipe_lowering::{Action, BufferKind, Instruction, Program, Statement, walk};
use tilepipe_tile::prelude::*;

/// Lowers the body of a kernel's `run`. It has an input and an output, both matrices of `$type`.
macro_rules! lowered {
    ($type:ty, |$pipe:ident, $x:pat_param, $out:pat_param| $body:expr) => {{
        let kernel =
            crate::common::small_kernel!("test", None, output $type, |$pipe, $x, $out| $body);
        let shapes = crate::support::shapes(<$type as Element>::DTYPE, [4, 64]);
        tilepipe_lowering::lower(&kernel, &Chip::atlas_a2(), &shapes)
    }};
}
pub(crate) use lowered;

/// Lowers statements on scratch tiles of these types and shapes.
macro_rules! on_tiles {
    ($($tile:ident: $type:ty = $shape:expr),*; |$core:ident| $body:expr) => {
        crate::support::lowered!(f32, |pipe, _, _| {
            $(let $tile = &pipe.scratch::<$type>(stringify!($tile), $shape);)*
            pipe.vector_phase(1, |$core| {
                $body;
            })
        })
    };
}
pub(crate) use on_tiles;

pub fn shapes(dtype: DType, shape: [usize; 2]) -> Shapes {
    (Shapes::new().input("x", dtype, &shape)).output("out", dtype, &shape)
}

/// Every statement of the vector side, nested ones included.
pub fn statements(program: &Program) -> Vec<&Statement> {
    let mut statements = Vec::new();
    for phase in &program.phases {
        walk(&phase.vector, &mut |statement| statements.push(statement));
    }
    statements
}

pub fn instructions(program: &Program) -> Vec<&Instruction> {
    let found = statements(program)
        .into_iter()
        .filter_map(|statement| match statement {
            Statement::Work(instruction) => Some(instruction),
            _ => None,
        });
    found.collect()
}

/// The names of the instructions, with a star on each that is swept.
pub fn listing(program: &Program) -> String {
    let name = |instruction: &Instruction| {
        let name = match &instruction.action {
            Action::Vector(call) => call.name(),
            Action::Load(_) => "Load".into(),
            Action::Store(..) => "Store".into(),
            other => format!("{other:?}"),
        };
        name + if instruction.sweep.is_some() { "*" } else { "" }
    };
    let names: Vec<_> = instructions(program).into_iter().map(name).collect();
    names.join(" ")
}

/// The messages of the checks that the running kernel makes.
pub fn checks(program: &Program) -> Vec<&str> {
    let found = statements(program)
        .into_iter()
        .filter_map(|statement| match statement {
            Statement::Check(check) => Some(&*check.message),
            _ => None,
        });
    found.collect()
}

pub fn temporary_bytes(program: &Program) -> usize {
    let mut buffers = program.buffers.iter();
    let temporaries = buffers.find(|buffer| buffer.kind == BufferKind::Temporaries);
    temporaries.map_or(0, |buffer| buffer.bytes)
}

/// The message of a refusal, which must name a line of the calling file.
#[track_caller]
pub fn refusal(outcome: Result<Program>) -> String {
    let error = outcome.map(drop).unwrap_err();
    let file = std::panic::Location::caller().file();
    assert_eq!(error.site().map(|site| site.file()), Some(file), "{error}");
    error.to_string()
}
