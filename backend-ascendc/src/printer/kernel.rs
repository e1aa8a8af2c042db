//! `kernel.asc`: the tiling data, the helpers, the kernel class and the entry point.

use tilepipe_lowering::Node;
use tilepipe_tile::KernelType;

use super::class::{addresses, class, parts};
use super::lines::Lines;
use super::unit::Unit;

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

fn helpers(unit: &Unit<'_>, lines: &mut Lines) {
    let (short, long): (Vec<&str>, Vec<&str>) =
        unit.helpers.iter().partition(|text| !text.contains('\n'));
    for text in [short.join("\n").as_str()].into_iter().chain(long) {
        lines.gap();
        lines.verbatim(text);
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
