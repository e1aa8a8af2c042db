//! Timing on a machine that is never quite quiet.

use std::time::{Duration, Instant};

use crate::Result;

const ROUNDS: usize = 4;
const TURN: Duration = Duration::from_millis(150);

/// Something to time.
pub type Run<'a> = Box<dyn FnMut() -> Result + Send + 'a>;

/// Each run's shortest time in each round, in seconds. The runs take turns, so that a slow spell of
/// the machine falls on all alike.
pub fn rounds(runs: &mut [Run<'_>]) -> Result<Vec<[f64; ROUNDS]>> {
    let mut times = vec![[f64::INFINITY; ROUNDS]; runs.len()];
    for round in 0..ROUNDS {
        for (run, times) in runs.iter_mut().zip(&mut times) {
            let turn = Instant::now();
            while turn.elapsed() < TURN {
                let start = Instant::now();
                run()?;
                times[round] = times[round].min(start.elapsed().as_secs_f64());
            }
        }
    }
    Ok(times)
}

/// Each run's shortest time in all [`rounds`].
pub fn shortest(runs: &mut [Run<'_>]) -> Result<Vec<f64>> {
    Ok(rounds(runs)?.into_iter().map(least).collect())
}

pub fn least(values: [f64; ROUNDS]) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

pub fn most(values: [f64; ROUNDS]) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}
