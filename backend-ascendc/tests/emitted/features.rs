//! Queue forms, atomics and custom instructions give one answer on all devices.

use tilepipe_tile::expr::{Instruction, call};
use tilepipe_tile::ndarray::{Array2, Axis, s};
use tilepipe_tile::prelude::*;

use crate::support::{all_give, assert_has, kernel, whole_numbers};

#[test]
fn a_bound_queue_computes_in_place() {
    let kernel = kernel!(|pipe, x, out| {
        let queue = pipe.bound_queue::<f32, VecIn, VecOut>("both", [2, 40]);
        pipe.vector_phase(2, |core| {
            core.for_tiles(x.blocks([2, 40]), |core, block| {
                let tile = core.alloc(&queue, block.shape());
                core.copy(&tile, x.tile(block));
                let tile = core.deque(core.enque_between::<Gm, VecIn, _>(tile));
                core.set(&tile, &tile * 3.0);
                let tile = core.deque(core.enque_between::<VecOut, Gm, _>(tile));
                core.copy(out.tile(block), &tile);
                core.free(tile)
            })
        })
    });
    let x = whole_numbers(9, 70);
    let source = all_give(&kernel, &x, &(&x * 3.0));
    assert_has(
        &source,
        &[
            "EnQue<TPosition::GM, TPosition::VECIN>",
            "DeQue<TPosition::VECOUT, TPosition::GM, float>",
            "TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> both;",
        ],
    );
}

#[test]
fn at_depth_zero_tiles_leave_in_any_order() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::double([1, 64]).depth(0));
        let output = pipe.queue::<f32, VecOut>("output", Buffers::single([1, 64]).depth(0));
        pipe.vector_phase(1, |core| {
            core.for_each(x.matrix_shape()[0] - 1, |core, row| {
                let [first, second] = [row, row + 1].map(|row| {
                    let tile = core.alloc(&input, [1, 64]);
                    core.copy(&tile, x.matrix(0).row(row));
                    core.enque(tile)
                });
                let (second, first) = (core.deque(second), core.deque(first));
                core.store(&output, out.matrix(0).row(row), &second - &first);
                core.free(first);
                core.free(second)
            })
        })
    });
    let x = whole_numbers(6, 64);
    let source = all_give(
        &kernel,
        &x,
        &(&x.slice(s![1.., ..]) - &x.slice(s![..5, ..])),
    );
    assert_has(
        &source,
        &[
            "input.AllocTensor(input_local);",
            "input.DeQue(input_local2);",
            "TQue<TPosition::VECIN, 0> input;",
        ],
    );
}

#[test]
fn a_deep_queue_answers_queries_and_releases_its_events() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::new(3, [1, 64]).depth(2));
        let output = pipe.queue::<f32, VecOut>("output", [1, 64]);
        pipe.vector_phase(1, |core| {
            let mut rows = 0;
            while core.is_vacant(&input) && core.has_idle_buffer(&input) {
                core.prefetch(&input, x.matrix(0).row(rows));
                rows += 1;
            }
            while core.has_waiting_tile(&input) {
                let queued = core.queued(&input);
                core.receive(&input, [1, 64], |tile| {
                    core.store(&output, out.matrix(0).row(rows - queued), &tile + 1.0);
                    core.free(tile)
                });
            }
            core.release_events(&input);
        })
    });
    let x = whole_numbers(2, 64);
    let source = all_give(&kernel, &x, &(&x + 1.0));
    assert_has(
        &source,
        &[
            "InitBuffer(input, 3, ",
            "input.FreeAllEvent();",
            "TQue<TPosition::VECIN, 2> input;",
        ],
    );
}

