//! Choosing among candidates.

use std::time::Duration;

use ndarray::Array2;
use tilepipe_cpu::{Cpu, Emulator, Tuner};
use tilepipe_tile::prelude::*;

use crate::kernels::Add;

fn tiles(tiles: &[usize]) -> Tuner<usize, Add> {
    Tuner::new(tiles.to_vec(), |&tile| Add::new(4, tile, 2))
}

#[test]
fn the_clock_ranks_candidates_and_passes_over_those_that_do_not_fit() {
    let tuning = tiles(&[1 << 16, 64, 4096, 512]).on_clock(&Emulator::new(), &Add::shapes(1 << 18));
    let tuning = tuning.unwrap();
    assert_eq!(*tuning.best(), 4096);
    let trials: Vec<_> = tuning
        .trials()
        .map(|(&tile, time)| (tile, time.is_ok()))
        .collect();
    assert_eq!(
        trials,
        [(4096, true), (512, true), (64, true), (1 << 16, false)]
    );
    assert!(
        tuning.to_string().contains("refused  65536: UB overflows"),
        "{tuning}"
    );
}

#[test]
fn without_a_candidate_that_runs_there_is_an_error() {
    let error = |candidates| {
        let tuning = tiles(candidates).on_clock(&Emulator::new(), &Add::shapes(64));
        tuning.unwrap_err().to_string()
    };
    assert!(error(&[1 << 16, 1 << 17]).contains("UB overflows by 598272 bytes"));
    assert!(error(&[]).contains("the number of candidates is 0"));
}

/// Which is fastest is a matter of timing, and so is not asserted.
#[test]
fn a_device_launches_every_candidate_on_the_callers_tensors() {
    let a = Array2::from_elem((1, 1000), f16::ONE);
    let mut out = Array2::from_elem((1, 1000), f16::ZERO);
    let arguments = Arguments::new().input("a", a.view()).input("b", a.view());
    let tuner = tiles(&[0, 16, 256]).time_for_each(Duration::ZERO);
    let tuning = tuner
        .on_device(&Cpu::new(), arguments.output("out", out.view_mut()))
        .unwrap();
    let ran: Vec<_> = tuning.trials().filter_map(|(_, time)| time.ok()).collect();
    assert!(ran.len() == 2 && ran.is_sorted(), "{tuning}");
    assert_ne!(*tuning.best(), 0);
    assert!(out.iter().all(|sum| sum.to_f32() == 2.0));
}
