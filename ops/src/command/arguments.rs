//! The command line.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tilepipe_tile::DType;

use crate::call::options::OptionValue;

/// Runs tile kernels on the CPU, in an emulator of Ascend AI Cores, or as Ascend C.
///
/// Exit status: 0 for success, 1 for a mismatch or a kernel fault, 2 for bad input.
#[derive(Parser)]
#[command(name = "tilepipe", version)]
pub struct CommandLine {
    #[command(subcommand)]
    pub verb: Verb,
    /// The number of threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Run an op and write its outputs
    Run(Run),
    /// Compare results with each file's `expected.*` tensors, or else with the CPU
    Check(Check),
    /// Write an op as an Ascend C project
    Emit(Emit),
    /// Estimate an op's time on an Atlas A2
    Profile(Profile),
    /// Time an op on the CPU
    Bench(Bench),
    /// Build hand-written Ascend C against the host model, and run it
    Simulate(super::verbs::Simulate),
    /// Try every op with the vendor's toolkit, and write a report (untested with the toolkit)
    Selftest(super::verbs::Selftest),
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub source: Source,
    /// The file to write: safetensors, or by its extension .npz or .npy
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    #[command(flatten)]
    pub target: Target,
    /// With `--backend ascendc`: run this emitted project as it now stands
    #[arg(long, value_name = "DIR")]
    pub project: Option<PathBuf>,
    /// Replace OUT even if it is an input or read-only
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Check {
    /// Case files, or folders to search for .safetensors and .npz files
    #[arg(value_name = "PATH", required_unless_present = "input")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct Emit {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub shapes: ShapesAlone,
    #[command(flatten)]
    pub bin: Bin,
    /// The project's folder; the kernel is DIR/kernel.asc
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// Name the C++ symbols and the PyTorch op after this, instead of the kernel
    #[arg(long, value_name = "NAME")]
    pub name: Option<String>,
    /// Replace files there even if they have been edited
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub shapes: ShapesAlone,
    /// Print one JSON object instead of a table
    #[arg(long)]
    pub json: bool,
    /// Write a trace for Perfetto
    #[arg(long, value_name = "OUT")]
    pub trace: Option<PathBuf>,
    /// Write the timeline as a picture
    #[arg(long, value_name = "OUT")]
    pub svg: Option<PathBuf>,
    /// Replace those files even if they are inputs or read-only
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub source: Source,
    /// The number of timed calls [default: as many as take about a second]
    #[arg(long, value_name = "R")]
    pub repeat: Option<NonZeroU32>,
    /// Pack weights once, untimed
    #[arg(long)]
    pub prepacked: bool,
}

#[derive(Args)]
pub struct Source {
    /// The inputs, op and options: a safetensors, .npz or .npy file
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
}

impl Source {
    /// Every file that is read.
    pub fn paths(&self) -> Vec<PathBuf> {
        let tensors = self.overrides.input.iter().map(|(_, path)| path.into());
        self.file.iter().cloned().chain(tensors).collect()
    }
}

#[derive(Args)]
pub struct Overrides {
    /// The op, in place of the one in the file
    #[arg(long, value_name = "NAME")]
    pub op: Option<String>,
    /// An option, in place of the one in the file
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
    /// A tensor from a file of its own, such as a .npy file
    #[arg(long, value_name = "NAME=PATH", value_parser = pair)]
    pub input: Vec<(String, String)>,
    /// An input that the kernel reads from its output, which starts as a copy of it
    #[arg(long, value_name = "NAME")]
    pub in_place: Option<String>,
}

#[derive(Args, Default)]
pub struct ShapesAlone {
    /// An input's shape, in place of a file. Add `:bool` or the like for another element type
    #[arg(long, value_name = "NAME=2x3x4", value_parser = shape)]
    pub shape: Vec<NamedShape>,
    /// The element type of those inputs: f32, f16 or bf16 [default: f32]
    #[arg(long, requires = "shape", value_parser = dtype)]
    pub dtype: Option<DType>,
}

#[derive(Clone)]
pub struct NamedShape {
    pub name: String,
    pub shape: Vec<usize>,
    pub dtype: Option<DType>,
}

#[derive(Args)]
pub struct Target {
    /// Where the kernel runs
    #[arg(long, value_name = "B", default_value = "cpu", ignore_case = true)]
    pub backend: Backend,
    #[command(flatten)]
    pub bin: Bin,
}

/// Which Atlas A2 is meant.
#[derive(Args, Clone, Copy)]
pub struct Bin {
    /// Plan for an Atlas A2 with this many cube cores; smaller bins have 20
    #[arg(long, value_name = "N", default_value_t = 24, value_parser = clap::value_parser!(u8).range(1..=24))]
    pub cube_cores: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    /// The fast CPU device
    Cpu,
    /// The CPU, under the rules of an Atlas A2
    Emulator,
    /// Emitted Ascend C, built with the system's C++ compiler against the host model
    #[value(alias = "ascend-c", alias = "ascend_c")]
    Ascendc,
    /// The same source, built with CANN and run on an NPU (untested on hardware)
    Npu,
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("there is no `=`")?;
    Ok((name.trim().into(), value.into()))
}

fn dtype(text: &str) -> Result<DType, String> {
    DType::parse(text).ok_or_else(|| format!("the type must be {}", DType::expected()))
}

fn shape(text: &str) -> Result<NamedShape, String> {
    let (name, value) = pair(text)?;
    let (lengths, dtype) = match value.split_once(':') {
        Some((lengths, name)) => (lengths, Some(dtype(name)?)),
        None => (value.as_str(), None),
    };
    let parse = |length| usize::parse(length).ok_or_else(|| format!("{length:?} is not a length"));
    let shape = match lengths {
        "" => Vec::new(),
        _ => lengths
            .split(['x', 'X', '×', ','])
            .map(parse)
            .collect::<Result<_, _>>()?,
    };
    Ok(NamedShape { name, shape, dtype })
}