#[test]
fn atomics_reduce_across_cores() {
    macro_rules! reduced {
        ($element:ty, $convert:expr) => {{
            let kernel = kernel!("test", None, $element, |pipe, x, out| {
                let row = pipe.scratch::<$element>("row", [1, 21]);
                pipe.vector_phase(3, |core| {
                    core.for_tiles(x.matrix_shape()[0], |core, index| {
                        core.copy(&row, x.matrix(0).row(index));
                        for (target, mode) in [Atomic::Add, Atomic::Max, Atomic::Min]
                            .into_iter()
                            .enumerate()
                        {
                            core.atomically(mode, |core| {
                                core.copy(out.matrix(0).row(target), &row)
                            });
                        }
                    })
                })
            });
            let (x, mut expected) = (whole_numbers(7, 21), Array2::zeros([3, 21]));
            let combine: [fn(f32, f32) -> f32; 3] = [|a, b| a + b, f32::max, f32::min];
            for (mut row, combine) in expected.rows_mut().into_iter().zip(combine) {
                row.assign(&x.fold_axis(Axis(0), 0.0, |&a, &b| combine(a, b)));
            }
            all_give(&kernel, &x.mapv($convert), &expected.mapv($convert))
        }};
    }
    let sources = [
        ("float", reduced!(f32, |value| value)),
        ("half", reduced!(f16, f16::from_f32)),
        ("bfloat16_t", reduced!(bf16, bf16::from_f32)),
        ("int32_t", reduced!(i32, |value| value as i32)),
    ];
    for (element, source) in sources {
        for mode in ["Add", "Max", "Min"] {
            assert_has(
                &source,
                &[
                    &format!("SetAtomic{mode}<{element}>();"),
                    "DataCopyPad(",
                    "SetAtomicNone();",
                ],
            );
        }
    }
}

#[test]
fn a_custom_instruction_is_defined_once_and_called() {
    #[derive(Clone, Copy)]
    struct SquarePlus;

    impl Function<2> for SquarePlus {
        fn apply<L: Lanes>(&self, [a, b]: [Lane<L>; 2]) -> Lane<L> {
            a * a + b
        }

        fn instruction(&self) -> Option<Instruction> {
            Some(Instruction::new("square_plus").defined_as(
                "
__aicore__ inline void square_plus(LocalTensor<float> dst, LocalTensor<float> a, LocalTensor<float> b, int32_t count)
{
    Mul(dst, a, a, count);
    PipeBarrier<PIPE_V>();
    Add(dst, dst, b, count);
}",
            ))
        }
    }

    let kernel = kernel!(|pipe, x, out| {
        let tile = pipe.scratch::<f32>("square_plus", [3, 20]);
        let output = pipe.queue::<f32, VecOut>("output", [3, 20]);
        pipe.vector_phase(1, |core| {
            core.copy(&tile, x.matrix(0));
            let inner = call(SquarePlus, (&tile, &tile + 1.0));
            core.store(&output, out.matrix(0), call(SquarePlus, (inner, &tile)));
        })
    });
    let x = whole_numbers(3, 20);
    let source = all_give(&kernel, &x, &x.mapv(|x| (x * x + x + 1.0).powi(2) + x));
    assert_eq!(source.matches("void square_plus(").count(), 1, "{source}");
    assert_has(
        &source,
        &["class KernelTest", " square_plus(", " square_plus("],
    );
}

#[test]
fn means_divide_by_the_length_of_their_lines() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", [8, 16]);
        let output = pipe.queue::<f32, VecOut>("output", [8, 16]);
        let [rows, cols] = ["rows", "cols"].map(|name| pipe.scratch::<f32>(name, [1, 16]));
        pipe.vector_phase(1, |core| {
            let x = core.fetch(&input, &x);
            let (rows, cols) = (core.row_mean(&rows, &x), core.col_mean(&cols, &x));
            core.store(&output, &out, rows.per_row() - cols.per_col());
            core.free(x)
        })
    });
    let x = whole_numbers(3, 7);
    let mean = |(row, col)| x.row(row).sum() / 7.0 - x.column(col).sum() / 3.0;
    all_give(&kernel, &x, &Array2::from_shape_fn([3, 7], mean));
}
