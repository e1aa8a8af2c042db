//! The memory that an op needs beyond its inputs and output:
//! `cargo run --release -p tilepipe-benches --bin memory`.
//!
//! This is a program of its own because counting allocations would slow the timed benchmarks.

use std::process::Command;

use clap::Parser;
use peak_alloc::PeakAlloc;
use tilepipe_benches::{Case, Op, Result, Workload};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// Prints the most heap memory that each op holds beyond its inputs and output.
#[derive(Parser)]
struct Arguments {
    /// Keep the cases that contain this
    #[arg(
        long,
        default_value = "",
        hide_default_value = true,
        value_name = "TEXT"
    )]
    only: String,
    /// Measure just this case. Each has a new process, so that none inherits another's buffers.
    #[arg(long, hide = true)]
    case: Option<String>,
}

fn cases() -> impl Iterator<Item = Case> {
    let long = Op::CausalAttention([1, 1, 1, 32768, 64]).into();
    std::iter::once(long)
        .chain(Case::usual(""))
        .chain(Case::of_many_tiles(""))
}

fn measure(case: Case) -> Result<f64> {
    let mut workload = Workload::new(case)?;
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    workload.run()?;
    Ok(HEAP.peak_usage().saturating_sub(before) as f64 / 1e6)
}

fn measure_apart(case: Case) -> Result<String> {
    let mut command = Command::new(std::env::current_exe()?);
    let output = command.args(["--case", &case.to_string()]).output()?;
    if !output.status.success() {
        return Err(format!("{case}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn main() -> Result {
    let arguments = Arguments::parse();
    if let Some(name) = arguments.case {
        let mut all = cases().flat_map(|case| [case, case.tenfold()]);
        let case = all.find(|case| case.to_string() == name);
        print!("{:.2}", measure(case.ok_or("no such case")?)?);
        return Ok(());
    }
    println!("| Case | Extra MB | Extra MB at ten times the work |");
    println!("|---|--:|--:|");
    for case in cases().filter(|case| case.to_string().contains(&arguments.only)) {
        let (usual, tenfold) = (measure_apart(case)?, measure_apart(case.tenfold())?);
        println!("| {case} | {usual} | {tenfold} |");
    }
    Ok(())
}
