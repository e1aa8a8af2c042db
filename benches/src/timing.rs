//! Timing on a machine that is never quite quiet.

use std::time::{Duration, Instant};

use crate::Result;

const ROUNDS: usize = 4;
const TURN: Duration = Duration::from_millis(150);

/// Something to time.
pub type Run<'a> = Box<dyn FnMut() -> Result + Send + 'a>;

/// The shortest time of each run, in seconds. They take turns, so that a slow spell of the machine
/// falls on all alike.
pub fn shortest(runs: &mut [Run<'_>]) -> Result<Vec<f64>> {
    let mut best = vec![f64::INFINITY; runs.len()];
    for _ in 0..ROUNDS {
        for (run, best) in runs.iter_mut().zip(&mut best) {
            let turn = Instant::now();
            while turn.elapsed() < TURN {
                let start = Instant::now();
                run()?;
                *best = best.min(start.elapsed().as_secs_f64());
            }
        }
    }
    Ok(best)
}
