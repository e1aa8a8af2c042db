//! Numbers that are given at launch.

use tilepipe_ascendc::toolchain::{Sources, Toolchain};
use tilepipe_ascendc::{AscendC, Project};
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::ndarray::Array2;
use tilepipe_tile::prelude::*;

use crate::support::{all_give, assert_has, launch, project_of, whole_numbers};

/// Scales the rows of `x` from `first` on, and adds `shift` to them.
#[derive(Clone, Copy)]
struct Affine {
    scale: f32,
    shift: i64,
    first: usize,
    is_negated: bool,
}

const USUAL: Affine = Affine {
    scale: 0.5,
    shift: 3,
    first: 1,
    is_negated: false,
};

impl Kernel for Affine {
    type Plan = ();

    fn name(&self) -> &str {
        "affine"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let (x, out) = (pipe.input::<f32>("x")?, pipe.in_out::<f32>("out")?);
        let (scale, shift) = (
            pipe.scalar("scale", self.scale)?,
            pipe.scalar("shift", self.shift)?,
        );
        // A keyword of C++, and a word of the host function.
        let (first, is_negated) = (
            pipe.scalar("int", self.first)?,
            pipe.scalar("status", self.is_negated)?,
        );
        let rows = x.matrix_shape()[0];
        pipe.require("the first row", first, Comparison::LessOrEqual, rows)?;
        let row = pipe.scratch::<f32>("row", [1, 12]);
        pipe.vector_phase(rows - first, |core| {
            core.for_tiles(rows - first, |core, index| {
                core.copy(&row, x.matrix(0).row(first + index));
                core.set(&row, &row * scale + (shift * 4 / 4).to_float());
                core.when(is_negated, |core| _ = core.set(&row, -&row));
                core.copy(out.matrix(0).row(first + index), &row);
            })
        })
    }
}

impl Affine {
    fn reference(self, x: &Array2<f32>) -> Array2<f32> {
        let sign = if self.is_negated { -1.0 } else { 1.0 };
        Array2::from_shape_fn(x.dim(), |(row, col)| match row < self.first {
            true => 0.0,
            false => sign * (x[[row, col]] * self.scale + self.shift as f32),
        })
    }

    fn project(self) -> Project {
        let x = whole_numbers(5, 12);
        project_of(&self, &x, &x).unwrap()
    }
}

#[test]
fn every_value_reaches_every_device_through_the_same_source() {
    let (x, usual) = (whole_numbers(5, 12), USUAL.project());
    let stored = AscendC::host_model().with_project(usual.clone());
    let mut random = fastrand::Rng::with_seed(3);
    let any = [(); 5].map(|()| f32::from_bits(random.u32(..)));
    for scale in any
        .into_iter()
        .chain([0.1, -0.0, 1e-45, f32::MAX, f32::NEG_INFINITY, f32::NAN])
    {
        let kernel = Affine {
            scale,
            shift: random.i32(..).into(),
            first: random.usize(..=5),
            is_negated: random.bool(),
        };
        let expected = kernel.reference(&x);
        assert_eq!(all_give(&kernel, &x, &expected), usual.kernel_source());
        assert_eq!(kernel.project().file("host.asc"), usual.file("host.asc"));
        let out = launch(&stored, &kernel, &x, &Array2::zeros(x.dim())).unwrap();
        assert_eq!(format!("{out:?}"), format!("{expected:?}"));
    }
}

#[test]
fn a_stored_project_and_its_demo_keep_the_values_that_were_emitted() {
    let (folder, x) = (tempfile::tempdir().unwrap(), whole_numbers(5, 12));
    USUAL.project().write(&folder).unwrap();
    let mut out = Array2::<f32>::zeros(x.dim());
    let arguments = Arguments::new()
        .input("x", x.view())
        .output("out", out.view_mut());
    AscendC::host_model()
        .run(&Project::open(&folder).unwrap(), arguments)
        .unwrap();
    assert_eq!(out, USUAL.reference(&x));
    assert_has(
        USUAL.project().file("demo.job").unwrap(),
        &["= 0.5", "= 3", "= 1", "= 0", "in f32"],
    );
}

