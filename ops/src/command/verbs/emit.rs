//! `tilepipe emit`, and running what it wrote.

use crate::command::arguments::{Emit, ShapesAlone, Source};
use crate::command::case::Case;
use crate::command::failure::{Failure, Outcome};
use crate::command::print;
use crate::{AnyDevice, Arrays, AscendC, Chip, Project};

/// Marks a project that holds all the options of its op.
const OP: &str = "op";

pub fn emit(arguments: &Emit) -> Outcome {
    let source = (&arguments.source, &arguments.shapes);
    let project = super::with_case(source, "emitting", |case, _| {
        let project = case.op()?.emit_for(&arguments.bin.chip())?;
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
    let (name, folder) = (project.kernel_name(), arguments.output.display());
    print(&format!("wrote the kernel `{name}` to {folder}"))
}

/// Runs a case on `project`.
pub(super) fn run_project(source: &Source, device: AscendC, project: &Project) -> Outcome<Arrays> {
    let device = AnyDevice::AscendC(device.with_project(project.clone()));
    super::with_case(
        (source, &ShapesAlone::default()),
        "running",
        |mut case, _| {
            refuse_other_options(&mut case, project)?;
            Ok(case.op()?.run_on(&device)?)
        },
    )
}

fn project_of(case: &Case) -> Outcome<Project> {
    Ok(case.op()?.emit_for(&Chip::atlas_a2())?)
}

/// Options are compiled into a kernel, so a project would ignore the case's without a word. Two
/// spellings of an option agree if they emit the same source.
fn refuse_other_options(case: &mut Case, project: &Project) -> Outcome {
    let Some(op) = project.metadata(OP) else {
        return Ok(());
    };
    if op != case.op_name {
        let message = format!(
            "the op is {} here, but the project was emitted for {op}",
            case.op_name
        );
        return Err(Failure::bad_input(message));
    }
    let own: Vec<_> = case
        .op_options()
        .map(|(key, text)| (key, text.map(str::to_owned)))
        .collect();
    for (key, text) in own {
        let stored = project.metadata(key);
        if stored == text.as_deref() {
            continue;
        }
        let wanted = project_of(case)?;
        case.options.insert(key, stored.unwrap_or_default().into());
        let found = project_of(case).ok();
        let agree_in = |name| {
            found
                .as_ref()
                .is_some_and(|found| found.file(name) == wanted.file(name))
        };
        if !agree_in("kernel.asc") {
            let [stored, text] =
                [stored, text.as_deref()].map(|text| text.unwrap_or("its default"));
            return Err(Failure::bad_input(format!(
                "`{key}` is {text} here, but the project was emitted with {stored}; emit it again"
            )));
        }
        // The job has the scalars. The device decides whether the project can take other ones.
        if !agree_in("demo.job") {
            case.options.insert(key, text.unwrap_or_default());
        }
    }
    Ok(())
}
