//! `launch.h` and `host.asc`: the functions that check tensors, size the workspace and launch.

use tilepipe_tile::DType;
use tilepipe_tile::backend::{LaunchScalar, Requirement};

use tilepipe_lowering::Value;

use super::body::{Body, Side};
use super::expression::{Binding, opposite, symbol};
use super::lines::Lines;
use super::names::string_literal;
use super::unit::Unit;

/// A function that takes the caller's tensors, then parameters of its own, and then the scalars.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Function {
    /// Checks the arguments and lays out the workspace. It is private to `host.asc`.
    Plan,
    WorkspaceSize,
    Launch,
    /// Launches with a `Workspace`, which allocates.
    GrowAndLaunch,
}

impl Function {
    pub(super) fn name(self, unit: &Unit<'_>) -> String {
        let kernel = &unit.camel_name;
        match self {
            Self::Plan => format!("Plan{kernel}"),
            Self::WorkspaceSize => format!("Get{kernel}WorkspaceSize"),
            Self::Launch | Self::GrowAndLaunch => format!("Launch{kernel}"),
        }
    }

    /// `default` gives what follows the name of a scalar parameter.
    pub(super) fn signature(self, unit: &Unit<'_>, default: fn(LaunchScalar) -> String) -> String {
        let own = match self {
            Self::Plan => format!("{}& workspaceLayout", layout_type(unit)),
            Self::WorkspaceSize => "int64_t& workspaceBytes".into(),
            Self::Launch => "Memory workspace, aclrtStream stream".into(),
            Self::GrowAndLaunch => "Workspace& workspace, aclrtStream stream".into(),
        };
        let tensor = |name| match self {
            Self::GrowAndLaunch => format!("Tensor {name}"),
            _ => format!("const Tensor& {name}"),
        };
        let scalar = |scalar: LaunchScalar| {
            let kind = if scalar.is_float { "float" } else { "int32_t" };
            format!("{kind} {}{}", unit.scalars[scalar.name], default(scalar))
        };
        let tensors = callers_tensors(unit).iter().map(tensor);
        let scalars = unit.program.scalars.given_at_launch().map(scalar);
        format!("Status {}", self.applied(unit, tensors, &own, scalars))
    }

    /// A call from another of these functions, which passes on its tensors and scalars.
    fn call(self, unit: &Unit<'_>, own: &str) -> String {
        let scalars = unit.program.scalars.given_at_launch();
        let scalars = scalars.map(|scalar| unit.scalars[scalar.name].clone());
        self.applied(unit, callers_tensors(unit).iter().cloned(), own, scalars)
    }

    pub(super) fn applied(
        self,
        unit: &Unit<'_>,
        tensors: impl Iterator<Item = String>,
        own: &str,
        scalars: impl Iterator<Item = String>,
    ) -> String {
        let list: Vec<_> = tensors.chain([own.into()]).chain(scalars).collect();
        format!("{}({})", self.name(unit), list.join(", "))
    }
}

/// The parameters for the caller's tensors, which come before the workspaces.
pub(super) fn callers_tensors<'u>(unit: &'u Unit<'_>) -> &'u [String] {
    let tensors = unit.program.tensors.iter();
    &unit.tensors[..tensors.filter(|tensor| tensor.role.is_some()).count()]
}

fn part_count(unit: &Unit<'_>) -> usize {
    unit.tensors.len() - callers_tensors(unit).len()
}

fn layout_type(unit: &Unit<'_>) -> String {
    format!("WorkspaceLayout<{}>", part_count(unit))
}

fn dtype_constant(dtype: DType) -> String {
    format!("DType::{}", dtype.name().to_ascii_uppercase())
}

pub(super) fn no_default(_: LaunchScalar) -> String {
    String::new()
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
    let declarations = [
        (
            Function::WorkspaceSize,
            "Checks the arguments, and gives the workspace that a launch on them needs on any number of cores. It \
             uses neither the device nor the tensors' addresses.",
        ),
        (
            Function::Launch,
            "Queues the kernel on `stream`, unless there is no work or the arguments are refused. It never allocates \
             or waits, so it can be captured in a graph.",
        ),
        (
            Function::GrowAndLaunch,
            "The same with a workspace that grows as needed, which allocates and waits for the stream. A tensor \
             that states no type is taken to have the right one.",
        ),
    ];
    let mut lines = Lines::default();
    lines.verbatim("#pragma once\n\n#include \"host.h\"\n\nnamespace host {\n\n");
    for (function, comment) in declarations {
        lines.comment(comment);
        lines.line(&(function.signature(unit, default_argument) + ";"));
        lines.gap();
    }
    lines.verbatim("}  // namespace host\n");
    lines.finish()
}

/// `launch.h` has the scalars' default values, so with that a new value would need a new build.
const INCLUDES: &str = r#"#include "kernel.asc"
#include "host.h"
#ifdef ASCENDC_CPU_DEBUG
#include "cpu_debug_launch.h"
#endif

