//! Names for a statement's temporaries, from what they hold.

use super::allocate::{Allocation, Place};
use super::task::Task;
use super::virtual_code::{Content, Domain, Home, Step, VirtualCode};
use crate::{Opcode, Program};

/// By register. A result that replaces its source in the same format keeps that one's name.
pub(super) fn of_registers(
    program: &Program,
    task: &Task<'_>,
    code: &VirtualCode,
    allocation: &Allocation,
) -> Vec<String> {
    let stem = |plane: super::Plane| program.stem_of(plane.local.tile);
    let target = task.destination.or(task.results).map_or("value", stem);
    let results = task.results.map_or(target, stem);
    let name = |home| match home {
        Home::Input { plane, .. } | Home::Output(plane) => stem(plane).to_owned(),
        // Every other register is named by its step.
        Home::Anywhere | Home::Private => format!("{results}_of_piece"),
    };
    let mut names: Vec<_> = code.registers().map(|info| name(info.home)).collect();
    let temporary = |register: usize| match &allocation.places[register] {
        Some(Place::Temporary(bytes)) => Some(bytes),
        _ => None,
    };
    for step in &code.steps {
        let (own, info) = (temporary(step.result.0), code[step.result]);
        let replaced = step.sources().find(|&source| {
            own.is_some() && own == temporary(source.0) && code[source].format == info.format
        });
        let source = step.sources().next().map_or("", |first| &names[first.0]);
        names[step.result.0] = match (replaced, step.opcode) {
            (Some(replaced), _) => names[replaced.0].clone(),
            _ if info.content == Content::Bits => format!("{target}_mask"),
            (_, Opcode::CreateVecIndex) if info.domain == Domain::Rows => "row_index".into(),
            (_, Opcode::CreateVecIndex) => "col_index".into(),
            (_, Opcode::WholeReduce(_)) => format!("{results}_partials"),
            (_, Opcode::Cast(_)) => format!("{}_{}", without_format(source), info.format),
            (_, Opcode::Brcb) => format!("{source}_blocks"),
            (_, Opcode::Copy) => format!("{source}_copy"),
            (_, Opcode::Gather) => format!("{source}_gathered"),
            _ => format!("{target}_{}", noun(code, step)),
        };
    }
    names
}

fn without_format(name: &str) -> &str {
    let mut formats = ["_f32", "_f16", "_i32", "_i16"].into_iter();
    (formats.find_map(|format| name.strip_suffix(format))).unwrap_or(name)
}

fn noun(code: &VirtualCode, step: &Step) -> String {
    let gathers_by_it = |user: &Step| {
        user.opcode == Opcode::Gather && user.sources().any(|source| source == step.result)
    };
    let noun = match step.opcode {
        _ if code.steps.iter().any(gathers_by_it) => "offsets",
        Opcode::Add | Opcode::Adds => "sum",
        Opcode::Sub => "difference",
        Opcode::Mul | Opcode::Muls => "product",
        Opcode::Div => "quotient",
        Opcode::Max | Opcode::Maxs => "max",
        Opcode::Min | Opcode::Mins => "min",
        Opcode::And | Opcode::Or | Opcode::ShiftLeft | Opcode::ShiftRight => "bits",
        Opcode::Duplicate => "constant",
        Opcode::Select => "choice",
        Opcode::Custom(instruction) => instruction.name(),
        other => return format!("{other:?}"),
    };
    noun.into()
}
