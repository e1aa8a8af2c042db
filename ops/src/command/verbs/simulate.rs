//! `tilepipe simulate`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use tilepipe_ascendc::toolchain::{Sources, Toolchain, ToolchainError};

use crate::command::failure::{Failure, Outcome};
use crate::command::print;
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
    /// Only compile, and print the compiler's arguments that link the result into other code
    #[arg(long, conflicts_with_all = ["auto_sync", "warn", "arguments"])]
    print_flags: bool,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

const WARNABLE_RULES: [&str; 9] = ["3", "4", "13", "16", "17", "18", "19", "27", "29"];

pub fn simulate(options: &Simulate) -> Outcome {
    if options.print_flags {
        return print_flags(options);
    }
    let mut program = build(options, Toolchain::build)?;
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

/// One a line: the include folder, and then the objects. Every project's `torch_op.py` relies on that.
fn print_flags(options: &Simulate) -> Outcome {
    let built = build(options, Toolchain::objects_for_model)?;
    print(&format!("-I{}", built.include_folder.display()))?;
    (built.objects.iter()).try_for_each(|object| print(&object.display().to_string()))
}

fn build<R>(
    options: &Simulate,
    step: fn(&Toolchain, &Sources) -> Result<R, ToolchainError>,
) -> Outcome<R> {
    let (toolchain, sources) = prepare(options).map_err(failure)?;
    Progress::during("building", |_| step(&toolchain, &sources).map_err(failure))
}

fn prepare(options: &Simulate) -> Result<(Toolchain, Sources), ToolchainError> {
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
    Ok((toolchain, sources))
}

fn failure(error: ToolchainError) -> Failure {
    match error {
        ToolchainError::Compile { .. } => Failure::fault(error),
        _ => Failure::bad_input(error),
    }
}
