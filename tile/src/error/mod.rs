//! What can go wrong, with the names and numbers.

mod access;
mod argument;
mod chip;
mod queue;

use std::fmt;

pub use access::AccessError;
pub use argument::ArgumentError;
pub(crate) use argument::words;
pub use chip::{Allocation, ChipError};
pub use queue::QueueError;

use crate::Site;

/// The result of anything that plans or runs a kernel.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refused argument or a fault in a kernel, with the kernel's line and core where known.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    kernel: Option<String>,
    site: Option<Site>,
    core: Option<CoreId>,
}

/// The kinds of [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller's tensors or options are unusable.
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    /// The kernel broke the rules of a queue.
    #[error(transparent)]
    Queue(#[from] QueueError),
    /// The kernel touched memory wrongly.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// The kernel does not fit the chip, or cannot be expressed on it.
    #[error(transparent)]
    Chip(#[from] ChipError),
    /// A construct that has no meaning where it stands, such as one task loop inside another.
    #[error("{0}")]
    Misplaced(&'static str),
    /// The device itself failed; downcast the source for details.
    #[error(transparent)]
    Device(Box<dyn std::error::Error + Send + Sync>),
}

/// The core on which a fault happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreId {
    block: usize,
    sub_core: Option<usize>,
}

impl CoreId {
    /// A block, and the vector core within it if that matters.
    pub fn new(block: usize, sub_core: Option<usize>) -> Self {
        Self { block, sub_core }
    }

    /// The block's number.
    pub fn block(self) -> usize {
        self.block
    }

    /// The vector core's number within the block.
    pub fn sub_core(self) -> Option<usize> {
        self.sub_core
    }
}

impl fmt::Display for CoreId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "core {}", self.block)?;
        self.sub_core
            .map_or(Ok(()), |sub_core| write!(formatter, ".{sub_core}"))
    }
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The kernel's name.
    pub fn kernel(&self) -> Option<&str> {
        self.0.kernel.as_deref()
    }

    /// The kernel's file and line.
    pub fn site(&self) -> Option<Site> {
        self.0.site
    }

    /// The core that was running.
    pub fn core(&self) -> Option<CoreId> {
        self.0.core
    }

    /// Adds the kernel's name, unless the error has one.
    pub fn in_kernel(mut self, name: &str) -> Self {
        self.0.kernel.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Adds the kernel's line, unless the error has one.
    pub fn at(mut self, site: Site) -> Self {
        self.0.site.get_or_insert(site);
        self
    }

    /// Adds the core, unless the error has one.
    pub fn on(mut self, core: CoreId) -> Self {
        self.0.core.get_or_insert(core);
        self
    }
}

impl<K: Into<ErrorKind>> From<K> for Error {
    #[cold]
    fn from(kind: K) -> Self {
        Self(Box::new(Details {
            kind: kind.into(),
            kernel: None,
            site: None,
            core: None,
        }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details {
            kind,
            kernel,
            site,
            core,
        } = &*self.0;
        let context: Vec<String> = [
            kernel.as_ref().map(|name| format!("kernel `{name}`")),
            site.map(|site| format!("{}:{}", site.file(), site.line())),
            core.map(|core| core.to_string()),
        ]
        .into_iter()
        .flatten()
        .collect();
        if !context.is_empty() {
            write!(formatter, "{}: ", context.join(", "))?;
        }
        write!(formatter, "{kind}")
    }
}

/// The same as `Display`, so that `unwrap` and `?` in `main` print the readable message.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}
