//! Kernel types, what cores know about themselves, and the barrier between phases.

use tilepipe_ascendc::AscendC;
use tilepipe_cpu::Emulator;
use tilepipe_tile::ndarray::{Array2, s};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;

use crate::support::{all_give, fault, on_each_device, run, sample, source};

const BLOCKS: usize = 3;

/// A `Body` run as a stated kernel type.
struct Stated<F>(KernelType, F);

trait Body: Sync {
    fn run<B: Backend>(
        pipe: &Pipe<'_, B>,
        x: Global<B, f32>,
        out: Global<B, f32, Write>,
    ) -> Result<()>;
}

impl<F: Body> Kernel for Stated<F> {
    type Plan = ();

    fn name(&self) -> &str {
        "test"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        F::run(pipe, pipe.input("x")?, pipe.output("out")?)
    }

    fn kernel_type(&self) -> Option<KernelType> {
        Some(self.0)
    }
}

macro_rules! body {
    ($(#[$doc:meta])* $name:ident |$pipe:ident, $x:pat_param, $out:pat_param| $body:expr) => {
        $(#[$doc])*
        struct $name;

        impl Body for $name {
            fn run<B: Backend>(
                $pipe: &Pipe<'_, B>,
                $x: Global<B, f32>,
                $out: Global<B, f32, Write>,
            ) -> Result<()> {
                $body
            }
        }
    };
}

body! {
    /// Each vector core fills the row of its block index with one digit for each of its answers.
    Identities |pipe, _, out| {
        let queue = pipe.queue::<f32, VecOut>("output", [1, 8]);
        pipe.mixed_phase(BLOCKS, |core| {
            core.vector(|vector| {
                let (index, ratio) = (vector.block_index(), vector.task_ratio());
                let digits = [vector.block_count(), ratio, index / ratio, vector.sub_block_index()];
                let number = digits.into_iter().fold(Int::from(0), |sum, digit| sum * 10 + digit);
                vector.store(&queue, out.matrix(0).row(index), number.to_float());
            })
        })
    }
}

#[track_caller]
fn expect_identities(device: &impl Device, kernel_type: KernelType, ratio: usize) {
    let shape = [BLOCKS * ratio, 8];
    let expected = Array2::from_shape_fn(shape, |(core, _)| {
        (BLOCKS * 1000 + ratio * 100 + core / ratio * 10 + core % ratio) as f32
    });
    let found = run(device, &Stated(kernel_type, Identities), &expected, shape);
    assert_eq!(found.unwrap(), expected, "{kernel_type} {}", device.name());
}

#[test]
fn vector_cores_know_their_block_and_the_task_ratio() {
    on_each_device!(|device| {
        expect_identities(device, KernelType::MixAic1To1, 1);
        let ratio = if device.chip().is_cpu() { 1 } else { 2 };
        expect_identities(device, KernelType::MixAic1To2, ratio);
    });
}

#[test]
fn a_coupled_chip_always_has_a_ratio_of_one_and_is_not_emitted() {
    let chip = Chip::ascend_310p();
    expect_identities(
        &Emulator::new().with_chip(chip.clone()),
        KernelType::MixAic1To2,
        1,
    );
    let (device, x) = (AscendC::host_model().with_chip(chip), sample([3, 8]));
    let error = run(
        &device,
        &Stated(KernelType::MixAic1To2, Identities),
        &x,
        [3, 8],
    )
    .unwrap_err();
    assert!(error.to_string().contains("310P"), "{error}");
}

/// Each core doubles the row of its next neighbour.
fn double_rows<B: Backend>(
    pipe: &Pipe<'_, B>,
    from: Global<B, f32, impl tilepipe_tile::Readable>,
    to: Global<B, f32, impl tilepipe_tile::Writable>,
) -> Result<()> {
    let input = pipe.queue::<f32, VecIn>("input", [1, 64]);
    let output = pipe.queue::<f32, VecOut>("output", [1, 64]);
    pipe.vector_phase(to.matrix_shape()[0], |core| {
        let next = (core.block_index() + core.task_ratio()) % core.block_count();
        let row = core.fetch(&input, from.matrix(0).row(next));
        core.store(&output, to.matrix(0).row(core.block_index()), &row * 2.0);
        core.free(row)
    })
}

body!(OneVectorPhase | pipe, x, out | double_rows(pipe, x, out));

body! {
    TwoVectorPhases |pipe, x, out| {
        let between = pipe.workspace("between", x.extents())?;
        double_rows(pipe, x, between)?;
        double_rows(pipe, between, out)
    }
}

#[test]
fn vector_kernels_of_each_type() {
    let x = sample([5, 20]);
    let rotated = |by: usize| {
        Array2::from_shape_fn((5, 20), |(row, col)| {
            x[[(row + by) % 5, col]] * (2 * by) as f32
        })
    };
    all_give(
        &Stated(KernelType::AivOnly, OneVectorPhase),
        &x,
        &rotated(1),
    );
    for kernel_type in [KernelType::MixAiv1To0, KernelType::MixAivHardSync] {
        let kernel = Stated(kernel_type, TwoVectorPhases);
        all_give(&kernel, &x, &rotated(2));
        assert!(source(&kernel).contains("SyncAll"));
    }
}

type CubeBuffers<B> = (MatmulStage<B, f32>, Queue<B, f32, A1>, Queue<B, f32, B1>);

/// Each core multiplies its next neighbour's 16 rows of `from` by the first 16 rows of `by`.
fn multiply_rows<B: Backend>(
    pipe: &Pipe<'_, B>,
    (stage, left, right): &CubeBuffers<B>,
    (from, by): (Global<B, f32, impl tilepipe_tile::Readable>, Global<B, f32>),
    to: Global<B, f32, impl tilepipe_tile::Writable>,
) -> Result<()> {
    pipe.cube_phase(to.matrix_shape()[0] / 16, |core| {
        let rows = |block: Int<B>| Span::new(block % core.block_count() * 16, 16);
        let left = core.fetch(
            left,
            from.matrix(0)
                .rows(rows(core.block_index() + core.task_ratio())),
        );
        let right = core.fetch(right, by.matrix(0).rows(0..16));
        let product = stage.product(core, left.view(), right.view());
        core.copy(to.matrix(0).rows(rows(core.block_index())), &product);
        core.free(left);
        core.free(right);
        core.free(product)
    })
}

fn cube_buffers<B: Backend>(pipe: &Pipe<'_, B>) -> CubeBuffers<B> {
    let stage = MatmulStage::new(pipe, [16; 3]);
    (
        stage,
        pipe.queue("left", [16; 2]),
        pipe.queue("right", [16; 2]),
    )
}

body!(
    OneCubePhase | pipe,
    x,
    out | multiply_rows(pipe, &cube_buffers(pipe), (x, x), out)
);

body! {
    TwoCubePhases |pipe, x, out| {
        let (buffers, between) = (cube_buffers(pipe), pipe.workspace("between", x.extents())?);
        multiply_rows(pipe, &buffers, (x, x), between)?;
        multiply_rows(pipe, &buffers, (between, x), out)
    }
}

#[test]
fn cube_kernels_of_each_type() {
    // Small integers, so that every sum is exact.
    let x = sample([48, 16]).mapv(f32::round);
    let step = |from: &Array2<f32>| {
        let rotated = Array2::from_shape_fn((48, 16), |(row, col)| from[[(row + 16) % 48, col]]);
        rotated.dot(&x.slice(s![..16, ..]))
    };
    all_give(&Stated(KernelType::AicOnly, OneCubePhase), &x, &step(&x));
    for kernel_type in [KernelType::MixAic1To0, KernelType::MixAicHardSync] {
        all_give(&Stated(kernel_type, TwoCubePhases), &x, &step(&step(&x)));
    }
}

#[test]
fn an_absent_side_cannot_be_asked() {
    on_each_device!(|device| {
        let error = fault(device, &Stated(KernelType::AicOnly, Identities));
        assert!(error.to_string().contains("no vector cores"), "{error}");
    });
}

#[test]
fn cores_that_cannot_synchronise_cannot_have_two_phases() {
    let kernel = Stated(KernelType::AivOnly, TwoVectorPhases);
    for error in [
        fault(&Emulator::new(), &kernel),
        fault(&AscendC::host_model(), &kernel),
    ] {
        assert!(error.to_string().contains("AIV_ONLY"), "{error}");
    }
}
