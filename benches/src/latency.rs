//! What a call costs when there is almost nothing to do.

use std::hint::black_box;

use ndarray::Array1;
use rayon::ThreadPoolBuilder;

use crate::timing::{Run, shortest};
use crate::workload::random;
use crate::{Case, Op, Result, Workload};

const COLS: usize = 1024;
/// Calls for each reading of the clock.
const CALLS: usize = 1000;

/// Times tiny ops with every thread and with one, and RMS norm beside a plain loop.
pub fn print() -> Result {
    let single = ThreadPoolBuilder::new().num_threads(1).build()?;
    let ops = [
        Op::RmsNorm([1, COLS]),
        Op::Add([1, COLS]),
        Op::Softmax([1, COLS]),
        Op::Matmul([1, 64, 64]),
        Op::Attention([1, 1, 1, 1, 16, 64]),
    ];
    println!("| Case | All threads, µs | 1 thread, µs | Plain loop, µs |");
    println!("|---|--:|--:|--:|");
    for case in ops.map(Case::from) {
        let mut alone = repeated(Workload::new(case)?.into_run());
        let mut runs = vec![
            repeated(Workload::new(case)?.into_run()),
            Box::new(|| single.install(&mut alone)),
        ];
        if matches!(case.op, Op::RmsNorm(_)) {
            runs.push(repeated(plain_rms_norm()));
        }
        let seconds = shortest(&mut runs)?;
        let cell = |at: usize| {
            let microseconds = seconds.get(at).map(|time| time * 1e6 / CALLS as f64);
            microseconds.map_or(String::new(), |time| format!("{time:.2}"))
        };
        println!("| {case} | {} | {} | {} |", cell(0), cell(1), cell(2));
    }
    Ok(())
}

fn repeated(mut run: Run<'static>) -> Run<'static> {
    Box::new(move || (0..CALLS).try_for_each(|_| run()))
}

/// RMS norm as anyone would write it on slices.
fn plain_rms_norm() -> Run<'static> {
    let [x, weight, mut out] = [[COLS]; 3].map(random).map(|row: Array1<f32>| row.to_vec());
    Box::new(move || {
        let x = black_box(x.as_slice());
        let mean_square = x.iter().map(|x| x * x).sum::<f32>() / x.len() as f32;
        let scale = (mean_square + 1e-5).sqrt().recip();
        for ((out, x), weight) in out.iter_mut().zip(x).zip(&weight) {
            *out = x * scale * weight;
        }
        black_box(&mut out);
        Ok(())
    })
}
