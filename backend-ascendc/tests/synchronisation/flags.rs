//! Within a core, exactly what the queues leave open is added.

use tilepipe_tile::ndarray::{Array2, s};
use tilepipe_tile::prelude::*;

use crate::support::{UNTOUCHED, assert_everywhere, integers, kernel, lowered, outline, refusal};

const ROW: [usize; 2] = [1, 64];

#[track_caller]
fn vector_side(kernel: &impl Kernel) -> String {
    outline(&lowered(kernel).phases[0].vector)
}

#[test]
fn a_double_buffered_loop_needs_nothing_beyond_its_queues() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::double(ROW));
        let output = pipe.queue::<f32, VecOut>("output", Buffers::double(ROW));
        pipe.vector_phase(1, |core| {
            core.for_each(x.matrix_shape()[0], |core, row| {
                let tile = core.fetch(&input, x.matrix(0).row(row).cols(0..64));
                core.store(&output, out.matrix(0).row(row).cols(0..64), &tile + &tile);
                core.free(tile)
            })
        })
    });
    assert_eq!(vector_side(&kernel), "for[load compute store]");
    let x = integers([5, 64]);
    assert_everywhere(&kernel, &x, &(&x * 2.0));
}

#[test]
fn scratch_tiles_get_flags_in_both_directions() {
    let kernel = kernel!(|pipe, x, out| {
        let [a, b] = ["a", "b"].map(|name| pipe.scratch::<f32>(name, ROW));
        pipe.vector_phase(1, |core| {
            core.for_each(x.matrix_shape()[0], |core, row| {
                core.copy(&a, x.matrix(0).row(row).cols(0..64));
                core.set(&b, &a + 1.0);
                core.copy(out.matrix(0).row(row).cols(0..64), &b);
            })
        })
    });
    assert_eq!(
        vector_side(&kernel),
        "for[V_MTE2 load MTE3_V MTE2_V compute V_MTE3 store]"
    );
    let x = integers([5, 64]);
    assert_everywhere(&kernel, &x, &(&x + 1.0));
}

#[test]
fn one_barrier_serves_all_earlier_vector_work() {
    let kernel = kernel!(|pipe, _, _| {
        let [a, b, c] = ["a", "b", "c"].map(|name| pipe.scratch::<f32>(name, ROW));
        pipe.vector_phase(1, |core| {
            core.set(&a, 1.0);
            core.set(&b, 2.0);
            core.set(&c, &a + &a);
            core.set(&b, &b + 1.0);
        })
    });
    assert_eq!(
        vector_side(&kernel),
        "compute compute BARRIER_V compute compute"
    );
}

#[test]
fn a_flag_inside_a_branch_is_not_assumed_on_the_other_path() {
    let kernel = kernel!(|pipe, x, out| {
        let [a, other] = ["a", "other"].map(|name| pipe.scratch::<f32>(name, ROW));
        let output = pipe.queue::<f32, VecOut>("output", ROW);
        let row = |index| x.matrix(0).row(index).cols(0..64);
        pipe.vector_phase(1, |core| {
            core.copy(&a, row(0));
            core.when(x.matrix_shape()[0].gt(1), |core| {
                core.copy(&other, row(1));
                core.set(&other, &other + 1.0);
            });
            core.store(&output, out.matrix(0).corner(ROW), &a + 1.0);
        })
    });
    assert_eq!(
        vector_side(&kernel),
        "load if[load MTE2_V compute] MTE2_V compute store"
    );
    for rows in [1, 2] {
        let x = integers([rows, 64]);
        assert_everywhere(&kernel, &x, &(&x.slice(s![..1, ..]) + 1.0));
    }
}

#[test]
fn a_barrier_in_both_arms_is_not_repeated() {
    let kernel = kernel!(|pipe, x, _| {
        let [a, b, c] = ["a", "b", "c"].map(|name| pipe.scratch::<f32>(name, ROW));
        pipe.vector_phase(1, |core| {
            core.set(&a, 1.0);
            core.branch(
                x.matrix_shape()[0].gt(1),
                |core| _ = core.set(&b, &a + 1.0),
                |core| _ = core.set(&b, &a + 2.0),
            );
            core.set(&c, &a + 3.0);
        })
    });
    assert_eq!(
        vector_side(&kernel),
        "compute if[BARRIER_V compute | BARRIER_V compute] compute"
    );
}

#[test]
fn what_only_the_first_step_needs_goes_before_the_loop() {
    let kernel = kernel!(|pipe, x, out| {
        let weights = pipe.scratch::<f32>("weights", ROW);
        let output = pipe.queue::<f32, VecOut>("output", ROW);
        pipe.vector_phase(1, |core| {
            core.copy(&weights, x.matrix(0).corner(ROW));
            core.for_each(out.matrix_shape()[0], |core, row| {
                core.store(&output, out.matrix(0).row(row).cols(0..64), &weights + 1.0)
            })
        })
    });
    assert_eq!(vector_side(&kernel), "load MTE2_V for[compute store]");
}

