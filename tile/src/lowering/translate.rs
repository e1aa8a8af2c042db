//! Turns a recording into instructions.

use super::Program;
use super::recorded::Recording;
use crate::Result;

pub(super) fn translate(recording: Recording) -> Result<Program> {
    Ok(recording.program)
}
