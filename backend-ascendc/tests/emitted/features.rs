//! Each feature of the programming model gives one answer on all devices, through the vendor's call for it.

use tilepipe_ascendc::AscendC;
use tilepipe_cpu::Emulator;
use tilepipe_tile::expr::{Instruction, call};
use tilepipe_tile::ndarray::{Array2, Axis, s};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;

use crate::support::{all_give, assert_has, kernel, launch, project_of, whole_numbers};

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

/// For each vector core of three blocks: its block, the block count, its sub-block and the ratio.
fn identities(ratio: usize) -> Array2<f32> {
    let identity = |(core, col): (usize, usize)| [core / ratio, 3, core % ratio, ratio][col] as f32;
    Array2::from_shape_fn([3 * ratio, 4], identity)
}

#[test]
fn vector_cores_know_their_place_in_each_kernel_type() {
    macro_rules! identities {
        ($type:ident, $ratio:literal, $qualifier:literal) => {{
            let kernel = kernel!("test", Some(KernelType::$type), f32, |pipe, _, out| {
                let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
                let report = |core: Core<'_, B, Vector>| {
                    let answers = [
                        core.block_index() / core.task_ratio(),
                        core.block_count(),
                        core.sub_block_index(),
                        core.task_ratio(),
                    ];
                    for (col, answer) in answers.into_iter().enumerate() {
                        core.store(
                            &output,
                            out.element([core.block_index(), col.into()]),
                            answer.to_float(),
                        );
                    }
                };
                match KernelType::$type.has_cube() {
                    true => pipe.mixed_phase(3, |core| core.vector(report)),
                    false => pipe.vector_phase(3, report),
                }
            });

            let (x, expected) = (whole_numbers(1, 1), identities($ratio));
            let zeros = Array2::zeros(expected.dim());
            let emulated = launch(&Emulator::new(), &kernel, &x, &zeros).unwrap();
            let emitted = launch(&AscendC::host_model(), &kernel, &x, &zeros).unwrap();
            assert_eq!([&emulated, &emitted], [&expected; 2], stringify!($type));
            assert_has(
                project_of(&kernel, &x, &zeros).unwrap().kernel_source(),
                &[$qualifier],
            );
        }};
    }
    identities!(AivOnly, 1, "__global__ __vector__ void");
    identities!(MixAiv1To0, 1, "__global__ __mix__(0, 1) void");
    identities!(MixAic1To1, 1, "__global__ __mix__(1, 1) void");
    identities!(MixAic1To2, 2, "__global__ __mix__(1, 2) void");
}

#[test]
fn vector_cores_meet_between_phases() {
    let kernel = kernel!(|pipe, x, out| {
        let rows = x.matrix_shape()[0];
        let reversed = pipe.workspace::<f32>("reversed", &[rows, 16.into()])?;
        let row = pipe.scratch::<f32>("row", [1, 16]);
        pipe.vector_phase(rows, |core| {
            core.for_tiles(rows, |core, index| {
                core.copy(&row, x.matrix(0).row(index));
                core.copy(reversed.matrix(0).row(rows - 1 - index), &row);
            })
        })?;
        pipe.vector_phase(2, |core| {
            core.for_tiles(rows, |core, index| {
                core.copy(&row, reversed.matrix(0).row(index));
                core.copy(out.matrix(0).row(index), &row);
            })
        })
    });
    let x = whole_numbers(5, 16);
    let source = all_give(&kernel, &x, &x.slice(s![..;-1, ..]).to_owned());
    assert_has(
        &source,
        &[
            "MIX_AIV_HARD_SYNC",
            "SyncAll<true>();",
            "__schedmode__(1) __global__ __mix__(0, 1)",
        ],
    );
}

#[test]
fn cube_cores_run_alone_in_each_kernel_type() {
    macro_rules! squared {
        ($type:expr, $phases:literal, $parts:expr) => {{
            // The first phase stores `x · x`, and a second adds it atomically from three cores.
            let kernel = kernel!("test", $type, f32, |pipe, x, out| {
                pipe.require_shape(&x, &[24.into(); 2])?;
                let left = pipe.queue::<f32, A1>("left", [24, 24]);
                let right = pipe.queue::<f32, B1>("right", [24, 24]);
                let matmul = MatmulStage::<B, f32>::new(pipe, [24; 3]);
                let square = |core: Core<'_, B, Cube>| {
                    let (a, b) = (
                        core.fetch(&left, x.matrix(0)),
                        core.fetch(&right, x.matrix(0)),
                    );
                    let product = matmul.product(core, a.view(), b.view());
                    core.copy(out.matrix(0), &product);
                    core.free(product);
                    core.free(a);
                    core.free(b)
                };
                pipe.cube_phase(1, square)?;
                (1..$phases).try_for_each(|_| {
                    pipe.cube_phase(3, |core| core.atomically(Atomic::Add, square))
                })
            });
            let x = whole_numbers(24, 24);
            assert_has(
                &all_give(&kernel, &x, &(x.dot(&x) * (3 * $phases - 2) as f32)),
                &$parts,
            );
        }};
    }
    squared!(None, 1, ["AIC_ONLY", "__global__ __cube__ void"]);
    squared!(
        Some(KernelType::MixAic1To0),
        1,
        ["__global__ __mix__(1, 0) void"]
    );
    squared!(
        None,
        2,
        [
            "MIX_AIC_HARD_SYNC",
            "CrossCoreSetFlag<0, PIPE_FIX>",
            "SetAtomicAdd<float>();",
            "__mix__(1, 0)"
        ]
    );
}
