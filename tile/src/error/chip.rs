//! Kernels that a chip cannot run.

use crate::Memory;

/// The kernel does not fit the chip, or cannot be expressed on it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum ChipError {
    #[error(
        "a view of `{name}` starts at byte {offset} of its row, but in {memory} it must start at a \
         multiple of {alignment}"
    )]
    Misaligned {
        name: String,
        memory: Memory,
        offset: i64,
        alignment: usize,
    },
    #[error("the chip cannot do this: {0}")]
    Unsupported(String),
}
