//! `launch.h` and `host.asc`: the function that checks shapes, computes the schedule and launches.

use tilepipe_tile::backend::{LaunchScalar, Requirement};

use tilepipe_lowering::Value;

use super::body::{Body, Side};
use super::expression::{Binding, opposite, symbol};
use super::lines::Lines;
use super::names::string_literal;
use super::unit::Unit;

pub(super) fn launcher(unit: &Unit<'_>) -> String {
    format!("Launch{}", unit.camel_name)
}

/// The parameters for the caller's tensors, which come before the workspaces.
fn callers_tensors<'u>(unit: &'u Unit<'_>) -> &'u [String] {
    let count = unit
        .program
        .tensors
        .iter()
        .filter(|tensor| tensor.role.is_some())
        .count();
    &unit.tensors[..count]
}

/// `default` gives what follows the name of a scalar parameter.
fn signature(unit: &Unit<'_>, default: fn(LaunchScalar) -> String) -> String {
    let tensors: String = callers_tensors(unit)
        .iter()
        .map(|name| format!("const Tensor& {name}, "))
        .collect();
    let parameter = |scalar: LaunchScalar| {
        let kind = if scalar.is_float { "float" } else { "int32_t" };
        format!(", {kind} {}{}", unit.scalars[scalar.name], default(scalar))
    };
    let scalars: String = unit
        .program
        .scalars
        .given_at_launch()
        .map(parameter)
        .collect();
    format!(
        "Status {}({tensors}Workspace& workspace, aclrtStream stream{scalars})",
        launcher(unit)
    )
}

fn default_argument(scalar: LaunchScalar) -> String {
    match scalar.to_string() {
        text if !scalar.is_float => format!(" = {text}"),
        text if text.ends_with("inf") => format!(" = {}", text.replace("inf", "__builtin_inff()")),
        text if text == "NaN" => r#" = __builtin_nanf("")"#.into(),
        text => format!(" = {text}f"),
    }
}

pub(super) fn header(unit: &Unit<'_>) -> String {
    let mut lines = Lines::default();
    lines.verbatim("#pragma once\n\n#include \"host.h\"\n\nnamespace host {\n\n");
    lines.comment(&format!(
        "Queues the kernel `{}` on `stream`, and returns without waiting for it. Nothing is queued if there is no \
         work, or if the tensors are refused.",
        unit.program.name
    ));
    lines.line(&(signature(unit, default_argument) + ";"));
    lines.verbatim("\n}  // namespace host\n");
    lines.finish()
}

/// The kernel must have been printed, so that its tiling data is known.
pub(super) fn source(unit: &mut Unit<'_>) -> String {
    let body = Body::write(unit, Side::Host, 1, |body| body.launch());
    let mut lines = Lines::default();
    lines.comment(&format!(
        "The host side of the kernel `{}`. Emitted by tilepipe.",
        unit.program.name
    ));
    // `launch.h` has the scalars' default values, so a new value would need a new build.
    lines.verbatim("#include \"kernel.asc\"\n#include \"host.h\"\n\nnamespace host {\n\n");
    lines.function(&signature(unit, |_| String::new()), |lines| {
        lines.verbatim(&body)
    });
    lines.gap();
    demo_launcher(unit, &mut lines);
    lines.verbatim("\n}  // namespace host\n");
    lines.finish()
}

fn demo_launcher(unit: &Unit<'_>, lines: &mut Lines) {
    let (tensors, scalars) = (callers_tensors(unit).len(), unit.scalars.len());
    let argument = |(index, scalar): (usize, LaunchScalar)| {
        let kind = if scalar.is_float { "float" } else { "int" };
        format!(", job.scalars[{index}].as_{kind}")
    };
    let given = unit.program.scalars.given_at_launch().enumerate();
    let after: String = given.map(argument).collect();
    let before: String = (0..tensors)
        .map(|index| format!("job.tensors[{index}], "))
        .collect();
    let signature =
        "Status LaunchForDemo(const Job& job, Workspace& workspace, aclrtStream stream)";
    lines.function(signature, |lines| {
        lines.line(&format!(
            "const Status status = job.CheckCounts({tensors}, {scalars});"
        ));
        lines.line("if (!status.Ok()) return status;");
        lines.line(&format!(
            "return {}({before}workspace, stream{after});",
            launcher(unit)
        ));
    });
}

