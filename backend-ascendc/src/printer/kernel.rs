//! `kernel.asc`: the tiling data, the helpers, the kernel class and the entry point.

use tilepipe_tile::lowering::{Buffer, BufferKind};
use tilepipe_tile::position::Place;
use tilepipe_tile::{KernelType, Memory};

use super::body::{Body, Side};
use super::lines::Lines;
use super::names::{rust_line, snake_case};
use super::tiles::{positions, type_name};
use super::unit::Unit;

/// One side of one phase, as a member function.
struct Part {
    side: Side,
    name: String,
    summary: String,
    body: String,
}

pub(super) fn print(unit: &mut Unit<'_>) -> String {
    // The bodies come first, since they decide which fields, members and helpers there are.
    let parts = parts(unit);
    let (unit, program, mut lines) = (&*unit, unit.program, Lines::default());
    lines.comment(&format!(
        "The kernel `{}` for the {}, of type {}. Emitted by tilepipe; comments give the Rust lines.",
        program.name,
        program.chip.name(),
        program.kernel_type
    ));
    lines.verbatim("#include \"kernel_operator.h\"\n\nusing namespace AscendC;\n\n");
    for definition in &unit.customs {
        lines.verbatim(definition.trim_matches('\n'));
        lines.gap();
    }
    lines.verbatim(&format!("namespace {} {{\n\n", unit.namespace()));
    lines.nest(
        &format!("struct {} {{", unit.tiling_type()),
        "};",
        |lines| {
            unit.fields
                .values()
                .for_each(|field| lines.line(&format!("int64_t {field};")));
        },
    );
    helpers(unit, &mut lines);
    lines.gap();
    class(unit, &parts, &mut lines);
    lines.verbatim(&format!("\n}}  // namespace {}\n\n", unit.namespace()));
    entry(unit, &mut lines);
    lines.finish()
}

fn is_mixed(unit: &Unit<'_>) -> bool {
    unit.program.kernel_type.has_cube() && unit.program.kernel_type.has_vector()
}

fn parts(unit: &mut Unit<'_>) -> Vec<Part> {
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

fn helpers(unit: &Unit<'_>, lines: &mut Lines) {
    let (short, long): (Vec<&str>, Vec<&str>) =
        unit.helpers.iter().partition(|text| !text.contains('\n'));
    for text in [short.join("\n").as_str()].into_iter().chain(long) {
        lines.gap();
        lines.verbatim(text);
    }
}

fn class(unit: &Unit<'_>, parts: &[Part], lines: &mut Lines) {
    let (public, private): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.name == "Process");
    let member_function = |lines: &mut Lines, part: &Part| {
        lines.comment(&part.summary);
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

fn addresses(unit: &Unit<'_>) -> String {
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
        let buffers = buffers.filter(|(buffer, _)| buffer.address.is_some());
        by_side(
            unit,
            lines,
            buffers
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

fn members(unit: &Unit<'_>, lines: &mut Lines) {
    let original = |name: &str| {
        if snake_case(name) == name {
            String::new()
        } else {
            format!("`{name}`")
        }
    };
    lines.line(&format!("{} tiling;", unit.tiling_type()));
    for (tensor, handles) in unit.program.tensors.iter().zip(&unit.handles) {
        for handle in handles.iter().filter(|handle| handle.is_streamed.is_some()) {
            let code = format!(
                "GlobalTensor<{}> {};",
                type_name(tensor.dtype.into()),
                handle.name
            );
            lines.commented(&code, &original(&tensor.name));
        }
    }
    for (buffer, name) in unit.program.buffers.iter().zip(&unit.buffers) {
        let code = match buffer.kind {
            BufferKind::Channel { .. } if buffer.count > 1 => format!("int64_t {name} = 0;"),
            _ if buffer.address.is_none() => continue,
            BufferKind::Queue { route, depth } if buffer.place == Place::InPlace => {
                format!("TQueBind<{}, {depth}> {name};", positions(route))
            }
            BufferKind::Queue { depth, .. } => {
                format!("TQue<TPosition::{}, {depth}> {name};", buffer.place)
            }
            _ => format!("TBuf<TPosition::{}> {name};", buffer.place),
        };
        lines.commented(&code, &original(&buffer.name));
    }
}

fn entry(unit: &Unit<'_>, lines: &mut Lines) {
    let qualifier = match unit.program.kernel_type {
        KernelType::AivOnly => "__vector__".into(),
        KernelType::AicOnly => "__cube__".into(),
        mixed => {
            let vectors = if mixed.has_vector() {
                unit.program.task_ratio()
            } else {
                0
            };
            format!("__mix__({}, {vectors})", usize::from(mixed.has_cube()))
        }
    };
    // Cores that wait for all others must be scheduled together.
    let together = if unit.program.phases.len() > 1 {
        "__schedmode__(1) "
    } else {
        ""
    };
    let (entry, namespace, addresses, tiling) = (
        unit.entry(),
        unit.namespace(),
        addresses(unit),
        unit.tiling_type(),
    );
    let signature = format!(
        "{together}__global__ {qualifier} void {entry}({addresses}{namespace}::{tiling} tiling)"
    );
    lines.function(&signature, |lines| {
        let arguments: String = unit
            .tensors
            .iter()
            .map(|name| format!("{name}, "))
            .collect();
        lines.line("TPipe pipe;");
        lines.line(&format!("{namespace}::Kernel{} kernel;", unit.camel_name));
        lines.line(&format!("kernel.Init({arguments}tiling, pipe);"));
        lines.line("kernel.Process();");
    });
}
