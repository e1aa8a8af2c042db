//! What can go wrong with a project.

use std::io;
use std::path::{Path, PathBuf};

use tilepipe_tile::error::ErrorKind;

use crate::toolchain::ToolchainError;

/// A failure to read, write, build or run a [`Project`](crate::Project).
///
/// A launch returns it inside [`ErrorKind::Device`]; [`ProjectError::of`] finds it there.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum ProjectError {
    /// The kernel broke a rule of the chip, stopped itself or crashed.
    #[error("{report}")]
    #[non_exhaustive]
    Fault { report: String },

    /// The host function or the device cannot take these tensors.
    #[error("{reason}")]
    #[non_exhaustive]
    Refused { reason: String },

    /// The project was emitted from another kernel than the one launched.
    #[error("the project holds the kernel `{found}`, but this launch needs `{expected}`")]
    #[non_exhaustive]
    OtherKernel { found: String, expected: String },

    /// The project was emitted from a kernel of the same name that computes something else.
    #[error(
        "the project was emitted with other options than this launch has, or from other Rust code; emit it again"
    )]
    OtherOptions,

    /// The folder holds no project that this release can read.
    #[error("{} is not a tilepipe project: {reason}", folder.display())]
    #[non_exhaustive]
    NotAProject { folder: PathBuf, reason: String },

    /// Writing the project would replace a file that belongs to something else.
    #[error(
        "{} exists and is not part of a tilepipe project; choose another folder",
        path.display()
    )]
    #[non_exhaustive]
    Occupied { path: PathBuf },

    /// Writing the project could lose someone's work. [`overwrite`](crate::Project::overwrite)
    /// goes ahead.
    #[error("{} {reason}; choose another folder, or replace it with `--force` or `Project::overwrite`", path.display())]
    #[non_exhaustive]
    Protected { path: PathBuf, reason: &'static str },

    /// There is no compiler, or the sources do not build.
    #[error(transparent)]
    Toolchain(#[from] ToolchainError),

    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io { path: PathBuf, source: io::Error },
}

impl ProjectError {
    /// The project's error inside `error`, if that is where it came from.
    pub fn of(error: &tilepipe_tile::Error) -> Option<&Self> {
        match error.kind() {
            ErrorKind::Device(source) => source.downcast_ref(),
            _ => None,
        }
    }

    /// Whether the kernel went wrong or does not compile. Otherwise the input or the set-up is at fault.
    pub fn is_fault(&self) -> bool {
        matches!(
            self,
            Self::Fault { .. } | Self::Toolchain(ToolchainError::Compile { .. })
        )
    }

    /// For `map_err`: attaches `path` to an I/O error.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        |source| Self::Io { path, source }
    }
}

impl From<ProjectError> for ErrorKind {
    fn from(error: ProjectError) -> Self {
        Self::Device(Box::new(error))
    }
}
