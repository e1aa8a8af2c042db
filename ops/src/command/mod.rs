//! The `tilepipe` command. It lives in the library so that it can take any op by name.

mod aliases;
mod any_op;
mod arguments;
mod case;
mod failure;
mod files;
mod names;
mod progress;
mod verbs;

use std::io::{self, Write};
use std::process::ExitCode;

pub(crate) use any_op::AnyOp;
use arguments::{CommandLine, Verb};
use clap::Parser;
use failure::{Failure, Outcome};
pub(crate) use names::suggest;

/// As much as a main thread has, since the command's own work runs in the pool too.
const STACK_BYTES: usize = 8 << 20;

/// Runs the command with the process's arguments.
pub fn main() -> ExitCode {
    match execute(&CommandLine::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            if !failure.is_reported() {
                print_aside(&format!("error: {failure}"));
            }
            ExitCode::from(failure.status())
        }
    }
}

fn execute(line: &CommandLine) -> Outcome {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(line.threads.unwrap_or(0).into())
        .stack_size(STACK_BYTES)
        .build()
        .map_err(|error| Failure::bad_input(error).about("the threads cannot be started"))?;
    pool.install(|| match &line.verb {
        Verb::Run(arguments) => verbs::run(arguments),
        Verb::Check(arguments) => verbs::check(arguments),
        Verb::Emit(arguments) => verbs::emit(arguments),
        Verb::Profile(arguments) => verbs::profile(arguments),
        Verb::Bench(arguments) => verbs::bench(arguments),
        Verb::Selftest(arguments) => verbs::selftest(arguments),
        Verb::Simulate(arguments) => verbs::simulate(arguments),
    })
}

/// Prints a line. A reader that has left, as `head` does, changes nothing about the exit status.
fn print(line: &str) -> Outcome {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints a line on standard error. If that fails, there is nowhere left to say so.
fn print_aside(line: &str) {
    _ = writeln!(io::stderr(), "{line}");
}
