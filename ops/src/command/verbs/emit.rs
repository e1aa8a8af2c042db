//! `tilepipe emit`, and running what it wrote.

use crate::command::arguments::{Emit, ShapesAlone, Source};
use crate::command::case::Case;
use crate::command::failure::{Failure, Outcome};
use crate::command::{AnyOp, print};
use crate::{AnyDevice, Arrays, AscendC, Chip, Project};

/// Marks a project that holds all the options of its op.
const OP: &str = "op";

pub fn emit(arguments: &Emit) -> Outcome {
    let source = (&arguments.source, &arguments.shapes);
    let project = super::with_case(source, "emitting", |case, _| {
        let project = case
            .op()?
            .emit(arguments.name.as_deref(), &arguments.bin.chip())?;
        let project = project.with_metadata(OP, case.op_name);
        let given = case
            .op_options()
            .filter_map(|(key, text)| Some((key, text?)));
        Ok(given.fold(project, |project, (key, text)| {
            project.with_metadata(key, text)
        }))
    })?;
    match arguments.force {
        true => project.overwrite(&arguments.output)?,
        false => project.write(&arguments.output)?,
    }
    let (name, folder) = (arguments.name.as_deref(), arguments.output.display());
    let name = name.unwrap_or(project.kernel_name());
    print(&format!("wrote the kernel `{name}` to {folder}"))
}

/// Runs a case on `project`. The device refuses options that the project was not emitted with.
pub(super) fn run_project(source: &Source, device: AscendC, project: &Project) -> Outcome<Arrays> {
    super::with_case((source, &ShapesAlone::default()), "running", |case, _| {
        let op = case.op()?;
        let device = device.clone().with_project(respelt(project.clone(), case)?);
        Ok(op.run_on(&AnyDevice::AscendC(device))?)
    })
}

/// `project` with its options spelt as in `case`, if both spellings emit the same files, as `axis=1`
/// and `axis=-1` may. The device cannot find that out for a project of another release.
fn respelt(project: Project, mut case: Case) -> Outcome<Project> {
    match project.metadata(OP) {
        None => return Ok(project),
        Some(op) if op == case.op_name => {}
        Some(op) => {
            let here = case.op_name;
            let message = format!("the op is {here} here, but the project was emitted for {op}");
            return Err(Failure::bad_input(message));
        }
    }
    let own = case.op()?;
    let noted = |key| Some((key, project.metadata(key)?.into()));
    case.options = own.options().into_keys().filter_map(noted).collect();
    let chip = Chip::atlas_a2();
    let emits_the_same =
        |recorded: &dyn AnyOp| match [&*own, recorded].map(|op| op.emit(None, &chip)) {
            [Ok(a), Ok(b)] => a.file_names().all(|name| a.file(name) == b.file(name)),
            _ => false,
        };
    let is_respelt = (case.op())
        .is_ok_and(|recorded| recorded.options() != own.options() && emits_the_same(&*recorded));
    let options = own.options().into_iter().filter(|_| is_respelt);
    Ok(options.fold(project, |project, (key, text)| {
        project.with_metadata(key, text)
    }))
}
