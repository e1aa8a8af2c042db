//! Fused attention beside tilepipe's own matmul, softmax and matmul.

use ndarray::Array4;
use tilepipe::Cpu;

use crate::timing::{Run, shortest};
use crate::workload::random;
use crate::{Case, Op, Result, Workload};

const HEADS: usize = 8;
const SIZE: usize = 64;

/// Times both ways on as many queries as keys.
pub fn print() -> Result {
    println!("| Case | Fused, ms | Unfused, ms | Ratio |");
    println!("|---|--:|--:|--:|");
    for tokens in [512, 4096] {
        let case = Case::from(Op::Attention([1, HEADS, HEADS, tokens, tokens, SIZE]));
        let seconds = shortest(&mut [Workload::new(case)?.into_run(), unfused(tokens)])?;
        let [fused, unfused] = [seconds[0] * 1e3, seconds[1] * 1e3];
        println!(
            "| {case} | {fused:.3} | {unfused:.3} | {:.2} |",
            unfused / fused
        );
    }
    Ok(())
}

/// The queries are scaled beforehand and every array is reused, both in this way's favour.
fn unfused(tokens: usize) -> Run<'static> {
    let [q, k, v, mut out]: [Array4<f32>; 4] = [[1, HEADS, tokens, SIZE]; 4].map(random);
    let q = q / (SIZE as f32).sqrt();
    let [mut scores, mut weights] = [[1, HEADS, tokens, tokens]; 2].map(Array4::zeros);
    let cpu = Cpu::new();
    Box::new(move || {
        let keys = k.view().permuted_axes([0, 1, 3, 2]);
        tilepipe::matmul(&q, &keys).run_into(&cpu, scores.view_mut())?;
        tilepipe::softmax(&scores).run_into(&cpu, weights.view_mut())?;
        Ok(tilepipe::matmul(&weights, &v).run_into(&cpu, out.view_mut())?)
    })
}
