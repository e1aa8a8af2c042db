//! What it costs to return a new array instead of filling the caller's.

use std::hint::black_box;

use ndarray::Array2;

use crate::timing::shortest;
use crate::workload::random;
use crate::{Case, Op, Result, Workload};

/// Times an add whose output is too large for the allocator to keep, beside ndarray's `+`.
pub fn print() -> Result {
    let shape = [2048, 4096];
    let case = Case::from(Op::Add(shape));
    let [a, b]: [Array2<f32>; 2] = [shape; 2].map(random);
    let seconds = shortest(&mut [
        Workload::new(case)?.into_run(),
        Box::new(|| Ok(tilepipe::add(&a, &b).run().map(drop)?)),
        Box::new(|| {
            black_box(&a + &b);
            Ok(())
        }),
    ])?;
    let [reused, fresh, plain] = [0, 1, 2].map(|at| seconds[at] * 1e3);
    println!("| Case | `run_into`, ms | `run`, ms | ndarray's `+` (1 thread), ms |");
    println!("|---|--:|--:|--:|");
    println!("| {case} | {reused:.3} | {fresh:.3} | {plain:.3} |");
    Ok(())
}
