//! What one device refuses the others refuse, and what one runs the others run.

use tilepipe_ascendc::{AscendC, ProjectError};
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::ndarray::{Array2, array, s};
use tilepipe_tile::prelude::*;

use crate::support::{all_give, assert_has, kernel, launch, whole_numbers};

/// The emulator refuses the launch, and the emitted kernel traps with this `reason`.
#[track_caller]
fn the_chip_stops<T: Element>(kernel: &impl Kernel, x: &Array2<T>, out: [usize; 2], reason: &str) {
    let out = Array2::default(out);
    let refusal = launch(&Emulator::new(), kernel, x, &out).unwrap_err();
    assert_eq!(
        refusal.site().map(|site| site.file()),
        Some(file!()),
        "{refusal}"
    );
    let trap = launch(&AscendC::host_model(), kernel, x, &out).unwrap_err();
    assert!(
        ProjectError::of(&trap).is_some_and(ProjectError::is_fault),
        "{trap}"
    );
    assert_has(
        &trap.to_string(),
        &["host model fault: trap", reason, "verdicts.rs:"],
    );
}

#[track_caller]
fn all_stop<T: Element>(kernel: &impl Kernel, x: &Array2<T>, out: [usize; 2], reason: &str) {
    launch(&Cpu::new(), kernel, x, &Array2::default(out)).unwrap_err();
    the_chip_stops(kernel, x, out, reason);
}

#[test]
fn a_slice_that_a_loop_moves_stays_in_its_row() {
    let kernel = kernel!(|pipe, x, out| {
        let tile = pipe.scratch::<f32>("tile", [1, 64]);
        pipe.vector_phase(1, |core| {
            core.for_each(2, |core, step| {
                core.copy(&tile, x.matrix(0).row(0).cols(Span::new(step * 65, 64)));
                core.copy(out.matrix(0).row(step).cols(0..64), &tile);
            })
        })
    });
    all_stop(
        &kernel,
        &whole_numbers(2, 128),
        [2, 64],
        "a slice is outside `x`",
    );
    let x = whole_numbers(2, 129);
    let expected = Array2::from_shape_fn([2, 64], |(row, col)| x[[0, row * 65 + col]]);
    all_give(&kernel, &x, &expected);
}

#[test]
fn shapes_that_nothing_requires_are_checked() {
    let kernel = kernel!(|pipe, x, out| {
        let tile = pipe.scratch::<f32>("tile", [1, 1024]);
        pipe.vector_phase(1, |core| {
            let row = tile.corner(x.matrix(0).row(0).shape());
            core.copy(row, x.matrix(0).row(0));
            core.copy(out.matrix(0).row(0), row);
        })
    });
    let x = whole_numbers(1, 1024);
    all_stop(
        &kernel,
        &x,
        [2, 512],
        "`out` has the wrong shape for this copy",
    );
    all_stop(&kernel, &x, [0, 1024], "a slice is outside `out`");
    all_give(&kernel, &x, &x);
}

#[test]
fn a_negative_length_and_a_division_by_zero_are_out_of_bounds() {
    let kernel = kernel!(|pipe, x, out| {
        let (tile, [rows, cols]) = (pipe.scratch::<f32>("tile", [2, 8]), x.matrix_shape());
        pipe.vector_phase(1, |core| {
            core.set(tile.corner([rows - 1, 0.into()]), 0.0);
            core.set(&tile, 1.0);
            core.copy(out.matrix(0).row(rows / cols), tile.row(0));
        })
    });
    all_stop(
        &kernel,
        &whole_numbers(0, 2),
        [1, 8],
        "a slice is outside `tile`",
    );
    all_stop(
        &kernel,
        &whole_numbers(1, 0),
        [1, 8],
        "a slice is outside `out`",
    );
    all_give(&kernel, &whole_numbers(1, 2), &Array2::ones([1, 8]));
}

#[test]
fn a_core_keeps_state_in_a_workspace_from_task_to_task() {
    let kernel = kernel!("test", None, i32, |pipe, _, out| {
        let slots = pipe.workspace::<i32>("slots", &[2.into()])?;
        let output = pipe.queue::<i32, VecOut>("output", [1, 1]);
        pipe.vector_phase(2, |core| {
            core.for_tiles(out.matrix_shape()[1], |core, task| {
                let own = [core.block_index()];
                core.store(&output, slots.element(own), (task * 3).expr());
                let stored = core.read(&slots, own);
                core.store(&output, out.element([0.into(), task]), stored.expr());
            })
        })
    });
    let source = all_give(&kernel, &array![[0]], &array![[0, 3, 6, 9, 12, 15]]);
    assert_has(&source, &["S_MTE3"]);
}

#[test]
fn tasks_that_update_their_own_tiles_do_not_wait_for_each_other() {
    let kernel = kernel!(|pipe, _, out| {
        let input = pipe.queue::<f32, VecIn>("input", [2, 16]);
        let output = pipe.queue::<f32, VecOut>("output", [2, 16]);
        pipe.vector_phase(2, |core| {
            core.for_tiles(out.blocks([2, 16]), |core, block| {
                let old = core.fetch(&input, out.tile(block));
                core.store(&output, out.tile(block), &old + 1.0);
                core.free(old)
            })
        })
    });
    let source = all_give(&kernel, &whole_numbers(1, 1), &Array2::ones([7, 40]));
    assert!(
        !source.contains("SyncPipes") && !source.contains("Trap"),
        "{source}"
    );
}

