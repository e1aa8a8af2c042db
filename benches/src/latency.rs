//! What a call costs when there is almost nothing to do.

use std::hint::black_box;

use ndarray::Array1;

use crate::timing::{Run, least, most, rounds};
use crate::workload::random;
use crate::{Case, Op, Result, Workload};

const COLS: usize = 1024;
/// Calls for each reading of the clock.
const CALLS: usize = 1000;

/// Times tiny ops, and RMS norm as a plain loop.
pub fn print() -> Result {
    let ops = [
        Op::Add([1, COLS]),
        Op::Softmax([1, COLS]),
        Op::Matmul([1, 64, 64]),
        Op::Attention([1, 1, 1, 1, 16, 64]),
        Op::Attention([1, 32, 32, 1, 1, 64]),
        Op::RmsNorm([1, COLS]),
    ];
    let (mut names, mut runs) = (Vec::new(), Vec::new());
    for case in ops.map(Case::from) {
        names.push(case.to_string());
        runs.push(repeated(Workload::new(case)?.into_run()));
    }
    names.push("the same norm, as a plain loop".into());
    runs.push(repeated(plain_rms_norm()));

    println!("| Case | Best round, µs | Worst round, µs |");
    println!("|---|--:|--:|");
    for (name, seconds) in names.iter().zip(rounds(&mut runs)?) {
        let [best, worst] = [least(seconds), most(seconds)].map(|time| time * 1e6 / CALLS as f64);
        println!("| {name} | {best:.1} | {worst:.1} |");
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
