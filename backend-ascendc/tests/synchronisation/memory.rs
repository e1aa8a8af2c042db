//! What fits on the chip, and where it lies.

use tilepipe_lowering::BufferKind;
use tilepipe_tile::error::{ChipError, ErrorKind};
use tilepipe_tile::ndarray::{Array2, Axis};
use tilepipe_tile::prelude::*;

use crate::support::{assert_everywhere, integers, kernel, lowered, refusal};

const UB_FLOATS: usize = 188_160 / 4;

#[test]
fn an_overflow_lists_each_buffer() {
    let kernel = kernel!(|pipe, x, _| {
        let tiles = Buffers::double([1, 16384]);
        let queues = ["a", "b", "c"].map(|name| pipe.queue::<f32, VecIn>(name, tiles));
        pipe.vector_phase(1, |core| {
            for queue in &queues {
                core.free(core.fetch(queue, x.matrix(0).corner([1, 64])));
            }
        })
    });
    let totals = "393216 are wanted and 188160 are available";
    let buffers = ["a", "b", "c"].map(|name| format!("`{name}`: 2 x 65536 bytes"));
    let error = refusal(&kernel, &[totals, &buffers[0], &buffers[1], &buffers[2]]);
    assert!(matches!(
        error.kind(),
        ErrorKind::Chip(ChipError::Overflow { .. })
    ));
}

/// Copies 64 elements by way of the very end of UB's first `floats`.
fn fill_ub<B: Backend>(
    pipe: &Pipe<'_, B>,
    (x, out): (Global<B, f32>, Global<B, f32, ReadWrite>),
    floats: usize,
) -> Result<()> {
    let first = pipe.scratch::<f32>("first", [1, 4096]);
    let rest = pipe.scratch::<f32>("rest", [1, floats - 4096]);
    let end = floats - 4096 - 64..floats - 4096;
    pipe.vector_phase(1, |core| {
        core.copy(first.cols(0..64), x.matrix(0).corner([1, 64]));
        core.set(rest.cols(end.clone()), first.cols(0..64) + 1.0);
        core.copy(out.matrix(0).corner([1, 64]), rest.cols(end.clone()));
    })
}

#[test]
fn ub_can_be_exactly_full() {
    let kernel = kernel!(|pipe, x, out| fill_ub(pipe, (x, out), UB_FLOATS));
    let x = integers([1, 64]);
    assert_everywhere(&kernel, &x, &(&x + 1.0));
}

#[test]
fn one_block_more_is_refused() {
    let kernel = kernel!(|pipe, x, out| fill_ub(pipe, (x, out), UB_FLOATS + 8));
    refusal(&kernel, &["UB overflows by 32 bytes", "`first`", "`rest`"]);
}

/// Sums a row of 8192 in a UB that has `spare` floats left.
fn sum_in_full_ub<B: Backend>(
    pipe: &Pipe<'_, B>,
    (x, out): (Global<B, f32>, Global<B, f32, ReadWrite>),
    spare: usize,
) -> Result<()> {
    let row = pipe.scratch::<f32>("row", [1, 8192]);
    let sum = pipe.scratch::<f32>("sum", [1, 1]);
    let filler = pipe.scratch::<f32>("filler", [1, UB_FLOATS - 8192 - 8 - spare]);
    pipe.vector_phase(1, |core| {
        core.set(&filler, 0.0);
        core.copy(&row, x.matrix(0).corner([1, 8192]));
        core.row_sum(&sum, &row);
        core.copy(out.matrix(0).corner([1, 1]), &sum);
    })
}

#[test]
fn the_temporaries_of_a_reduction_count() {
    let full = kernel!(|pipe, x, out| sum_in_full_ub(pipe, (x, out), 0));
    refusal(&full, &["UB overflows", "temporaries"]);

    let roomy = kernel!(|pipe, x, out| sum_in_full_ub(pipe, (x, out), 8192));
    let buffers = lowered(&roomy).buffers;
    assert!(buffers.iter().any(|it| it.kind == BufferKind::Temporaries));
    let x = integers([1, 8192]);
    assert_everywhere(&roomy, &x, &x.sum_axis(Axis(1)).insert_axis(Axis(1)));
}

#[test]
fn a_held_tile_survives_the_turns_of_its_neighbours() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::new(3, [1, 64]));
        let output = pipe.queue::<f32, VecOut>("output", [1, 64]);
        let row = |index| x.matrix(0).row(index).cols(0..64);
        pipe.vector_phase(1, |core| {
            let held = core.fetch(&input, row(0.into()));
            core.for_each(x.matrix_shape()[0], |core, index| {
                let passing = core.fetch(&input, row(index));
                let destination = out.matrix(0).row(index).cols(0..64);
                core.store(&output, destination, &passing - &held);
                core.free(passing)
            });
            core.free(held)
        })
    });
    let x = integers([8, 64]);
    assert_everywhere(&kernel, &x, &(&x - &x.row(0)));
}

#[test]
fn large_neighbours_start_in_different_bank_groups() {
    let kernel = kernel!(|pipe, _, _| {
        let tiles = ["a", "b", "c"].map(|name| pipe.scratch::<f32>(name, [1, 4096]));
        pipe.vector_phase(1, |core| {
            for tile in &tiles {
                core.set(tile, 0.0);
            }
        })
    });
    let buffers = lowered(&kernel).buffers;
    let addresses: Vec<_> = buffers.iter().filter_map(|buffer| buffer.address).collect();
    assert_eq!(addresses, [0, 16384 + 256, 2 * (16384 + 256)]);
}

#[test]
fn each_memory_of_the_cube_has_its_own_limit() {
    let kernel = kernel!(|pipe, x, _| {
        let l1 = pipe.scratch_at::<f32, A1>("l1", [16, 16]);
        // Padded to fractals, this is 144 x 128.
        let l0 = pipe.scratch_at::<f32, A2>("l0", [129, 120]);
        pipe.cube_phase(1, |core| {
            core.copy(&l1, x.matrix(0).corner([16, 16]));
            core.copy(l0.corner([16, 16]), &l1);
        })
    });
    refusal(&kernel, &["L0A overflows by 8192 bytes", "`l0`"]);
}

#[test]
fn a_pipe_holds_64_buffers() {
    let kernel = kernel!(|pipe, _, _| {
        let scratch = |number| pipe.scratch::<f32>(format!("tile_{number}"), [1, 8]);
        let tiles: Vec<_> = (0..65).map(scratch).collect();
        pipe.vector_phase(1, |core| {
            for tile in &tiles {
                core.set(tile, 0.0);
            }
        })
    });
    refusal(&kernel, &["65 buffers", "64"]);
}

#[test]
fn a_copy_to_a_misaligned_element_is_refused_with_its_offset() {
    let kernel = kernel!(|pipe, x, _| {
        let tile = pipe.scratch::<f32>("tile", [1, 64]);
        pipe.vector_phase(1, |core| {
            core.copy(tile.cols(1..9), x.matrix(0).corner([1, 8]))
        })
    });
    refusal(&kernel, &["`tile` starts at byte 4", "multiple of 32"]);
}

#[test]
fn sixteen_cores_store_into_one_cache_line() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", [1, 1]);
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        pipe.vector_phase(16, |core| {
            let mine = Span::new(core.block_index(), 1);
            let tile = core.fetch(&input, x.matrix(0).row(0).cols(mine));
            core.store(&output, out.matrix(0).row(0).cols(mine), &tile + 1.0);
            core.free(tile)
        })
    });
    let x = Array2::from_shape_fn([1, 16], |(_, col)| col as f32);
    assert_everywhere(&kernel, &x, &(&x + 1.0));
}
