//! Trying a kernel's candidate tilings.

use std::fmt;
use std::time::{Duration, Instant};

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Argument, Arguments, Device, Error, Kernel, Result};

/// Candidates take turns, so that a slow spell of the machine falls on all alike.
const ROUNDS: u32 = 4;

/// Finds the fastest of some candidates, such as tile sizes, by timing a kernel made from each.
///
/// A candidate that is refused, say because it overflows UB, is noted and passed over. Results are
/// not compared: check the winner as you would any kernel.
///
/// ```
/// use tilepipe_cpu::{Cpu, Tuner};
/// use tilepipe_tile::{Arguments, Kernel, Result};
///
/// fn best_rows<K: Kernel>(with_rows: fn(usize) -> K, arguments: Arguments<'_>) -> Result<usize> {
///     let tuner = Tuner::new([8, 16, 32, 64], |&rows| with_rows(rows));
///     let tuning = tuner.on_device(&Cpu::new(), arguments)?;
///     println!("{tuning}");
///     Ok(*tuning.best())
/// }
/// ```
#[derive(Debug)]
pub struct Tuner<C, K> {
    candidates: Vec<(C, K)>,
    time_for_each: Duration,
}

/// What a [`Tuner`] found. Its `Display` lists the trials.
#[derive(Debug)]
pub struct Tuning<C> {
    trials: Vec<(C, Result<Duration>)>,
}

impl<C, K: Kernel> Tuner<C, K> {
    /// `kernel` makes the kernel that a candidate stands for.
    pub fn new(candidates: impl IntoIterator<Item = C>, kernel: impl Fn(&C) -> K) -> Self {
        let with_kernel = |candidate| {
            let kernel = kernel(&candidate);
            (candidate, kernel)
        };
        Self {
            candidates: candidates.into_iter().map(with_kernel).collect(),
            time_for_each: Duration::from_millis(100),
        }
    }

    /// How long [`on_device`](Self::on_device) times each candidate: 100 ms unless this is called.
    /// Each is launched at least four times.
    #[must_use]
    pub fn time_for_each(mut self, time: Duration) -> Self {
        self.time_for_each = time;
        self
    }

    /// Compares the shortest launch of each on `device`. The outputs are written many times, so an
    /// in-out tensor ends up with no useful values.
    ///
    /// If every candidate is refused, the error is the first one's.
    pub fn on_device(
        self,
        device: &impl Device,
        mut arguments: Arguments<'_>,
    ) -> Result<Tuning<C>> {
        let mut times: Vec<_> = self.candidates.iter().map(|_| Ok(Duration::MAX)).collect();
        for _ in 0..ROUNDS {
            for ((_, kernel), time) in self.candidates.iter().zip(&mut times) {
                if let Ok(shortest) = *time {
                    let launch = || device.launch(kernel, reborrow(&mut arguments));
                    let turn = shortest_within(self.time_for_each / ROUNDS, launch);
                    *time = turn.map(|turn| turn.min(shortest));
                }
            }
        }
        let candidates = self.candidates.into_iter().map(|(candidate, _)| candidate);
        Tuning::new(candidates.zip(times).collect())
    }

    /// Compares the [estimates](crate::Emulator::profile) of each on the emulator's chip, which
    /// need only shapes and are the same every time.
    ///
    /// If every candidate is refused, the error is the first one's.
    #[cfg(feature = "emulator")]
    pub fn on_clock<'a>(
        self,
        emulator: &crate::Emulator,
        tensors: impl Into<crate::profile::Workload<'a>>,
    ) -> Result<Tuning<C>> {
        use rayon::prelude::*;

        let workload = tensors.into();
        let (candidates, kernels): (Vec<_>, Vec<_>) = self.candidates.into_iter().unzip();
        let estimate = |kernel: &K| {
            let profile = emulator.profile(kernel, workload.clone())?;
            Ok(Duration::from_secs_f64(profile.microseconds / 1e6))
        };
        let times: Vec<_> = kernels.par_iter().map(estimate).collect();
        Tuning::new(candidates.into_iter().zip(times).collect())
    }
}

fn shortest_within(time: Duration, mut launch: impl FnMut() -> Result<()>) -> Result<Duration> {
    let (first, mut shortest) = (Instant::now(), Duration::MAX);
    loop {
        let start = Instant::now();
        launch()?;
        shortest = shortest.min(start.elapsed());
        if first.elapsed() >= time {
            return Ok(shortest);
        }
    }
}

fn reborrow<'a>(arguments: &'a mut Arguments<'_>) -> Arguments<'a> {
    (arguments.iter_mut()).fold(Arguments::new(), |shorter, (name, argument)| {
        let argument = match argument {
            Argument::Input(view) => Argument::Input(view.view()),
            Argument::Output(view) => Argument::Output(view.view_mut()),
        };
        shorter.with(name.clone(), argument)
    })
}

impl<C> Tuning<C> {
    fn new(mut trials: Vec<(C, Result<Duration>)>) -> Result<Self> {
        trials.sort_by_key(|(_, time)| *time.as_ref().unwrap_or(&Duration::MAX));
        if trials.first().is_some_and(|(_, time)| time.is_ok()) {
            return Ok(Self { trials });
        }
        let refusal = trials.into_iter().find_map(|(_, time)| time.err());
        Err(refusal.unwrap_or_else(|| {
            Error::from(ArgumentError::Option {
                option: "the number of candidates".into(),
                value: "0".into(),
                allowed: "at least 1".into(),
            })
        }))
    }

    /// The fastest candidate; of several that tie, the first.
    pub fn best(&self) -> &C {
        &self.trials[0].0
    }

    /// Every candidate with its time, the fastest first, and then those that were refused.
    pub fn trials(&self) -> impl Iterator<Item = (&C, Result<Duration, &Error>)> {
        (self.trials.iter()).map(|(candidate, time)| (candidate, time.as_ref().copied()))
    }
}

impl<C: fmt::Debug> fmt::Display for Tuning<C> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trials().try_for_each(|(candidate, time)| match time {
            Ok(time) => {
                let microseconds = time.as_secs_f64() * 1e6;
                writeln!(formatter, "{microseconds:>10.1} µs  {candidate:?}")
            }
            Err(error) => {
                let message = error.kind().to_string();
                let reason = message.lines().next().unwrap_or_default();
                writeln!(formatter, "{:>13}  {candidate:?}: {reason}", "refused")
            }
        })
    }
}
