//! Building through CMake, which is how the vendor's toolkit offers its modes that need no NPU.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::compiler::run_step;
use super::{Sources, ToolchainError};

/// Where a program that CANN has built runs its kernels: the vendor's `CMAKE_ASC_RUN_MODE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunMode {
    /// On the host, compiled as ordinary C++ against the vendor's CPU library.
    Cpu,
    /// On the host, in the vendor's simulator of the chip.
    Sim,
    /// On a card.
    Npu,
}

impl fmt::Display for RunMode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Cpu => "cpu",
            Self::Sim => "sim",
            Self::Npu => "npu",
        })
    }
}

/// Returns the path of the program.
pub(super) fn build(
    scratch: &Path,
    sources: &Sources,
    mode: RunMode,
    defines: &[String],
) -> Result<PathBuf, ToolchainError> {
    sources.write(scratch, str::to_owned)?;
    let cmake =
        |arguments: &[&str]| run_step(Command::new("cmake").current_dir(scratch).args(arguments));
    let mode = format!("-DCMAKE_ASC_RUN_MODE={mode}");
    let flags = format!("-DCMAKE_ASC_FLAGS={}", defines.join(" "));
    cmake(&["-S", ".", "-B", "build", &mode, &flags])?;
    cmake(&["--build", "build", "--target", "demo"])?;
    Ok(scratch.join("build/demo"))
}
