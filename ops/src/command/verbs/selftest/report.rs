//! The report of a self-test, as Markdown to paste into an issue.

use std::env::consts::{ARCH, OS};
use std::fmt;

use crate::command::failure::{Failure, Outcome};
use crate::{AscendC, Device};

/// What is kept of a failure. A compiler's first errors say the most, and an issue's size is limited.
const MOST_CHARACTERS: usize = 1200;

pub struct Report<'a> {
    setting: String,
    samples: &'a [&'a str],
    /// Those of the first samples.
    verdicts: Vec<Outcome>,
}

impl<'a> Report<'a> {
    pub fn new(device: &AscendC, samples: &'a [&'a str]) -> Outcome<Self> {
        let toolchain = device.toolchain().map_err(Failure::bad_input)?;
        let setting = format!(
            "tilepipe {} on {OS} {ARCH}, device `{}`, planned for {} cube cores. The compiler:\n\n{}",
            env!("CARGO_PKG_VERSION"),
            device.name(),
            device.chip().cube_cores(),
            quoted(toolchain.compiler_version())
        );
        Ok(Self {
            setting,
            samples,
            verdicts: Vec::new(),
        })
    }

    pub fn add(&mut self, verdict: Outcome) {
        self.verdicts.push(verdict);
    }

    pub fn failed(&self) -> usize {
        self.verdicts
            .iter()
            .filter(|verdict| verdict.is_err())
            .count()
    }

    pub fn summary(&self) -> String {
        let failed = self.failed();
        format!("{} passed, {failed} failed", self.verdicts.len() - failed)
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "# tilepipe selftest: {}\n\n{}",
            self.summary(),
            self.setting
        )?;
        writeln!(out, "| Result | Case |\n|---|---|")?;
        for (index, sample) in self.samples.iter().enumerate() {
            let result = match self.verdicts.get(index) {
                Some(Ok(())) => "ok",
                Some(Err(_)) => "**failed**",
                None if index == self.verdicts.len() => "**did not finish**",
                None => "not run",
            };
            writeln!(out, "| {result} | `{sample}` |")?;
        }
        for (sample, verdict) in self.samples.iter().zip(&self.verdicts) {
            if let Err(failure) = verdict {
                write!(out, "\n`{sample}`\n\n{}", quoted(&failure.to_string()))?;
            }
        }
        Ok(())
    }
}

/// The start of `text`, as an indented block of code.
fn quoted(text: &str) -> String {
    let start: String = text.trim().chars().take(MOST_CHARACTERS).collect();
    start.lines().map(|line| format!("    {line}\n")).collect()
}
