//! One project, emitted for 24 cube cores, on devices that have other numbers.

use std::fs;

use tilepipe_ascendc::{AscendC, Project, emit};
use tilepipe_kernels::{Add, Attention, Causal};
use tilepipe_tile::ndarray::{Array2, Array4};
use tilepipe_tile::prelude::*;

use crate::support::{assert_has, kernel, launch, of_pair, project_of, sum_shapes, whole_numbers};

const COUNTS: [usize; 5] = [24, 20, 7, 1, 25];

fn device(cube_cores: usize, project: &Project) -> AscendC {
    let chip = Chip::atlas_a2().with_cube_cores(cube_cores);
    AscendC::host_model()
        .with_chip(chip)
        .with_project(project.clone())
}

#[track_caller]
fn every_count_gives(kernel: &impl Kernel, x: &Array2<f32>, expected: &Array2<f32>) {
    let (project, zeros) = (
        project_of(kernel, x, expected).unwrap(),
        Array2::zeros(expected.dim()),
    );
    for count in COUNTS {
        let out = launch(&device(count, &project), kernel, x, &zeros);
        assert_eq!(out.unwrap(), expected, "on {count} cores");
    }
}

/// Each planned core fills its own row of a workspace, and all of them are read after `SyncAll`.
#[test]
fn a_plan_that_counts_on_every_core_gets_every_block() {
    let kernel = kernel!(|pipe, x, out| {
        let cores = Int::from(pipe.chip().vector_cores());
        let slots = pipe.workspace::<f32>("slots", &[cores, 8.into()])?;
        let row = pipe.scratch::<f32>("row", [1, 8]);
        pipe.vector_phase(cores, |core| {
            core.copy(&row, x.matrix(0).row(core.block_index()));
            core.copy(slots.matrix(0).row(core.block_index()), &row);
        })?;
        pipe.vector_phase(cores, |core| {
            core.for_tiles(cores, |core, index| {
                core.copy(&row, slots.matrix(0).row((index + 1) % cores));
                core.copy(out.matrix(0).row(index), &row);
            })
        })
    });
    let x = whole_numbers(48, 8);
    let rotated = Array2::from_shape_fn(x.dim(), |(row, col)| x[[(row + 1) % 48, col]]);
    every_count_gives(&kernel, &x, &rotated);
}

#[test]
fn an_atomic_store_outside_the_tasks_happens_once_for_each_planned_block() {
    let kernel = kernel!(|pipe, x, out| {
        let row = pipe.scratch::<f32>("row", [1, 8]);
        pipe.vector_phase(45, |core| {
            core.copy(&row, x.matrix(0));
            core.atomically(Atomic::Add, |core| core.copy(out.matrix(0), &row));
        })
    });
    let x = whole_numbers(1, 8);
    every_count_gives(&kernel, &x, &(&x * 45.0));
}

#[test]
fn the_vector_cores_of_mixed_blocks_keep_their_numbers_and_their_tasks() {
    let kernel = kernel!("test", Some(KernelType::MixAic1To2), f32, |pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        pipe.mixed_phase(23, |core| {
            core.vector(|core| {
                core.for_tiles(out.matrix_shape()[0], |core, task| {
                    let identity = core.block_count() * 100 + core.block_index();
                    core.store(&output, out.element([task, 0.into()]), identity.to_float());
                })
            })
        })
    });
    let expected = Array2::from_shape_fn([100, 1], |(task, _)| (2300 + task % 46) as f32);
    every_count_gives(&kernel, &whole_numbers(1, 1), &expected);
}

/// Attention has channels in a workspace that is sized by the blocks, and an order of tasks that
/// was planned from the count of cores.
#[test]
fn attention_gives_the_same_on_every_count() {
    let q = Array4::from_shape_fn([1, 26, 5, 16], |(_, head, row, col)| {
        ((head * 7 + row * 5 + col * 3) % 11) as f32 / 11.0
    });
    let kernel = Attention::<f32>::new().causal(Causal::TopLeft);
    let attend = |launch: &dyn Fn(Arguments<'_>) -> Result<()>| {
        let mut out = Array4::<f32>::zeros(q.dim());
        let inputs = Arguments::new()
            .input("q", q.view())
            .input("k", q.view())
            .input("v", q.view());
        launch(inputs.output("out", out.view_mut())).unwrap();
        out
    };
    let project = std::cell::OnceCell::new();
    let expected = attend(&|arguments| {
        project.set(emit(&kernel, &arguments.shapes())?).unwrap();
        tilepipe_cpu::Cpu::new().launch(&kernel, arguments)
    });
    for count in [24, 20, 7] {
        let out =
            attend(&|arguments| device(count, project.get().unwrap()).launch(&kernel, arguments));
        let is_close = (&out - &expected).iter().all(|error| error.abs() < 1e-5);
        assert!(is_close, "on {count} cores");
    }
}

#[test]
fn a_launch_that_fails_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let project = emit(&Add::<f32>::new(), &sum_shapes(DType::F32, &[4, 64])).unwrap();
    project.write(&folder).unwrap();
    let host = project.file("host.asc").unwrap();
    let on_dead_stream = host.replacen(
        "ForgetEarlierErrors();",
        "aclrtDestroyStream(stream); ForgetEarlierErrors();",
        1,
    );
    fs::write(folder.path().join("host.asc"), on_dead_stream).unwrap();
    let project = Project::open(&folder).unwrap();
    let outcome = of_pair(&whole_numbers(4, 64), |arguments| {
        AscendC::host_model().run(&project, arguments)
    });
    assert_has(
        &outcome.unwrap_err().to_string(),
        &["the launch failed with error 107003"],
    );
}