#[test]
fn a_gather_stays_in_its_row() {
    let kernel = kernel!(|pipe, x, out| {
        let table = pipe.scratch::<f32>("table", [2, 64]);
        let output = pipe.queue::<f32, VecOut>("output", [2, 64]);
        let shift = x.matrix_shape()[0] - 2;
        pipe.vector_phase(1, |core| {
            core.copy(&table, x.matrix(0).rows(0..2));
            core.store(&output, out.matrix(0), table.gather(col_index() + shift));
        })
    });
    let x = whole_numbers(8, 64);
    all_stop(
        &kernel,
        &x,
        [2, 64],
        "a gather index is outside the columns of `table`",
    );
    all_give(&kernel, &x, &x.slice(s![..2, 6..]).to_owned());
}

#[test]
fn so_does_a_gather_whose_indices_are_data() {
    let kernel = kernel!(|pipe, x, out| {
        let tile = pipe.scratch::<f32>("tile", [2, 64]);
        let output = pipe.queue::<f32, VecOut>("output", [2, 64]);
        pipe.vector_phase(1, |core| {
            core.copy(&tile, x.matrix(0));
            core.store(&output, out.matrix(0), tile.gather(tile.to_int()));
        })
    });
    let mut x = Array2::from_shape_fn([2, 64], |(_, col)| 63.0 - col as f32);
    all_give(&kernel, &x, &x.mapv(|index| 63.0 - index));
    for outside in [69.0, 64.0, -1.0, 3e9, -3e9] {
        x[[0, 37]] = outside;
        all_stop(
            &kernel,
            &x,
            [2, 64],
            "a gather index is outside the columns of `tile`",
        );
    }
}

#[test]
fn a_gather_may_read_the_written_part_of_a_tile() {
    let kernel = kernel!(|pipe, x, out| {
        let table = pipe.scratch::<f32>("table", [2, 64]);
        let output = pipe.queue::<f32, VecOut>("output", [2, 64]);
        pipe.vector_phase(1, |core| {
            core.copy(table.cols(32..64), x.matrix(0));
            core.store(&output, out.matrix(0), table.gather(63 - col_index()));
        })
    });
    let x = whole_numbers(2, 32);
    all_give(&kernel, &x, &x.slice(s![.., ..;-1]).to_owned());
    let refusal = launch(&Emulator::new(), &kernel, &x, &Array2::zeros([2, 33])).unwrap_err();
    assert_has(&refusal.to_string(), &["`table` is read at [0, 31] before"]);
}

#[test]
fn a_tile_is_dequeued_with_the_shape_that_it_has() {
    let kernel = kernel!(|pipe, x, _| {
        let queue = pipe.queue::<f32, VecIn>("queue", Buffers::leading_by(1, [1, 8]));
        pipe.vector_phase(1, |core| {
            core.pipeline(
                x.matrix_shape()[1].tiles(8),
                1,
                |core, cols| core.prefetch(&queue, x.matrix(0).row(0).cols(cols)),
                |core, _| core.free(core.deque_next(&queue, [1, 8])),
            )
        })
    });
    all_stop(
        &kernel,
        &whole_numbers(1, 20),
        [1, 1],
        "`queue` has the wrong shape for the deque",
    );
    all_give(&kernel, &whole_numbers(1, 24), &array![[0.0]]);
}

/// The cube adds to as many rows as a number says, which it has stored itself.
#[test]
fn the_emulator_makes_the_demands_of_the_chip() {
    let kernel = kernel!(|pipe, x, out| {
        let (a, b) = (
            pipe.scratch_at::<f32, A1>("a", [64, 16]),
            pipe.scratch_at::<f32, B1>("b", [16, 48]),
        );
        let left = pipe.scratch_at::<f32, A2>("left", [64, 16]);
        let right = pipe.scratch_at::<f32, B2>("right", [16, 48]);
        let sum = pipe.scratch_at::<f32, Co1>("sum", [64, 48]);
        pipe.cube_phase(1, |core| {
            core.copy(&a, x.matrix(0).corner([64, 16]));
            core.copy(&b, x.matrix(0).corner([16, 48]));
            core.copy(&left, &a);
            core.copy(&right, &b);
            core.multiply(&sum, &left, &right, Start::zero());
            let first = || core.read(&out, [0.into(), 0.into()]);
            first();
            core.copy(out.matrix(0), &sum);
            let rows = Span::new(0, first().gt(0.0).select(17, 64));
            core.copy(left.rows(rows), a.rows(rows));
            core.multiply(sum.rows(rows), left.rows(rows), &right, Start::accumulate());
            core.copy(out.matrix(0), &sum);
        })
    });
    let mut x = Array2::ones([64, 48]);
    launch(&Cpu::new(), &kernel, &x, &Array2::zeros([64, 48])).unwrap();
    the_chip_stops(
        &kernel,
        &x,
        [64, 48],
        "the cube takes only whole tiles in L0",
    );
    x.column_mut(0).fill(-1.0);
    all_give(
        &kernel,
        &x,
        &(x.slice(s![.., ..16]).dot(&x.slice(s![..16, ..])) * 2.0),
    );
}
