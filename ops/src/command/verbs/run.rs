//! `tilepipe run`.

use crate::command::arguments::{Run, ShapesAlone};
use crate::command::failure::Outcome;
use crate::command::files::{self, Replacement};
use crate::command::request::Purpose;

pub fn run(arguments: &Run) -> Outcome {
    let backend = arguments.target.backend;
    Replacement::check(&arguments.output)?;
    let source = (&arguments.source, &ShapesAlone::default());
    let outputs = match &arguments.project {
        Some(folder) => super::emit::run_project(&arguments.source, backend.ascendc()?, folder)?,
        None => super::with_op(source, ("running", Purpose::Results), |op, _| {
            backend.compute(op)
        })?,
    };
    files::write(&arguments.output, &outputs.iter().collect::<Vec<_>>())
}
