//! Every kernel type launches the cores that it names, and they meet between phases.

use tilepipe_ascendc::AscendC;
use tilepipe_cpu::Emulator;
use tilepipe_tile::ndarray::{Array2, s};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;

use crate::support::{all_give, assert_has, kernel, launch, project_of, whole_numbers};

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
