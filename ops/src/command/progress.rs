//! A status line for long runs, on a terminal only.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::failure::Outcome;

const INTERVAL: Duration = Duration::from_millis(500);

/// Counts the steps of a run.
pub struct Progress(ProgressBar);

impl Progress {
    /// Runs `work`, showing `label`, the steps done and the time so far.
    pub fn during<R>(label: &str, work: impl FnOnce(&Self) -> R) -> R {
        let bar = ProgressBar::no_length().with_style(style("{msg}: {elapsed}"));
        let progress = Self(bar.with_message(label.to_owned()));
        if !progress.0.is_hidden() {
            progress.0.enable_steady_tick(INTERVAL);
        }
        let result = work(&progress);
        progress.0.finish_and_clear();
        result
    }

    pub fn expect_steps(&self, total: usize) {
        self.0.set_length(total as u64);
        self.0.set_style(style("{msg}: {pos} of {len}, {elapsed}"));
    }

    pub fn step(&self) {
        self.0.inc(1);
    }

    /// Prints a line of results without mixing it into the status line.
    pub fn print(&self, line: &str) -> Outcome {
        self.0.suspend(|| super::print(line))
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
