//! The kernel class: `Init`, a function for each side of each phase, and the members.

use tilepipe_lowering::{Buffer, BufferKind};
use tilepipe_tile::Memory;
use tilepipe_tile::position::Place;

use super::body::{Body, Side};
use super::lines::Lines;
use super::names::{rust_line, snake_case};
use super::tiles::{positions, type_name};
use super::unit::Unit;

/// One side of one phase, as a member function.
pub(super) struct Part {
    side: Side,
    name: String,
    summary: String,
    body: String,
}

fn is_mixed(unit: &Unit<'_>) -> bool {
    unit.program.kernel_type.has_cube() && unit.program.kernel_type.has_vector()
}

pub(super) fn parts(unit: &mut Unit<'_>) -> Vec<Part> {
    let (phases, mut parts) = (&unit.program.phases, Vec::new());
    for side in [Side::Cube, Side::Vector] {
        for (phase, number) in phases.iter().zip(1..) {
            let statements = if side == Side::Cube {
                &phase.cube
            } else {
                &phase.vector
            };
            if statements.is_empty() {
                continue;
            }
            let core = if is_mixed(unit) {
                format!("{side:?}")
            } else {
                String::new()
            };
            let stage = if phases.len() > 1 {
                format!("Phase{number}")
            } else {
                String::new()
            };
            parts.push(Part {
                side,
                name: format!("Process{core}{stage}"),
                summary: format!(
                    "What each {} core does in the phase at {}.",
                    format!("{side:?}").to_lowercase(),
                    rust_line(phase.site)
                ),
                body: Body::write(unit, side, 2, |body| body.phase(statements)),
            });
        }
    }
    parts
}

pub(super) fn class(unit: &Unit<'_>, parts: &[Part], lines: &mut Lines) {
    let (public, private): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.name == "Process");
    let member_function = |lines: &mut Lines, part: &Part| {
        if parts.len() > 1 {
            lines.comment(&part.summary);
        }
        lines.function(
            &format!("__aicore__ inline void {}()", part.name),
            |lines| lines.verbatim(&part.body),
        );
    };
    lines.line(&format!("class Kernel{} {{", unit.camel_name));
    lines.nest("public:", "private:", |lines| {
        init(unit, lines);
        lines.gap();
        match public.first() {
            Some(part) => member_function(lines, part),
            None => lines.function("__aicore__ inline void Process()", |lines| {
                let calls = parts
                    .iter()
                    .map(|part| (part.side, format!("{}();", part.name), String::new()));
                by_side(unit, lines, calls.collect());
            }),
        }
        lines.gap();
    });
    lines.indent();
    for part in private {
        member_function(lines, part);
        lines.gap();
    }
    members(unit, lines);
    lines.outdent();
    lines.line("};");
}

/// Writes each side's lines and their comments, under a test for that side if the kernel has both.
fn by_side(unit: &Unit<'_>, lines: &mut Lines, code: Vec<(Side, String, String)>) {
    for (side, test) in [
        (Side::Cube, "if ASCEND_IS_AIC {"),
        (Side::Vector, "if ASCEND_IS_AIV {"),
    ] {
        let own: Vec<_> = code
            .iter()
            .filter(|(runs_on, ..)| *runs_on == side)
            .collect();
        let write = |lines: &mut Lines| {
            own.iter()
                .for_each(|(_, code, comment)| lines.commented(code, comment))
        };
        if is_mixed(unit) && !own.is_empty() {
            lines.nest(test, "}", write);
        } else {
            write(lines);
        }
    }
}

pub(super) fn addresses(unit: &Unit<'_>) -> String {
    unit.tensors
        .iter()
        .map(|name| format!("GM_ADDR {name}, "))
        .collect()
}

