//! Times tilepipe's ops: `cargo run --release -p tilepipe-benches -- --help`.

use std::num::NonZero;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use tilepipe_benches::{Case, Result, fresh, fusion, growth, latency, scaling, shares};
use tilepipe_cpu::Isa;

/// Times tilepipe's ops, and prints a Markdown table. TILEPIPE_ISA picks the instruction set.
#[derive(Parser)]
struct Arguments {
    #[arg(value_enum, default_value_t = Benchmark::Shares)]
    benchmark: Benchmark,
    /// Keep the cases that contain this, for shares, scaling and growth
    #[arg(
        long,
        default_value = "",
        hide_default_value = true,
        value_name = "TEXT"
    )]
    only: String,
    /// Threads in the pool [default: one for each core]
    #[arg(long)]
    threads: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// Each op's share of the FMA peak or of the memory bandwidth, beside gemm and ndarray
    Shares,
    /// One thread against all
    Scaling,
    /// The usual sizes against ten times the work
    Growth,
    /// Tiny ops
    Latency,
    /// Fused attention against matmul, softmax and matmul
    Fusion,
    /// A new output against a reused one
    Fresh,
}

fn cpu_name() -> Option<String> {
    let description = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let field = |name| {
        let line = description.lines().find(|line| line.starts_with(name))?;
        Some(line.split_once(':')?.1.trim())
    };
    Some(format!(
        "{} (family {})",
        field("model name")?,
        field("cpu family")?
    ))
}

fn run(arguments: &Arguments) -> Result {
    let mut cases = Case::usual(&arguments.only);
    if let Benchmark::Growth = arguments.benchmark {
        cases.extend(Case::of_many_tiles(&arguments.only));
    }
    if cases.is_empty() {
        return Err(format!("no case contains `{}`", arguments.only).into());
    }
    let threads = arguments.threads.map_or(0, NonZero::get);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?;
    println!(
        "{}, {}, {} threads.\n",
        cpu_name().as_deref().unwrap_or("Unknown CPU"),
        Isa::detect()?,
        pool.current_num_threads()
    );
    pool.install(|| match arguments.benchmark {
        Benchmark::Shares => shares::print(&cases),
        Benchmark::Scaling => scaling::print(&cases),
        Benchmark::Growth => growth::print(&cases),
        Benchmark::Latency => latency::print(),
        Benchmark::Fusion => fusion::print(),
        Benchmark::Fresh => fresh::print(),
    })
}

fn main() -> ExitCode {
    let outcome = run(&Arguments::parse()).inspect_err(|error| eprintln!("error: {error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
