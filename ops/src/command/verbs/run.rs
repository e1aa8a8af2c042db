//! `tilepipe run`.

use std::path::PathBuf;

use crate::command::arguments::{Run, ShapesAlone};
use crate::command::failure::Outcome;
use crate::command::files;

pub fn run(arguments: &Run) -> Outcome {
    let target = &arguments.target;
    files::check_output(&arguments.output, &inputs(arguments), arguments.force)?;
    let source = (&arguments.source, &ShapesAlone::default());
    let outputs = match &arguments.project {
        Some(folder) => super::emit::run_project(&arguments.source, target.ascendc()?, folder)?,
        None => super::with_case(source, "running", |case, _| {
            Ok(case.op()?.run_on(&target.device()?)?)
        })?,
    };
    files::write(&arguments.output, &outputs.iter().collect::<Vec<_>>())
}

/// The files of the case, and the sources and manifest of the project.
fn inputs(arguments: &Run) -> Vec<PathBuf> {
    let entries = (arguments.project.iter()).flat_map(|folder| folder.read_dir());
    let project = entries.flatten().flatten().map(|entry| entry.path());
    // An earlier result may lie in the project's folder, and is no input.
    let sources = project.filter(|path| {
        let extension = path.extension().unwrap_or_default();
        ["asc", "h", "cpp", "cc", "json", "txt", "job"].contains(&&*extension.to_string_lossy())
    });
    sources.chain(arguments.source.paths()).collect()
}
