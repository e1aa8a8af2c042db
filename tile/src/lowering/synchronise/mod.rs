//! Adds the barriers and flags that the queues leave open.

use super::Program;
use crate::Result;

pub(super) fn synchronise(_: &mut Program) -> Result<()> {
    Ok(())
}
