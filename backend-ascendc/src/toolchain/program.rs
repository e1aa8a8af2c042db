//! A built program and its runs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::error::{AtPath, ToolchainError};

/// How every report of the host model begins.
const FAULT_MARKER: &str = "host model fault:";

/// An executable in the cache.
#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    variables: Vec<(String, String)>,
    folder: Option<PathBuf>,
}

/// What a successful run printed.
#[derive(Clone, Debug)]
pub struct Output {
    stdout: String,
    stderr: String,
}

impl Output {
    /// Standard output as text.
    pub fn stdout(&self) -> String {
        self.stdout.clone()
    }

    /// Standard error, which holds the host model's warnings.
    pub fn stderr(&self) -> &str {
        &self.stderr
    }
}

impl Program {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            variables: Vec::new(),
            folder: None,
        }
    }

    /// Where the executable is. It needs no other file, so it can be copied elsewhere.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the host model supplies the barriers and flags that the vendor's compiler inserts
    /// under `--cce-auto-sync`. Otherwise `TILEPIPE_MODEL_AUTO_SYNC` decides, and the default is off.
    #[must_use]
    pub fn auto_sync(self, enabled: bool) -> Self {
        self.variable("TILEPIPE_MODEL_AUTO_SYNC", if enabled { "1" } else { "0" })
    }

    /// Sets an environment variable for its runs, such as one of the host model's options.
    #[must_use]
    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Runs it in this folder instead of the current one.
    #[must_use]
    pub fn working_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// A command that starts it with these settings, for a caller that wants its output as it comes.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.envs(self.variables.iter().cloned());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    /// Runs it to the end.
    ///
    /// A broken rule of the chip is [`ToolchainError::Fault`]; any other status but 0 is
    /// [`ToolchainError::Failed`].
    pub fn run<Argument: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = Argument>,
    ) -> Result<Output, ToolchainError> {
        if let Some(folder) = &self.folder {
            folder.metadata().at(folder)?;
        }
        let mut command = self.command();
        command.args(arguments).stdin(Stdio::null());
        let finished = command.output().at(&self.path)?;
        let output = Output {
            stdout: String::from_utf8_lossy(&finished.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&finished.stderr).into_owned(),
        };
        match (finished.status.code(), output.stderr.find(FAULT_MARKER)) {
            (Some(0), _) => Ok(output),
            (Some(1), Some(start)) => Err(ToolchainError::Fault {
                report: output.stderr[start..].trim_end().to_owned(),
            }),
            _ => Err(ToolchainError::Failed {
                status: finished.status,
                stdout: output.stdout,
                stderr: output.stderr,
            }),
        }
    }
}
