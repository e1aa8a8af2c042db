//! Cores that touch one element of GM in one phase.

use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::error::{AccessError, ErrorKind};
use tilepipe_tile::prelude::*;

use crate::support::{fault, kernel, run, sample};

/// Which of the two cores comes second depends on timing, so the line may be either's.
#[track_caller]
fn races(kernel: &impl Kernel, words: &[&str]) {
    for error in [fault(&Cpu::new(), kernel), fault(&Emulator::new(), kernel)] {
        assert!(
            matches!(error.kind(), ErrorKind::Access(AccessError::Race { .. })),
            "{error}"
        );
        assert!(
            error.core().is_some() && words.iter().all(|word| error.to_string().contains(word)),
            "{error}"
        );
    }
}

#[test]
fn two_cores_write_overlapping_columns() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        pipe.vector_phase(2, |core| {
            core.store(
                &output,
                out.matrix(0).cols(Span::new(core.block_index() * 31, 32)),
                0.0,
            );
        })
    });
    races(&kernel, &["`out` at [0, 31]", "writes"]);
}

#[test]
fn two_tasks_write_one_output_element_on_one_core() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        pipe.vector_phase(1, |core| {
            core.for_tiles(2_usize, |core, _| core.store(&output, out.matrix(0), 0.0))
        })
    });
    races(&kernel, &["`out` at [0, 0]"]);
}

#[test]
fn one_core_reads_what_another_writes() {
    let kernel = kernel!(|pipe, _, _| {
        let shared = pipe.workspace::<f32>("shared", &[8.into()])?.matrix(0);
        let (input, output) = (
            pipe.queue::<f32, VecIn>("input", [1, 8]),
            pipe.queue::<f32, VecOut>("output", [1, 8]),
        );
        pipe.vector_phase(1, |core| core.store(&output, shared, 0.0))?;
        pipe.vector_phase(2, |core| {
            let is_first = core.block_index().equals(0);
            core.branch(
                is_first,
                |core| core.free(core.fetch(&input, shared)),
                |core| core.store(&output, shared, 1.0),
            );
        })
    });
    races(&kernel, &["`shared`", "reads", "writes"]);
}

#[test]
fn atomic_and_plain_stores_mix() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        let store = |core: Core<B, Vector>| core.store(&output, out.matrix(0), 1.0);
        pipe.vector_phase(1, store)?;
        pipe.vector_phase(2, |core| {
            core.branch(core.block_index().equals(0), store, |core| {
                core.atomically(Atomic::Add, store)
            });
        })
    });
    races(&kernel, &["atomically adds to", "writes"]);
}

#[test]
fn interleaved_rows_and_later_phases_are_no_race() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        pipe.vector_phase(2, |core| {
            let mine = out
                .matrix(0)
                .rows(Span::new(core.block_index(), 3))
                .step_by([2, 1]);
            core.store(&output, mine, core.block_index().to_float());
        })?;
        pipe.vector_phase(5, |core| {
            core.atomically(Atomic::Add, |core| core.store(&output, out.matrix(0), 2.0))
        })
    });
    let x = sample([1, 1]);
    for out in [
        run(&Cpu::new(), &kernel, &x, [4, 64]),
        run(&Emulator::new(), &kernel, &x, [4, 64]),
    ] {
        assert!(
            out.unwrap()
                .indexed_iter()
                .all(|((row, _), &value)| value == 10.0 + (row % 2) as f32)
        );
    }
}