#[test]
fn a_loop_that_its_branch_makes_certain_is_not_thought_skipped() {
    let kernel = kernel!(|pipe, x, _| {
        let [a, b, c] = ["a", "b", "c"].map(|name| pipe.scratch::<f32>(name, ROW));
        let rows = x.matrix_shape()[0];
        pipe.vector_phase(1, |core| {
            let arm = |core: Core<'_, B, Vector>| {
                core.set(&a, 1.0);
                core.for_each(rows.div_ceil(4), |core, _| _ = core.set(&b, &a + 1.0));
                core.set(&c, &a + 2.0);
            };
            core.branch(rows.le(8), arm, arm)
        })
    });
    let start = "compute for[BARRIER_V compute]";
    assert_eq!(
        vector_side(&kernel),
        format!("if[{start} BARRIER_V compute | {start} compute]")
    );
}

#[test]
fn a_core_reads_back_what_it_has_stored() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", ROW);
        let output = pipe.queue::<f32, VecOut>("output", ROW);
        let total = out.matrix(0).corner(ROW);
        pipe.vector_phase(1, |core| {
            core.for_each(x.matrix_shape()[0], |core, _| {
                let tile = core.fetch(&input, total);
                core.store(&output, total, &tile + 1.0);
                core.free(tile)
            })
        })
    });
    assert_eq!(vector_side(&kernel), "for[MTE3_MTE2 load compute store]");
    let expected = Array2::from_elem(ROW, UNTOUCHED + 3.0);
    assert_everywhere(&kernel, &integers([3, 1]), &expected);
}

#[test]
fn a_tile_that_is_filled_and_then_loaded_waits_for_the_fill() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", ROW);
        let output = pipe.queue::<f32, VecOut>("output", ROW);
        pipe.vector_phase(1, |core| {
            let tile = core.alloc(&input, ROW);
            core.set(&tile, 9.0);
            core.copy(tile.cols(0..8), x.matrix(0).corner([1, 8]));
            let tile = core.deque(core.enque(tile));
            core.store(&output, out.matrix(0).corner(ROW), &tile + 1.0);
            core.free(tile)
        })
    });
    assert_eq!(vector_side(&kernel), "compute V_MTE2 load compute store");
    let (x, mut expected) = (integers([1, 8]), Array2::from_elem(ROW, 10.0));
    expected.slice_mut(s![.., ..8]).assign(&(&x + 1.0));
    assert_everywhere(&kernel, &x, &expected);
}

#[test]
fn an_enque_that_only_one_path_takes_is_refused() {
    let kernel = kernel!(|pipe, x, _| {
        let input = pipe.queue::<f32, VecIn>("input", ROW);
        pipe.vector_phase(1, |core| {
            core.when(x.matrix_shape()[0].gt(0), |core| {
                core.prefetch(&input, x.matrix(0).corner(ROW))
            });
            core.receive(&input, ROW, |tile| core.free(tile))
        })
    });
    refusal(&kernel, &["`input`"]);
}

#[test]
fn a_prefetch_deeper_than_the_queue_is_refused() {
    let kernel = kernel!(|pipe, x, _| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::double(ROW).depth(3));
        pipe.vector_phase(1, |core| {
            core.pipeline(
                x.matrix_shape()[0],
                2,
                |core, row| core.prefetch(&input, x.matrix(0).row(row).cols(0..64)),
                |core, _| core.receive(&input, ROW, |tile| core.free(tile)),
            )
        })
    });
    refusal(&kernel, &["`input`", "2"]);
}

/// Passes a row through each of two queues of five buffers.
fn two_queues<B: Backend>(pipe: &Pipe<'_, B>, x: &Global<B, f32>, releases: bool) -> Result<()> {
    let queues = ["a", "b"].map(|name| pipe.queue::<f32, VecIn>(name, Buffers::new(5, ROW)));
    pipe.vector_phase(1, |core| {
        for queue in &queues {
            core.for_each(x.matrix_shape()[0], |core, row| {
                core.free(core.fetch(queue, x.matrix(0).row(row).cols(0..64)))
            });
            if releases {
                core.release_events(queue);
            }
        }
    })
}

#[test]
fn an_event_has_eight_ids_until_a_queue_releases_its_own() {
    let words = ["10 ids of the event V_MTE2", "`a` (5), `b` (5)", "8 are"];
    refusal(&kernel!(|pipe, x, _| two_queues(pipe, &x, false)), &words);
    assert_everywhere(
        &kernel!(|pipe, x, _| two_queues(pipe, &x, true)),
        &integers([7, 64]),
        &Array2::from_elem(ROW, UNTOUCHED),
    );
}
