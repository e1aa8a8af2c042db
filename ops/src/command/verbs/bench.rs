//! `tilepipe bench`.

use std::time::{Duration, Instant};

use crate::command::arguments::{Bench, ShapesAlone};
use crate::command::failure::{Failure, Outcome};
use crate::command::progress::Progress;
use crate::command::{AnyOp, print};
use crate::{AnyDevice, Cpu};

/// Without `--repeat`, calls go on until both of these are reached.
const USUAL_TIME: Duration = Duration::from_secs(1);
const FEWEST_CALLS: usize = 3;

pub fn bench(arguments: &Bench) -> Outcome {
    let source = (&arguments.source, &ShapesAlone::default());
    let repeat = arguments.repeat.map(|count| count.get() as usize);
    let mut times = super::with_case(source, "timing", |case, progress| {
        let mut op = case.op()?;
        op.prepare_timing(arguments.prepacked)?;
        time_calls(&*op, repeat, progress)
    })?;
    times.sort();
    let milliseconds = |time: Duration| time.as_nanos() as f64 / 1e6;
    let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;
    let report = serde_json::json!({
        "min_ms": milliseconds(times[0]),
        "median_ms": milliseconds(median),
        "repeat": times.len(),
        "threads": rayon::current_num_threads(),
    });
    print(&report.to_string())
}

fn time_calls(
    op: &dyn AnyOp,
    repeat: Option<usize>,
    progress: &Progress,
) -> Outcome<Vec<Duration>> {
    let mut times = Vec::new();
    (times.try_reserve_exact(repeat.unwrap_or(0)))
        .map_err(|_| Failure::bad_input("--repeat is too large to keep every time"))?;
    repeat.inspect(|&total| progress.expect_steps(total));
    // This first call is untimed: it maps the output's pages and wakes the threads.
    let cpu = AnyDevice::Cpu(Cpu::new());
    let mut outputs = op.run_on(&cpu)?;
    let first = Instant::now();
    let is_enough = |calls| match repeat {
        Some(repeat) => calls == repeat,
        None => calls >= FEWEST_CALLS && first.elapsed() >= USUAL_TIME,
    };
    while !is_enough(times.len()) {
        let start = Instant::now();
        op.run_into(&cpu, &mut outputs)?;
        times.push(start.elapsed());
        progress.step();
    }
    Ok(times)
}
