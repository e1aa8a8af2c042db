//! Runs a kernel on symbols.

use super::recorded::Recording;
use crate::error::ErrorKind;
use crate::{Chip, Kernel, Result, Shapes};

pub(super) fn record<K: Kernel>(_: &K, _: &Chip, _: &Shapes) -> Result<Recording> {
    Err(ErrorKind::Misplaced("the recorder is not written yet").into())
}
