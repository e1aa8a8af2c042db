//! Faults that only the emulator looks for.

use tilepipe_cpu::Emulator;
use tilepipe_tile::error::{AccessError, ErrorKind};
use tilepipe_tile::prelude::*;

use crate::support::{fault, kernel};

#[track_caller]
fn refusal(kernel: &impl Kernel) -> AccessError {
    match fault(&Emulator::new(), kernel).kind() {
        ErrorKind::Access(error) => error.clone(),
        other => panic!("{other}"),
    }
}

fn unwritten(name: &str, index: &[usize]) -> AccessError {
    AccessError::Unwritten {
        name: name.into(),
        index: index.into(),
    }
}

#[test]
fn a_tile_is_stored_half_filled() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        pipe.vector_phase(1, |core| {
            core.store_with(&output, out.matrix(0), |tile| {
                core.set(tile.cols(0..40), 1.0);
            });
        })
    });
    assert_eq!(refusal(&kernel), unwritten("output", &[0, 40]));
}

#[test]
fn scratch_does_not_outlast_its_phase() {
    let kernel = kernel!(|pipe, x, out| {
        let scratch = pipe.scratch::<f32>("scratch", [4, 64]);
        pipe.vector_phase(1, |core| core.copy(&scratch, x.matrix(0)))?;
        pipe.vector_phase(1, |core| core.copy(out.matrix(0), &scratch))
    });
    assert_eq!(refusal(&kernel), unwritten("scratch", &[0, 0]));
}

#[test]
fn each_vector_core_has_its_own_scratch() {
    let kernel = kernel!(|pipe, x, out| {
        let scratch = pipe.scratch::<f32>("scratch", [4, 64]);
        let l1 = pipe.scratch_at::<f32, A1>("l1", [4, 64]);
        pipe.mixed_phase(1, |core| {
            core.cube(|cube| cube.copy(&l1, x.matrix(0)));
            core.vector(|vector| {
                vector.when(vector.sub_block_index().equals(0), |vector| {
                    vector.copy(&scratch, x.matrix(0))
                });
                let mine = vector.share(4);
                vector.copy(out.matrix(0).rows(mine), scratch.rows(mine));
            });
        })
    });
    let error = fault(&Emulator::new(), &kernel);
    assert!(
        error
            .to_string()
            .contains("core 0.1: `scratch` is read at [2, 0]"),
        "{error}"
    );
}

#[test]
fn a_workspace_is_read_before_it_is_written() {
    let kernel = kernel!(|pipe, _, _| {
        let workspace = pipe.workspace::<f32>("partials", &[2.into(), 8.into()])?;
        let scratch = pipe.scratch::<f32>("scratch", [1, 8]);
        pipe.vector_phase(1, |core| core.copy(&scratch, workspace.matrix(0).row(1)))
    });
    assert_eq!(refusal(&kernel), unwritten("partials", &[1, 0]));
}

#[test]
fn an_atomic_store_adds_to_an_output_that_was_never_cleared() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        pipe.vector_phase(1, |core| {
            core.atomically(Atomic::Add, |core| core.store(&output, out.matrix(0), 1.0))
        })
    });
    assert_eq!(refusal(&kernel), unwritten("out", &[0, 0]));
}

#[test]
fn part_of_an_output_is_never_written() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        pipe.vector_phase(1, |core| {
            core.store(&output, out.matrix(0).cols(0..63), 1.0)
        })
    });
    let expected = AccessError::OutputUnwritten {
        tensor: "out".into(),
        count: 4,
        elements: 256,
        first: vec![0, 63],
    };
    assert_eq!(refusal(&kernel), expected);
}

#[test]
fn a_slice_starts_off_a_block_boundary_at_run_time() {
    let kernel = kernel!(|pipe, x, _| {
        let scratch = pipe.scratch::<f32>("scratch", [4, 128]);
        let offset = x.matrix_shape()[0];
        pipe.vector_phase(1, |core| {
            core.copy(scratch.cols(Span::new(offset, 64)), x.matrix(0))
        })
    });
    let error = fault(&Emulator::new(), &kernel).to_string();
    assert!(
        error.contains("`scratch`") && error.contains("16 B"),
        "{error}"
    );
}

#[test]
fn both_vector_cores_write_the_same_rows_for_the_cube() {
    let kernel = kernel!(|pipe, _, _| {
        let output = pipe.queue::<f32, VecOut>("output", [16, 16]);
        let channel = pipe.queue::<f32, VectorToCube>("channel", [16, 16]);
        pipe.mixed_phase(1, |core| {
            core.vector(|vector| {
                vector.send(&channel, [16, 16], |tile| vector.store(&output, tile, 1.0))
            });
            core.cube(|cube| cube.receive(&channel, [16, 16], |tile| cube.free(tile)))
        })
    });
    assert_eq!(
        refusal(&kernel),
        AccessError::SharedRows {
            queue: "channel".into(),
            index: vec![0, 0]
        }
    );
}
