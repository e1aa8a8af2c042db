//! Each op's share of the machine's limit.

use tilepipe::DType;
use tilepipe_cpu::Isa;

use crate::timing::{least, most, rounds};
use crate::{Case, Op, Result, Workload, peers};

/// Times each case in turns with the loop that bounds it. An `f32` matmul also meets `gemm` and ndarray.
pub fn print(cases: &[Case]) -> Result {
    let isa = Isa::detect()?;
    println!("| Case | Limit | Share | Range | Share of `gemm`, and of `dot` |");
    println!("|---|---|--:|--:|--:|");
    for &case in cases {
        let limit = case.limit();
        let (probe, probe_amount) = limit.probe(isa);
        let mut runs = vec![probe, Workload::new(case)?.into_run()];
        if let (Op::Matmul(shape), DType::F32) = (case.op, case.dtype) {
            runs.extend([peers::gemm(shape), peers::dot(shape)]);
        }
        let seconds = rounds(&mut runs)?;
        let percent = |probe: f64, op: f64| 100.0 * (limit.amount() / op) / (probe_amount / probe);
        let share = |&op| format!("{:.0}%", percent(least(seconds[0]), least(op)));
        let by_round = std::array::from_fn(|round| percent(seconds[0][round], seconds[1][round]));
        println!(
            "| {case} | {}, {:.0} {} | {} | {:.0} to {:.0}% | {} |",
            limit.name(),
            probe_amount / least(seconds[0]) / 1e9,
            limit.unit(),
            share(&seconds[1]),
            least(by_round),
            most(by_round),
            Vec::from_iter(seconds[2..].iter().map(share)).join(", "),
        );
    }
    Ok(())
}