fn init(unit: &Unit<'_>, lines: &mut Lines) {
    let (addresses, tiling) = (addresses(unit), unit.tiling_type());
    let signature =
        format!("__aicore__ inline void Init({addresses}const {tiling}& tiling_data, TPipe& pipe)");
    lines.function(&signature, |lines| {
        lines.line("tiling = tiling_data;");
        for ((tensor, address), handles) in unit
            .program
            .tensors
            .iter()
            .zip(&unit.tensors)
            .zip(&unit.handles)
        {
            let element = type_name(tensor.dtype.into());
            for handle in handles.iter().filter(|handle| handle.is_streamed.is_some()) {
                let name = &handle.name;
                lines.line(&format!(
                    "{name}.SetGlobalBuffer(reinterpret_cast<__gm__ {element}*>({address}));"
                ));
                if handle.is_streamed == Some(true) {
                    lines.line(&format!(
                        "{name}.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);"
                    ));
                }
            }
        }
        let buffers = unit.program.buffers.iter().zip(&unit.buffers);
        let mut buffers: Vec<_> = buffers
            .filter(|(buffer, _)| buffer.address.is_some())
            .collect();
        // Addresses follow the order of these calls.
        buffers.sort_by_key(|(buffer, _)| {
            (buffer.kind, buffer.address) != (BufferKind::Temporaries, Some(0))
        });
        by_side(
            unit,
            lines,
            (buffers.into_iter())
                .map(|(buffer, name)| allocation(buffer, name))
                .collect(),
        );
    });
}

fn allocation(buffer: &Buffer, name: &str) -> (Side, String, String) {
    let side = if buffer.place.memory() == Some(Memory::Ub) {
        Side::Vector
    } else {
        Side::Cube
    };
    let ([rows, cols], bytes) = (buffer.capacity, buffer.bytes);
    let arguments = match buffer.kind {
        BufferKind::Queue { .. } => format!("{name}, {}, {bytes}", buffer.count),
        _ => format!("{name}, {bytes}"),
    };
    let comment = match buffer.kind {
        BufferKind::Temporaries => String::new(),
        _ => format!(
            "{rows} x {cols} {}, {}",
            buffer.dtype,
            rust_line(buffer.site)
        ),
    };
    (side, format!("pipe.InitBuffer({arguments});"), comment)
}

/// Members of one type share a line.
fn members(unit: &Unit<'_>, lines: &mut Lines) {
    let mut groups: Vec<(String, Vec<String>, Vec<String>)> = Vec::new();
    let mut add = |kind: String, declarator: String, original: &str| {
        let position = groups
            .iter()
            .position(|(known, ..)| *known == kind)
            .unwrap_or_else(|| {
                groups.push((kind, Vec::new(), Vec::new()));
                groups.len() - 1
            });
        let (_, declarators, notes) = &mut groups[position];
        notes.extend(
            (snake_case(original) != original).then(|| format!("{declarator} is `{original}`")),
        );
        declarators.push(declarator);
    };
    for (tensor, handles) in unit.program.tensors.iter().zip(&unit.handles) {
        for handle in handles.iter().filter(|handle| handle.is_streamed.is_some()) {
            add(
                format!("GlobalTensor<{}>", type_name(tensor.dtype.into())),
                handle.name.clone(),
                &tensor.name,
            );
        }
    }
    for (buffer, name) in unit.program.buffers.iter().zip(&unit.buffers) {
        match buffer.kind {
            BufferKind::Channel { .. } if buffer.count > 1 => {
                add("int64_t".into(), format!("{name} = 0"), &buffer.name)
            }
            _ if buffer.address.is_some() => add(buffer_type(buffer), name.clone(), &buffer.name),
            _ => {}
        }
    }
    lines.line(&format!("{} tiling;", unit.tiling_type()));
    for (kind, declarators, notes) in groups {
        lines.commented(
            &format!("{kind} {};", declarators.join(", ")),
            &notes.join(", "),
        );
    }
}

fn buffer_type(buffer: &Buffer) -> String {
    match buffer.kind {
        BufferKind::Queue { route, depth } if buffer.place == Place::InPlace => {
            format!("TQueBind<{}, {depth}>", positions(route))
        }
        BufferKind::Queue { depth, .. } => format!("TQue<TPosition::{}, {depth}>", buffer.place),
        _ => format!("TBuf<TPosition::{}>", buffer.place),
    }
}
