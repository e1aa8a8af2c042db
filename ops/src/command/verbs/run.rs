//! `tilepipe run`.

use crate::Project;
use crate::command::arguments::{Run, ShapesAlone};
use crate::command::failure::Outcome;
use crate::command::files;

pub fn run(arguments: &Run) -> Outcome {
    let (source, target) = (&arguments.source, &arguments.target);
    let mut inputs = source.paths();
    let project = match &arguments.project {
        Some(folder) => {
            let (device, project) = (target.ascendc()?, Project::open(folder)?);
            inputs.extend(project.file_names().map(|name| folder.join(name)));
            Some((device, project))
        }
        None => None,
    };
    files::check_output(&arguments.output, &inputs, arguments.force)?;
    let outputs = match project {
        Some((device, project)) => super::emit::run_project(source, device, &project)?,
        None => super::with_case((source, &ShapesAlone::default()), "running", |case, _| {
            Ok(case.op()?.run_on(&target.device()?)?)
        })?,
    };
    files::write(&arguments.output, &outputs.iter().collect::<Vec<_>>())
}
