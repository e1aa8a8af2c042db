//! `tilepipe selftest`: every built-in op through the vendor's toolkit, against the CPU.

mod report;
mod samples;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use report::Report;
use tilepipe_ascendc::toolchain::RunMode;

use super::check::compare_with_cpu;
use crate::command::arguments::Bin;
use crate::command::failure::{Failure, Outcome};
use crate::command::files::{self, Replacement};
use crate::command::{names, print};
use crate::{AnyDevice, AscendC, OPS};

#[derive(Args)]
pub struct Selftest {
    /// The ops to try [default: all]
    #[arg(value_name = "OP")]
    ops: Vec<String>,
    /// Where the kernels run
    #[arg(long)]
    mode: Mode,
    #[command(flatten)]
    bin: Bin,
    /// The report, in Markdown
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// The toolkit's CPU mode, which needs no card
    Cpu,
    /// The toolkit's simulator, which needs no card and is slow
    Sim,
    /// The card that ASCEND_DEVICE_ID names, or card 0
    Npu,
    /// Our own model, with no toolkit
    HostModel,
}

pub fn selftest(options: &Selftest) -> Outcome {
    let samples = samples::of_ops(&chosen_ops(&options.ops)?)?;
    files::check_output(&options.output, &[], false)?;
    let device = match options.mode {
        Mode::Cpu => AscendC::cann(RunMode::Cpu),
        Mode::Sim => AscendC::cann(RunMode::Sim),
        Mode::Npu => AscendC::cann(RunMode::Npu),
        Mode::HostModel => AscendC::host_model(),
    };
    let device = device.with_chip(options.bin.chip());
    let mut report = Report::new(&device, &samples)?;
    let save = |report: &Report<'_>| {
        Replacement::write(&options.output, |file| write!(file, "{report}"))?.commit()
    };
    let device = AnyDevice::AscendC(device);
    for sample in &samples {
        // A kernel that hangs must leave a report too.
        save(&report)?;
        let verdict = samples::load(sample).and_then(|case| compare_with_cpu(&case, &device));
        let word = if verdict.is_ok() { "ok  " } else { "FAIL" };
        print(&format!("{word}  {sample}"))?;
        report.add(verdict);
    }
    save(&report)?;
    print(&format!(
        "{}; the report is {}",
        report.summary(),
        options.output.display()
    ))?;
    match report.failed() {
        0 => Ok(()),
        _ => Err(Failure::fault(report.summary()).reported()),
    }
}

fn chosen_ops(given: &[String]) -> Outcome<Vec<&'static str>> {
    let all: Vec<_> = OPS.iter().map(|&(name, _)| name).collect();
    if given.is_empty() {
        return Ok(all);
    }
    (given.iter())
        .map(|name| Ok(all[names::find("an op", name, &all)?]))
        .collect()
}
