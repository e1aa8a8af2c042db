//! `tilepipe run`.

use crate::command::arguments::{Run, ShapesAlone};
use crate::command::failure::Outcome;
use crate::command::files::{self, Replacement};
use crate::command::request::Purpose;

pub fn run(arguments: &Run) -> Outcome {
    let target = &arguments.target;
    Replacement::check(&arguments.output)?;
    let source = (&arguments.source, &ShapesAlone::default());
    let outputs = match &arguments.project {
        Some(folder) => super::emit::run_project(&arguments.source, target.ascendc()?, folder)?,
        None => super::with_op(source, ("running", Purpose::Results), |op, _| {
            target.compute(op)
        })?,
    };
    files::write(&arguments.output, &outputs.iter().collect::<Vec<_>>())
}
