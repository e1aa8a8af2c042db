//! Gives every buffer its address.

use super::Program;
use crate::Result;

pub(super) fn plan(_: &mut Program) -> Result<()> {
    Ok(())
}
