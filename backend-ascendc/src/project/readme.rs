//! A project's README.

use tilepipe_lowering::Program;
use tilepipe_tile::Shapes;
use tilepipe_tile::backend::Role;

use super::Scalar;
use crate::printer::Printed;

pub(super) fn describe(program: &Program, shapes: &Shapes, printed: &Printed) -> String {
    let mut table = "| Tensor | Role | Type | Shape |\n|---|---|---|---|\n".to_owned();
    for (tensor, given) in program.tensors.iter().zip(shapes.tensors()) {
        let role = match tensor.role {
            Some(Role::Input) if given.is_last_axis_broadcast() => "input, last axis broadcast",
            Some(Role::Input) => "input",
            Some(Role::Output) => "output",
            _ => "in-out",
        };
        let (name, dtype, shape) = (literal(&tensor.name), tensor.dtype, given.shape());
        table += &format!("| {name} | {role} | {dtype} | `{shape:?}` |\n");
    }
    let scalars = Scalar::all_of(program);
    if !scalars.is_empty() {
        table += "\n| Scalar, given at each launch | Type | Default |\n|---|---|---|\n";
    }
    for Scalar { name, dtype, value } in scalars {
        table += &format!("| {} | {dtype} | {value} |\n", literal(&name));
    }
    let chip = &program.chip;
    let chip = format!("{} with {} cube cores", chip.name(), chip.cube_cores());
    let call = format!("{}({})", printed.op, printed.op_parameters.join(", "));
    include_str!("templates/README.md")
        .replace("@CHIP@", &chip)
        .replace("@LAUNCH@", &printed.launcher)
        .replace("@KERNEL@", &printed.entry)
        .replace("@CALL@", &call)
        .replace("@TITLE@", &literal(&program.name))
        .replace("@TENSORS@", &table)
}

/// Markdown that shows `text` as it is, on one line. An `@` is escaped too, so that the result
/// holds no placeholder.
fn literal(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let is_word = |index: usize| characters.get(index).is_some_and(|c| c.is_alphanumeric());
    let escape = |(index, &character): (usize, &char)| match character {
        '_' if is_word(index.wrapping_sub(1)) && is_word(index + 1) => "_".to_owned(),
        _ if character.is_ascii_punctuation() => format!("&#{};", u32::from(character)),
        _ => character.escape_debug().to_string(),
    };
    characters.iter().enumerate().map(escape).collect()
}
