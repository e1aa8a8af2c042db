//! Estimates of where a kernel's time goes on an Atlas A2.
//!
//! [`estimate`] lowers the kernel as the Ascend C backend does, and plays its instructions
//! and flags on a clock over the pipes of all cores. It does no arithmetic, so shapes are enough.
//! Every time is an estimate from a model: nothing here has run on an NPU.
#![forbid(unsafe_code)]

mod a2;
mod cost;
mod engine;
mod report;
mod workload;

pub use report::{LineUsage, MemoryUsage, PipeUsage, Profile, Timeline, Traffic, Unit};
use tilepipe_lowering::{Program, lower};
use tilepipe_tile::error::{ChipError, ErrorKind};
use tilepipe_tile::{Architecture, Chip, Error, Kernel, Result};
pub use workload::Workload;

/// About a minute of the clock's own work.
const STEP_LIMIT: u64 = 1 << 30;

/// Estimates the time of `kernel` on `chip`, which must be an Atlas A2.
pub fn estimate<K: Kernel>(kernel: &K, chip: &Chip, workload: &Workload<'_>) -> Result<Profile> {
    require_model(chip)?;
    time(&lower(kernel, chip, workload.shapes())?, workload)
}

fn require_model(chip: &Chip) -> Result<()> {
    if chip.architecture() == Architecture::AtlasA2 {
        return Ok(());
    }
    let lack = format!("the clock knows the Atlas A2, and not the {}", chip.name());
    Err(ChipError::Unsupported(lack).into())
}

fn time(program: &Program, workload: &Workload<'_>) -> Result<Profile> {
    let run = (workload.check()).and_then(|()| engine::run(program, workload, STEP_LIMIT));
    let run = run.map_err(|error| error.in_kernel(&program.name))?;
    Ok(Profile::new(program, run))
}

/// Why the clock stopped. It is the source of an [`ErrorKind::Device`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum ProfileError {
    #[error("deadlock: pipe {pipe} waits for {awaited}, which nothing will ever set")]
    Deadlock { pipe: String, awaited: String },
    #[error("{message}{}", hint(.assumed))]
    Fault {
        message: String,
        assumed: Vec<String>,
    },
    #[error("the launch takes more than {steps} steps to time; profile a part of it, and scale")]
    TooLong { steps: u64 },
}

fn hint(assumed: &[String]) -> String {
    match assumed {
        [] => String::new(),
        names => format!("; the values of `{}` were assumed", names.join("`, `")),
    }
}

impl From<ProfileError> for ErrorKind {
    fn from(error: ProfileError) -> Self {
        Self::Device(Box::new(error))
    }
}

impl ProfileError {
    /// The one inside `error`, if it holds one.
    pub fn of(error: &Error) -> Option<&Self> {
        match error.kind() {
            ErrorKind::Device(source) => source.downcast_ref(),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
