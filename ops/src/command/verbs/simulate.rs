//! `tilepipe simulate`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use tilepipe_ascendc::toolchain::{Program, Sources, Toolchain, ToolchainError};

use crate::command::failure::{Failure, Outcome};
use crate::command::progress::Progress;

#[derive(Args)]
pub struct Simulate {
    /// A source with a `main`, or a folder whose .asc, .cpp and .cc files make one program
    path: PathBuf,
    /// A macro for every source
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Supply the barriers and flags that the vendor's compiler inserts by default
    #[arg(long)]
    auto_sync: bool,
    /// Only warn of these rules, by number
    #[arg(long, value_name = "RULES", value_delimiter = ',', value_parser = WARNABLE_RULES)]
    warn: Vec<String>,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

const WARNABLE_RULES: [&str; 9] = ["3", "4", "13", "16", "17", "18", "19", "27", "29"];

pub fn simulate(options: &Simulate) -> Outcome {
    let mut program = Progress::during("building", |_| build(options).map_err(failure))?;
    if options.auto_sync {
        program = program.auto_sync(true);
    }
    if !options.warn.is_empty() {
        program = program.variable("TILEPIPE_MODEL_WARN", &options.warn.join(","));
    }
    let status = program.command().args(&options.arguments).status()?;
    if status.success() {
        return Ok(());
    }
    Err(Failure::fault(format!("the program ended with {status}")))
}

fn build(options: &Simulate) -> Result<Program, ToolchainError> {
    let sources = if options.path.is_dir() {
        Sources::from_folder(&options.path)?
    } else {
        Sources::from_file(&options.path)?
    };
    let mut toolchain = Toolchain::host_model()?;
    for define in &options.define {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        toolchain = toolchain.define(name, value);
    }
    toolchain.build(&sources)
}

fn failure(error: ToolchainError) -> Failure {
    match error {
        ToolchainError::Compile { .. } => Failure::fault(error),
        _ => Failure::bad_input(error),
    }
}