namespace host {

"#;

/// The kernel must have been printed, so that its tiling data is known.
pub(super) fn source(unit: &mut Unit<'_>) -> String {
    let mut lines = Lines::default();
    lines.comment(&format!(
        "The host side of the kernel `{}`. Emitted by tilepipe.",
        unit.program.name
    ));
    lines.verbatim(INCLUDES);
    for function in [
        Function::Plan,
        Function::WorkspaceSize,
        Function::Launch,
        Function::GrowAndLaunch,
    ] {
        let body = Body::write(unit, Side::Host, 1, |body| match function {
            Function::Plan => body.plan(),
            Function::WorkspaceSize => body.workspace_size(),
            Function::Launch => body.launch(),
            Function::GrowAndLaunch => body.grow_and_launch(),
        });
        let linkage = if function == Function::Plan {
            "static "
        } else {
            ""
        };
        let signature = linkage.to_owned() + &function.signature(unit, no_default);
        lines.function(&signature, |lines| lines.verbatim(&body));
        lines.gap();
    }
    lines.verbatim("}  // namespace host\n");
    lines.finish()
}

/// The variables that these declare have capitals, which no name of the kernel's has.
impl Body<'_, '_> {
    fn plan(&mut self) {
        let program = self.unit.program;
        self.lines.line("Status status;");
        self.check_tensors();
        self.lines.gap();
        for requirement in &program.requirements {
            self.require(requirement);
        }
        if part_count(self.unit) > 0 {
            self.lines.gap();
            self.lay_out_workspace();
        }
        self.lines.line("return status;");
    }

    fn call_plan(&mut self) {
        let call = Function::Plan.call(self.unit, "workspaceLayout");
        self.lines
            .line(&format!("{} workspaceLayout;", layout_type(self.unit)));
        self.lines.line(&format!("Status status = {call};"));
    }

    fn workspace_size(&mut self) {
        self.call_plan();
        self.lines.line("workspaceBytes = workspaceLayout.Bytes();");
        self.lines.line("return status;");
    }

    fn launch(&mut self) {
        let program = self.unit.program;
        self.call_plan();
        self.lines
            .line("if (!status.Ok() || !workspaceLayout.Fits(workspace, status)) return status;");
        self.lines.gap();
        let planned = program.chip.cube_cores();
        self.lines.line(&format!("int64_t cube_cores = {planned};"));
        self.lines
            .line("if (!FitToDevice(cube_cores, status)) return status;");
        self.return_without_work();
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
        self.begin();
        let (entry, blocks) = (self.unit.entry(), self.number(program.blocks));
        let tensors = callers_tensors(self.unit)
            .iter()
            .map(|name| format!("{name}.data, "));
        let parts = (0..part_count(self.unit))
            .map(|part| format!("workspaceLayout.Part({part}, workspace), "));
        let arguments: String = tensors.chain(parts).collect();
        self.lines.line("ForgetEarlierErrors();");
        self.lines.line(&format!(
            "::{entry}<<<static_cast<uint32_t>({blocks}), 0, stream>>>({arguments}tiling);"
        ));
        self.lines.line("return LaunchStatus();");
    }

    fn grow_and_launch(&mut self) {
        let unit = &*self.unit;
        for (tensor, name) in unit.program.tensors.iter().zip(callers_tensors(unit)) {
            let dtype = dtype_constant(tensor.dtype);
            self.lines.line(&format!("AssumeType({name}, {dtype});"));
        }
        let call = Function::Launch.call(unit, "workspace.Held(), stream");
        self.call_plan();
        self.lines
            .line("if (status.Ok()) status = workspace.Reserve(workspaceLayout.Bytes());");
        self.lines
            .line(&format!("return status.Ok() ? {call} : status;"));
    }

    fn return_without_work(&mut self) {
        self.begin();
        let blocks = self.operand(self.unit.program.blocks, Binding::Sum);
        self.lines
            .line(&format!("if ({blocks} < 1) return status;"));
    }

    fn check_tensors(&mut self) {
        let program = self.unit.program;
        for (tensor, name) in program.tensors.iter().zip(callers_tensors(self.unit)) {
            let last_stride = tensor.strides.last();
            let last_stride = last_stride.and_then(|&stride| program.scalars.as_constant(stride));
            let (label, dtype) = (string_literal(&tensor.name), dtype_constant(tensor.dtype));
            let (rank, last_stride) = (tensor.extents.len(), last_stride.unwrap_or(1));
            self.lines.line(&format!(
                "if (!Matches({label}, {name}, {dtype}, {rank}, {last_stride}, status)) return status;"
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

    /// For all the planned cores. Fewer never need more, so the size holds on any device.
    fn lay_out_workspace(&mut self) {
        let (program, callers) = (self.unit.program, callers_tensors(self.unit).len());
        let planned = program.chip.cube_cores();
        self.lines
            .line(&format!("const int64_t cube_cores = {planned};"));
        self.return_without_work();
        for (tensor, name) in program
            .tensors
            .iter()
            .zip(self.unit.tensors.clone())
            .skip(callers)
        {
            self.begin();
            let extents = tensor
                .extents
                .iter()
                .map(|&extent| self.number(extent) + ", ");
            let (extents, size) = (extents.collect::<String>(), tensor.dtype.size());
            self.code(
                tensor.site,
                &format!("workspaceLayout.Add(/* {name} */ {{{extents}{size}}});"),
            );
        }
    }
}
