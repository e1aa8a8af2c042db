//! `boxed.cpp` and `torch_schema.cxx`: all that the demo and the PyTorch op, which are the same for
//! every kernel, know of this one.

use tilepipe_tile::backend::{LaunchScalar, Role};

use super::host::{Function, callers_tensors, no_default};
use super::lines::Lines;
use super::names::snake_case;
use super::unit::Unit;

/// PyTorch's schema parser refuses these as names, as Python does.
const PYTHON_KEYWORDS: &str = "and as assert async await break class continue def del elif else \
    except finally for from global if import in is lambda nonlocal not or pass raise return try \
    while with yield";

pub(crate) fn is_python_keyword(word: &str) -> bool {
    PYTHON_KEYWORDS.split(' ').any(|keyword| keyword == word)
}

/// It declares the host functions itself, since `launch.h` changes with the scalars' defaults.
pub(super) fn source(unit: &Unit<'_>) -> String {
    let functions = [
        (
            Function::WorkspaceSize,
            "GetBoxedWorkspaceSize(const Boxed& call, int64_t& bytes)",
            "bytes",
        ),
        (
            Function::Launch,
            "LaunchBoxed(const Boxed& call, Memory workspace, aclrtStream stream)",
            "workspace, stream",
        ),
    ];
    let mut lines = Lines::default();
    lines.comment(
        "The host functions with their arguments in arrays, for the demo and the PyTorch op. It is no part of the \
         library. Emitted by tilepipe.",
    );
    lines.verbatim("#include \"host.h\"\n\nnamespace host {\n\n");
    for (function, ..) in functions {
        lines.line(&(function.signature(unit, no_default) + ";"));
    }
    let (tensor_count, scalar_count) = (callers_tensors(unit).len(), unit.scalars.len());
    for (function, signature, own) in functions {
        let tensors = (0..tensor_count).map(|index| format!("call.tensors[{index}]"));
        let scalar = |(index, scalar): (usize, LaunchScalar)| {
            format!("call.scalars[{index}].as_{}", python_type(scalar))
        };
        let scalars = unit
            .program
            .scalars
            .given_at_launch()
            .enumerate()
            .map(scalar);
        let call = function.applied(unit, tensors, own, scalars);
        lines.gap();
        lines.function(&format!("Status {signature}"), |lines| {
            lines.line(&format!(
                "const Status status = call.CheckCounts({tensor_count}, {scalar_count});"
            ));
            lines.line("if (!status.Ok()) return status;");
            lines.line(&format!("return {call};"));
        });
    }
    lines.verbatim("\n}  // namespace host\n");
    lines.finish()
}

fn python_type(scalar: LaunchScalar) -> &'static str {
    if scalar.is_float { "float" } else { "int" }
}

/// A name in snake case that is no keyword and not `taken`.
fn python_name(text: &str, taken: &[String]) -> String {
    let mut name = snake_case(text);
    while is_python_keyword(&name) || taken.contains(&name) {
        name.push('_');
    }
    name
}

/// The op's name in `torch.ops.tilepipe`.
pub(super) fn op_name(unit: &Unit<'_>) -> String {
    python_name(&unit.snake_name, &[])
}

/// Those of the tensors, and then those of the scalars.
pub(super) fn parameter_names(unit: &Unit<'_>) -> Vec<String> {
    let tensors = &unit.program.tensors[..callers_tensors(unit).len()];
    let scalars = unit
        .program
        .scalars
        .given_at_launch()
        .map(|scalar| scalar.name);
    let mut names = Vec::new();
    for text in tensors
        .iter()
        .map(|tensor| tensor.name.as_str())
        .chain(scalars)
    {
        names.push(python_name(text, &names));
    }
    names
}

pub(super) fn torch_schema(unit: &Unit<'_>) -> String {
    let (names, count) = (parameter_names(unit), callers_tensors(unit).len());
    let tensors = unit.program.tensors.iter().zip(&names[..count]).enumerate();
    let tensors = tensors.map(|(index, (tensor, name))| match tensor.role {
        Some(Role::Input) => format!("Tensor {name}"),
        _ => format!("Tensor(a{index}!) {name}"),
    });
    // A schema cannot spell infinity or NaN, and only its last parameters may have defaults.
    let scalars: Vec<_> = unit.program.scalars.given_at_launch().collect();
    let is_finite = |scalar: &LaunchScalar| scalar.to_string().parse().is_ok_and(f64::is_finite);
    let scalar = |(index, name): (usize, &String)| {
        let (scalar, kind) = (scalars[index], python_type(scalars[index]));
        match scalars[index..].iter().all(is_finite) {
            true => format!("{kind} {name}={scalar}"),
            false => format!("{kind} {name}"),
        }
    };
    let parameters: Vec<_> = tensors
        .chain(names[count..].iter().enumerate().map(scalar))
        .collect();
    let (name, parameters) = (op_name(unit), parameters.join(", "));
    format!(
        "// The kernel's name and schema in `torch.ops.tilepipe`. Emitted by tilepipe.\n\
         extern const char TILEPIPE_OP[] = \"{name}\";\n\
         extern const char TILEPIPE_SCHEMA[] =\n    \"{name}({parameters}) -> ()\";\n"
    )
}
