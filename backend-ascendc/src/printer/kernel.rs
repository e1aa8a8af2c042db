//! `kernel.asc`: the tiling data, the helpers, the kernel class and the entry point.

use tilepipe_tile::lowering::{Buffer, BufferKind, Node};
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
    lines.verbatim("#include \"kernel_operator.h\"\nusing namespace AscendC;\n\n");
    for definition in &unit.customs {
        lines.verbatim(definition.trim_matches('\n'));
        lines.gap();
    }
    lines.verbatim(&format!("namespace {} {{\n", unit.namespace()));
    tiling_data(unit, &mut lines);
    helpers(unit, &mut lines);
    lines.gap();
    class(unit, &parts, &mut lines);
    lines.verbatim(&format!("}}  // namespace {}\n\n", unit.namespace()));
    entry(unit, &mut lines);
    lines.finish()
}

/// The schedule has one line, and the extents and strides another, or one for each tensor.
fn tiling_data(unit: &Unit<'_>, lines: &mut Lines) {
    let tensor_of = |value| match unit.program.scalars.node(value) {
        Node::Extent(tensor, _) | Node::Stride(tensor, _) => Some(tensor.0),
        _ => None,
    };
    let are_few = unit
        .fields
        .keys()
        .filter_map(|&value| tensor_of(value))
        .count()
        <= 8;
    let group_of = |value| tensor_of(value).map(|tensor| if are_few { 0 } else { tensor });
    let fields: Vec<_> = unit.fields.iter().collect();
    let opening = format!("struct {} {{", unit.tiling_type());
    lines.nest(&opening, "};", |lines| {
        for group in fields.chunk_by(|a, b| group_of(*a.0) == group_of(*b.0)) {
            let names: Vec<_> = group.iter().map(|(_, name)| name.as_str()).collect();
            lines.line(&format!("int64_t {};", names.join(", ")));
        }
    });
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
