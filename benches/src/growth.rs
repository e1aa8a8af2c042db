//! How time grows with the work.

use tilepipe_cpu::Isa;

use crate::timing::shortest;
use crate::{Case, Result, Workload};

/// Times each case at its size and at ten times the work, beside the loop that bounds it: that
/// grows by more than ten where the data leaves the last cache.
pub fn print(cases: &[Case]) -> Result {
    let isa = Isa::detect()?;
    println!("| Case | ms | Ten times the work | ms | Growth | Growth of the limit |");
    println!("|---|--:|---|--:|--:|--:|");
    for &case in cases {
        let large = case.tenfold();
        let (probe, amount) = case.limit().probe(isa);
        let (large_probe, large_amount) = large.limit().probe(isa);
        let seconds = shortest(&mut [
            Workload::new(case)?.into_run(),
            Workload::new(large)?.into_run(),
            probe,
            large_probe,
        ])?;
        let least = case.limit().amount() * seconds[2] / amount;
        let large_least = large.limit().amount() * seconds[3] / large_amount;
        println!(
            "| {case} | {:.3} | {large} | {:.3} | {:.1} | {:.1} |",
            seconds[0] * 1e3,
            seconds[1] * 1e3,
            seconds[1] / seconds[0],
            large_least / least,
        );
    }
    Ok(())
}
