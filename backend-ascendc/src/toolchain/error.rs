//! What can go wrong between source text and a finished run.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// A failure to build or run Ascend C.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum ToolchainError {
    /// No C++ compiler could be started.
    #[error(
        "no C++ compiler was found (tried {}). Running Ascend C on the host needs one with C++17: \
         install g++ (`apt install g++`, `dnf install gcc-c++`) or clang++, or set CXX to its path",
        tried.join(", ")
    )]
    #[non_exhaustive]
    NoCompiler { tried: Vec<String> },

    /// The vendor's compiler could not be started.
    #[error(
        "the CANN compiler was not found (tried {}). Install CANN and source its `set_env.sh`, \
         or use the host model",
        tried.join(", ")
    )]
    #[non_exhaustive]
    NoCann { tried: Vec<String> },

    /// The environment names no folder in which builds can be kept.
    #[error("there is no home folder to cache builds in; set TILEPIPE_CACHE_DIR")]
    NoCacheFolder,

    /// The sources hold nothing to compile.
    #[error("there is nothing to compile: no source ends in .asc, .cpp or .cc")]
    NoSources,

    /// A source's name is not a plain relative path.
    #[error("the source name {name:?} is not a relative path inside the project")]
    #[non_exhaustive]
    SourceName { name: String },

    /// The compiler or the linker refused the sources.
    #[error("the Ascend C does not build:\n{diagnostics}")]
    #[non_exhaustive]
    Compile { diagnostics: String },

    /// The program broke a rule of the chip, and the host model stopped it.
    #[error("{report}")]
    #[non_exhaustive]
    Fault { report: String },

    /// The program failed in another way: it returned a status other than 0, or crashed.
    #[error("the program ended with {status}\n{stderr}")]
    #[non_exhaustive]
    Failed {
        status: ExitStatus,
        stdout: String,
        stderr: String,
    },

    /// A file could not be read, written or started.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io { path: PathBuf, source: io::Error },
}

/// Attaches a path to an I/O error.
pub(super) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, ToolchainError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, ToolchainError> {
        self.map_err(|source| ToolchainError::Io {
            path: path.to_owned(),
            source,
        })
    }
}
