//! Random legal kernels must give the same results on the CPU, in the emulator and as Ascend C.
//!
//! `TILEPIPE_SEEDS=100..900` chooses the kernels; by default there are a few. They use only
//! arithmetic that is correctly rounded, and sum only small whole numbers, so the devices must
//! agree exactly.

mod formula;
mod kernel;
mod port;
mod script;
mod trial;

use std::ops::Range;

use rayon::prelude::*;
use tilepipe_ascendc::AscendC;
use tilepipe_cpu::{Cpu, Emulator};

use crate::script::Script;
use crate::trial::Trial;

const DEFAULT_SEEDS: Range<u64> = 0..16;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TILEPIPE_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let bounds = text.split_once("..").and_then(|(start, end)| {
        Some(start.parse().ok()?..end.parse().ok()?).filter(|seeds: &Range<u64>| !seeds.is_empty())
    });
    bounds.unwrap_or_else(|| panic!("TILEPIPE_SEEDS is `{text}`, not a range such as 100..900"))
}

/// One source runs on several shapes, since it must serve them all.
fn compare_devices(seed: u64) -> Result<(), String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let script = Script::random(&mut random);
    for _ in 0..3 {
        let trial = Trial::random(&mut random, &script);
        let compare = || {
            let expected = trial.run(&Cpu::new())?;
            expected.compare(&trial.run(&Emulator::new())?)?;
            expected.compare(&trial.run(&AscendC::host_model())?)
        };
        compare()
            .map_err(|fault| format!("seed {seed}, {:?}: {fault}\n{script:?}", trial.shape))?;
    }
    Ok(())
}

#[test]
fn the_three_devices_agree() {
    let verdicts = seeds().into_par_iter().map(compare_devices);
    let failures: Vec<_> = verdicts.filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
