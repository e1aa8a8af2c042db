//! Each op's time, and its share of the machine's limit.

use tilepipe::DType;
use tilepipe_cpu::Isa;

use crate::timing::shortest;
use crate::{Case, Op, Result, Workload, peers};

/// Times each case in turns with the loop that bounds it. An `f32` matmul also meets `gemm` and ndarray.
pub fn print(cases: &[Case]) -> Result {
    let isa = Isa::detect()?;
    println!("| Case | ms | Rate | Limit | Share | `gemm`, ms | `dot` (1 thread), ms |");
    println!("|---|--:|--:|---|--:|--:|--:|");
    for &case in cases {
        let limit = case.limit();
        let (probe, probe_amount) = limit.probe(isa);
        let mut runs = vec![Workload::new(case)?.into_run(), probe];
        if let (Op::Matmul(shape), DType::F32) = (case.op, case.dtype) {
            runs.extend([peers::gemm(shape), peers::dot(shape)]);
        }
        let seconds = shortest(&mut runs)?;
        let (rate, best) = (limit.amount() / seconds[0], probe_amount / seconds[1]);
        let ms = |at: usize| {
            seconds
                .get(at)
                .map_or(String::new(), |time| format!("{:.3}", time * 1e3))
        };
        println!(
            "| {case} | {} | {:.0} {} | {}, {:.0} | {:.0}% | {} | {} |",
            ms(0),
            rate / 1e9,
            limit.unit(),
            limit.name(),
            best / 1e9,
            100.0 * rate / best,
            ms(2),
            ms(3),
        );
    }
    Ok(())
}
