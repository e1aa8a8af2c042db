//! Random kernels must get one verdict from the CPU, the emulator and emitted Ascend C.
//!
//! A right kernel runs on all three, with the same results: it uses only arithmetic that is
//! correctly rounded, and sums only small whole numbers. Some kernels are wrong on purpose, in ways
//! that show only at run time. `TILEPIPE_SEEDS=100..900` chooses the kernels.
//!
//! To cover a new primitive, add a file to `vector/steps`, or a [`Script`] to [`random_script`].

mod batch;
mod cube;
mod script;
mod tensors;
mod vector;
mod verdict;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use rayon::prelude::*;

use crate::script::AnyScript;
use crate::verdict::{Case, Verdict};

const DEFAULT_SEEDS: Range<u64> = 0..96;

/// The kernels that are built as one C++ program.
const BATCH: usize = 48;

fn random_script(random: &mut Rng) -> Box<dyn AnyScript> {
    match random.u8(..3) {
        0 => Box::new(cube::Products::random(random)),
        _ => Box::new(vector::Steps::random(random)),
    }
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TILEPIPE_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let bounds = text.split_once("..").and_then(|(start, end)| {
        Some(start.parse().ok()?..end.parse().ok()?).filter(|seeds: &Range<u64>| !seeds.is_empty())
    });
    bounds.unwrap_or_else(|| panic!("TILEPIPE_SEEDS is `{text}`, not a range such as 100..900"))
}

fn judge_batch(seeds: &[u64]) -> Vec<Result<Verdict, String>> {
    let case = |&seed: &u64| {
        let mut random = Rng::with_seed(seed);
        Case::new(seed, random_script(&mut random), &mut random)
    };
    let cases: Vec<_> = seeds.iter().map(case).collect();
    let built = batch::build(cases.iter().map(Case::emit).collect());
    let judged = cases.iter().zip(&built);
    judged.map(|(case, built)| case.judge(built)).collect()
}

#[test]
fn the_three_devices_agree() {
    let seeds: Vec<_> = seeds().collect();
    let verdicts: Vec<_> = seeds.par_chunks(BATCH).flat_map(judge_batch).collect();
    let (mut counts, mut failures) = (BTreeMap::<Verdict, usize>::new(), Vec::new());
    for verdict in verdicts {
        match verdict {
            Ok(verdict) => *counts.entry(verdict).or_default() += 1,
            Err(failure) => failures.push(failure),
        }
    }
    println!("{} kernels: {counts:?}", seeds.len());
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