impl Body<'_, '_> {
    fn launch(&mut self) {
        let program = self.unit.program;
        self.lines.line("Status status;");
        self.check_layouts();
        self.lines.gap();
        program
            .requirements
            .iter()
            .for_each(|requirement| self.require(requirement));
        self.lines.gap();
        let planned = program.chip.cube_cores();
        self.lines.line(&format!("int64_t cube_cores = {planned};"));
        self.lines
            .line("if (!FitToDevice(cube_cores, status)) return status;");
        self.begin();
        let blocks = self.operand(program.blocks, Binding::Sum);
        self.lines.line(&format!("if ({blocks} < 1) return {{}};"));
        self.lines.gap();
        self.lines.line(&format!(
            "{}::{} tiling = {{}};",
            self.unit.namespace(),
            self.unit.tiling_type()
        ));
        for (value, field) in self.unit.fields.clone() {
            self.begin();
            let text = self.number(value);
            self.lines.line(&format!("tiling.{field} = {text};"));
        }
        self.lines.gap();
        let arguments = self.reserve_workspaces();
        self.begin();
        let (entry, blocks) = (self.unit.entry(), self.number(program.blocks));
        self.lines.line("ForgetEarlierErrors();");
        self.lines.line(&format!(
            "::{entry}<<<static_cast<uint32_t>({blocks}), 0, stream>>>({arguments}tiling);"
        ));
        self.lines.line("return LaunchStatus();");
    }

    fn check_layouts(&mut self) {
        let program = self.unit.program;
        for (tensor, name) in program
            .tensors
            .iter()
            .zip(callers_tensors(self.unit).to_vec())
        {
            let last_stride = tensor
                .strides
                .last()
                .and_then(|&stride| program.scalars.as_constant(stride));
            let (label, rank, last_stride) = (
                string_literal(&tensor.name),
                tensor.extents.len(),
                last_stride.unwrap_or(1),
            );
            self.lines.line(&format!(
                "if (!HasLayout({label}, {name}, {rank}, {last_stride}, status)) return status;"
            ));
        }
    }

    fn require(&mut self, requirement: &Requirement<Value>) {
        self.begin();
        let values = [requirement.found, requirement.wanted];
        let [left, right] = values.map(|value| self.operand(value, Binding::Sum));
        let [found, wanted] = values.map(|value| self.number(value));
        let (subject, comparison) = (
            string_literal(&requirement.subject()),
            requirement.comparison,
        );
        let fails = symbol(opposite(comparison));
        let relation = requirement.relation();
        let refusal = format!("Refuse({subject}, {found}, \"{relation}\", {wanted})");
        self.code(
            requirement.site,
            &format!("if ({left} {fails} {right}) return {refusal};"),
        );
    }

    /// Returns the kernel's arguments for all tensors, each followed by a comma.
    fn reserve_workspaces(&mut self) -> String {
        let (program, callers) = (self.unit.program, callers_tensors(self.unit).len());
        let mut arguments = String::new();
        for (index, (tensor, name)) in program
            .tensors
            .iter()
            .zip(self.unit.tensors.clone())
            .enumerate()
        {
            let Some(part) = index.checked_sub(callers) else {
                arguments += &format!("{name}.data, ");
                continue;
            };
            self.begin();
            let extents: String = tensor
                .extents
                .iter()
                .map(|&extent| self.number(extent) + ", ")
                .collect();
            let (label, size) = (string_literal(&tensor.name), tensor.dtype.size());
            let call = format!("workspace.Reserve({part}, {label}, {{{extents}{size}}}, status)");
            self.code(tensor.site, &format!("uint8_t* {name} = {call};"));
            arguments += &format!("{name}, ");
        }
        if program.tensors.len() > callers {
            self.lines.line("if (!status.Ok()) return status;");
        }
        arguments
    }
}
