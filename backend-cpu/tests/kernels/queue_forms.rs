//! Every kind of queue, on all three devices.

use tilepipe_tile::prelude::*;

use crate::support::{all_give, kernel, sample, source};

/// Ragged both ways, with more tiles than the chip has cores.
const SHAPE: [usize; 2] = [203, 70];
const TILE: [usize; 2] = [2, 64];

#[track_caller]
fn doubles(kernel: &impl Kernel) {
    let x = sample(SHAPE);
    all_give(kernel, &x, &(&x * 2.0));
}

#[test]
fn the_four_steps_on_bound_queues() {
    doubles(&kernel!(|pipe, x, out| {
        let input = pipe.bound_queue::<f32, Gm, VecIn>("input", TILE);
        let output = pipe.bound_queue::<f32, VecOut, Gm>("output", TILE);
        pipe.vector_phase(48, |core| {
            core.for_tiles(out.blocks(TILE), |core, block| {
                let loaded = core.alloc(&input, block.shape());
                core.copy(&loaded, x.tile(block));
                let loaded = core.deque(core.enque(loaded));
                let result = core.alloc(&output, block.shape());
                core.set(&result, &loaded * 2.0);
                core.free(loaded);
                let result = core.deque(core.enque(result));
                core.copy(out.tile(block), &result);
                core.free(result)
            })
        })
    }));
}

#[test]
fn in_place_with_user_positions() {
    let in_place = kernel!(|pipe, x, out| {
        let queue = pipe.bound_queue::<f32, VecIn, VecOut>("both", TILE);
        pipe.vector_phase(48, |core| {
            core.for_tiles(out.blocks(TILE), |core, block| {
                let tile = core.alloc(&queue, block.shape());
                core.copy(&tile, x.tile(block));
                let tile = core.deque(core.enque_between::<Gm, VecIn, _>(tile));
                core.set(&tile, &tile * 2.0);
                let tile = core.deque(core.enque_between::<VecOut, Gm, _>(tile));
                core.copy(out.tile(block), &tile);
                core.free(tile)
            })
        })
    });
    doubles(&in_place);
    assert!(source(&in_place).contains("TQueBind<"));
}

#[test]
fn depth_zero() {
    doubles(&kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::double(TILE).depth(0));
        let output = pipe.queue::<f32, VecOut>("output", Buffers::double(TILE).depth(0));
        pipe.vector_phase(48, |core| {
            core.for_tiles(out.blocks(TILE), |core, block| {
                core.load(&input, x.tile(block), |tile| {
                    core.store(&output, out.tile(block), &tile * 2.0);
                    core.free(tile)
                })
            })
        })
    }));
}

#[test]
fn prefetch_two_tiles_ahead_even_when_there_are_fewer() {
    let prefetching = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::leading_by(2, TILE));
        let output = pipe.queue::<f32, VecOut>("output", TILE);
        pipe.vector_phase(1, |core| {
            core.pipeline(
                out.blocks(TILE),
                2,
                |core, block| core.prefetch(&input, x.tile(block)),
                |core, block| {
                    core.receive(&input, block.shape(), |tile| {
                        core.store(&output, out.tile(block), &tile * 2.0);
                        core.free(tile)
                    })
                },
            )
        })
    });
    for shape in [[1, 1], [2, 70], [9, 70]] {
        let x = sample(shape);
        all_give(&prefetching, &x, &(&x * 2.0));
    }
}

#[test]
fn queries_and_the_fallible_enque_follow_depth_and_buffers_apart() {
    doubles(&kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::new(3, TILE).depth(2));
        let output = pipe.queue::<f32, VecOut>("output", TILE);
        pipe.vector_phase(48, |core| {
            core.for_tiles(out.blocks(TILE), |core, block| {
                let state = || {
                    let (vacant, idle) = (core.is_vacant(&input), core.has_idle_buffer(&input));
                    (
                        core.queued(&input),
                        core.has_waiting_tile(&input),
                        vacant,
                        idle,
                    )
                };
                let load = || {
                    let tile = core.alloc(&input, block.shape());
                    core.copy(&tile, x.tile(block));
                    core.try_enque(tile)
                };
                assert_eq!(state(), (0, false, true, true));
                let (Ok(first), Ok(second)) = (load(), load()) else {
                    panic!("the queue has room for two");
                };
                assert_eq!(state(), (2, true, false, true));
                let Err(third) = load() else {
                    panic!("the queue is full");
                };
                assert_eq!(state(), (2, true, false, false));
                let first = core.deque(first);
                let third = core.enque(third);
                let (second, third) = (core.deque(second), core.deque(third));
                assert_eq!(state(), (0, false, true, false));
                core.store(&output, out.tile(block), &first * 4.0 - &second - &third);
                core.free(first);
                core.free(second);
                core.free(third)
            })
        })
    }));
}

#[test]
fn releasing_events_lets_more_queues_follow_than_the_chip_has_events() {
    let many = kernel!(|pipe, x, out| {
        let inputs = ["a", "b", "c", "d", "e", "f"].map(|it| pipe.queue::<f32, VecIn>(it, TILE));
        let output = pipe.queue::<f32, VecOut>("output", TILE);
        let total = pipe.scratch::<f32>("total", TILE);
        pipe.vector_phase(48, |core| {
            core.for_tiles(out.blocks(TILE), |core, block| {
                let total = core.set(total.corner(block.shape()), 0.0);
                for input in &inputs {
                    core.for_each(2, |core, _| {
                        let tile = core.fetch(input, x.tile(block));
                        core.set(total, total + &tile);
                        core.free(tile)
                    });
                    core.release_events(input);
                }
                core.store(&output, out.tile(block), total);
            })
        })
    });
    let x = sample(SHAPE);
    all_give(&many, &x, &(&x * 12.0));
    assert!(source(&many).contains("FreeAllEvent"));
}

#[test]
fn a_fold_carries_an_integer_from_step_to_step() {
    let triangular = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", [1, 64]);
        let output = pipe.queue::<f32, VecOut>("output", [1, 64]);
        pipe.vector_phase(1, |core| {
            core.fold(out.matrix_shape()[0], [0.into()], |core, row, [from]| {
                let tile = core.fetch(&input, x.matrix(0).row(from));
                core.store(&output, out.matrix(0).row(row), &tile);
                core.free(tile);
                [from + row + 1]
            });
        })
    });
    let x = sample([11, 20]);
    let expected = x.select(tilepipe_tile::ndarray::Axis(0), &[0, 1, 3, 6, 10]);
    all_give(&triangular, &x, &expected);
}
