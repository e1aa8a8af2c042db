//! A status line for long runs, on a terminal only.

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::failure::Outcome;

const INTERVAL: Duration = Duration::from_millis(500);

/// Counts the steps of a run.
pub struct Progress {
    done: AtomicUsize,
    total: AtomicUsize,
    /// The width of the status line now on the screen.
    shown: Mutex<usize>,
}

impl Progress {
    /// Runs `work`. If it takes long, shows `label`, the steps done and the time so far.
    pub fn during<R>(label: &str, work: impl FnOnce(&Self) -> R) -> R {
        let progress = Self {
            done: AtomicUsize::new(0),
            total: AtomicUsize::new(0),
            shown: Mutex::new(0),
        };
        if !stderr().is_terminal() {
            return work(&progress);
        }
        let (start, progress) = (Instant::now(), &progress);
        thread::scope(|scope| {
            let (_running, finished) = channel::<()>();
            // Without a thread to spare, the work goes on unwatched.
            _ = thread::Builder::new().spawn_scoped(scope, move || {
                while finished.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    progress.show(&progress.status(label, start), || ());
                }
                progress.show("", || ());
            });
            work(progress)
        })
    }

    pub fn expect_steps(&self, total: usize) {
        self.total.store(total, Ordering::Relaxed);
    }

    pub fn step(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }

    /// Prints a line of results without mixing it into the status line.
    pub fn print(&self, line: &str) -> Outcome {
        self.show("", || super::print(line))
    }

    fn status(&self, label: &str, start: Instant) -> String {
        let (done, seconds) = (self.done.load(Ordering::Relaxed), start.elapsed().as_secs());
        match self.total.load(Ordering::Relaxed) {
            0 => format!("{label}: {seconds} s"),
            total => format!("{label}: {done} of {total}, {seconds} s"),
        }
    }

    /// Replaces the status line, and calls `then` before anyone else can.
    fn show<R>(&self, status: &str, then: impl FnOnce() -> R) -> R {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if *shown > 0 || !status.is_empty() {
            _ = write!(stderr(), "\r{:width$}\r{status}", "", width = *shown);
        }
        *shown = status.len();
        then()
    }
}