#[test]
fn a_caller_in_cpp_gives_scalars_or_takes_the_defaults() {
    let caller = r#"#include "launch.h"
        int main() {
            float values[12] = {2};
            void* data;
            aclrtMalloc(&data, 48, ACL_MEM_MALLOC_HUGE_FIRST);
            const host::Tensor x = {static_cast<uint8_t*>(data), 2, {1, 12}, {12, 1}};
            host::Workspace workspace(nullptr);
            for (bool takes_defaults : {false, true}) {
                aclrtMemcpy(data, 48, values, 48, ACL_MEMCPY_HOST_TO_DEVICE);
                if (takes_defaults) host::LaunchAffine(x, x, workspace, nullptr);
                else host::LaunchAffine(x, x, workspace, nullptr, 2.5f, 10);
                aclrtSynchronizeDevice();
                aclrtMemcpy(values, 48, data, 48, ACL_MEMCPY_DEVICE_TO_HOST);
                printf("%g ", values[0]);
            }
            puts(host::LaunchAffine(x, x, workspace, nullptr, 1.0f, 0, 2).message);
        }"#;
    let project = Affine {
        scale: f32::NEG_INFINITY,
        first: 0,
        ..USUAL
    }
    .project();
    let add = |sources: Sources, name| sources.file(name, project.file(name).unwrap());
    let sources = ["kernel.asc", "host.asc", "host.h", "launch.h"].into_iter();
    let sources = sources.fold(Sources::new().file("caller.cpp", caller), add);
    let program = Toolchain::host_model().unwrap().build(&sources).unwrap();
    let printed = program.run::<&str>([]).unwrap().stdout();
    assert_eq!(
        printed,
        "15 -inf the first row is 2, but must be at most 1\n"
    );
}

#[test]
fn a_value_that_cannot_be_given_is_refused_on_every_device() {
    let x = whole_numbers(5, 12);
    let refusals = [
        (
            Affine {
                shift: 1 << 31,
                ..USUAL
            },
            "`shift` is 2147483648, but must be within 32 bits",
        ),
        (
            Affine { first: 6, ..USUAL },
            "the first row is 6, but must be at most 5",
        ),
    ];
    for (kernel, words) in refusals {
        let outcomes = [
            launch(&Cpu::new(), &kernel, &x, &x),
            launch(&Emulator::new(), &kernel, &x, &x),
            launch(&AscendC::host_model(), &kernel, &x, &x),
            launch(
                &AscendC::host_model().with_project(USUAL.project()),
                &kernel,
                &x,
                &x,
            ),
        ];
        for outcome in outcomes {
            assert_has(&outcome.unwrap_err().to_string(), &[words]);
        }
    }
}

#[test]
fn attention_takes_its_scale_and_its_softcap_at_launch() {
    use tilepipe_kernels::Attention;

    let q = whole_numbers(5, 16)
        .into_shape_with_order([1, 1, 5, 16])
        .unwrap()
        / 8.0;
    let attend = |launch: &mut dyn FnMut(Arguments<'_>) -> Result<()>| {
        let mut out = q.clone();
        let inputs = Arguments::new()
            .input("q", q.view())
            .input("k", q.view())
            .input("v", q.view());
        launch(inputs.output("out", out.view_mut())).unwrap();
        out
    };
    let plain = Attention::<f32>::new;
    for (emitted, kernel) in [
        (plain(), plain().scale(0.7)),
        (plain().softcap(30.0), plain().scale(-2.0).softcap(1.5)),
    ] {
        let found = attend(&mut |arguments| {
            let project = tilepipe_ascendc::emit(&emitted, &arguments.shapes())?;
            AscendC::host_model()
                .with_project(project)
                .launch(&kernel, arguments)
        });
        let expected = attend(&mut |arguments| Cpu::new().launch(&kernel, arguments));
        assert!((found - expected).iter().all(|error| error.abs() < 1e-5));
    }
}
