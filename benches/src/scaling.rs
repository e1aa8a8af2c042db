//! What more threads gain.

use rayon::ThreadPoolBuilder;
use tilepipe_cpu::Isa;

use crate::timing::{Run, shortest};
use crate::{Case, Result, Workload};

/// Times each case on one thread and on the whole pool, beside the loop that bounds it: threads
/// that share a core or a memory bus gain less, whatever they run.
pub fn print(cases: &[Case]) -> Result {
    let isa = Isa::detect()?;
    let threads = rayon::current_num_threads();
    let single = ThreadPoolBuilder::new().num_threads(1).build()?;
    let alone = |mut run: Run<'static>| -> Run<'_> {
        let single = &single;
        Box::new(move || single.install(&mut run))
    };
    println!("| Case | 1 thread, ms | {threads} threads, ms | Gain | Gain of the limit |");
    println!("|---|--:|--:|--:|--:|");
    for &case in cases {
        let (single_probe, single_amount) = single.install(|| case.limit().probe(isa));
        let (probe, amount) = case.limit().probe(isa);
        let seconds = shortest(&mut [
            alone(Workload::new(case)?.into_run()),
            Workload::new(case)?.into_run(),
            alone(single_probe),
            probe,
        ])?;
        println!(
            "| {case} | {:.3} | {:.3} | {:.2} | {:.2} |",
            seconds[0] * 1e3,
            seconds[1] * 1e3,
            seconds[0] / seconds[1],
            (amount / seconds[3]) / (single_amount / seconds[2]),
        );
    }
    Ok(())
}
