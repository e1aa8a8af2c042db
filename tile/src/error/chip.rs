//! Kernels that a chip cannot run.

use std::fmt;

use crate::{Memory, Site};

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
    #[error(
        "{memory} overflows by {} bytes: {wanted} are wanted and {available} are available{}",
        .wanted.saturating_sub(*.available),
        lines(.buffers)
    )]
    Overflow {
        memory: Memory,
        wanted: usize,
        available: usize,
        buffers: Vec<Allocation>,
    },
    #[error("one core has {wanted} buffers, but its pipe can hold {available}")]
    TooManyBuffers { wanted: usize, available: usize },
    #[error(
        "{wanted} ids of the event {event} are needed at once, for {}, but {available} are \
         available; use fewer buffers, or `release_events` on a queue that is done",
        .users.join(", ")
    )]
    TooManyEvents {
        event: String,
        wanted: usize,
        available: usize,
        users: Vec<String>,
    },
    #[error("the chip cannot do this: {0}")]
    Unsupported(String),
}

/// The share of one queue or scratch tile in a memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Its name.
    pub name: String,
    /// Where it was declared. For temporaries, the statement that needs the most.
    pub site: Site,
    /// The number of buffers.
    pub count: usize,
    /// The length of each, with the padding that the chip demands.
    pub bytes: usize,
}

impl fmt::Display for Allocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, count, bytes) = (&self.name, self.count, self.bytes);
        let (file, line) = (self.site.file(), self.site.line());
        write!(
            formatter,
            "`{name}`: {count} x {bytes} bytes, {file}:{line}"
        )
    }
}

fn lines(buffers: &[Allocation]) -> String {
    let lines = buffers.iter().map(|buffer| format!("\n  {buffer}"));
    lines.collect()
}
