//! The `AscendC` device.

mod core_counts;
mod launch_scalars;

use std::thread;

use tilepipe_ascendc::{AscendC, ProjectError, emit};
use tilepipe_kernels::{Add, Attention, Causal, Matmul, Multiply};
use tilepipe_tile::prelude::*;

use crate::support::{assert_has, launch, of_pair, project_of, sum_shapes, whole_numbers};

#[test]
fn threads_share_one_device_and_one_build() {
    let (device, kernel) = (AscendC::host_model(), Add::<f32>::new());
    thread::scope(|scope| {
        for rows in 1..5 {
            let (device, kernel, x) = (&device, &kernel, whole_numbers(rows * 7, 33));
            scope.spawn(move || {
                assert_eq!(
                    of_pair(&x, |arguments| device.launch(kernel, arguments)).unwrap(),
                    &x * 2.0
                )
            });
        }
    });
}

#[test]
fn a_chip_with_fewer_cores_runs_on_those() {
    let device = AscendC::host_model().with_chip(Chip::atlas_a2().with_cube_cores(2));
    let x = whole_numbers(300, 500);
    assert_eq!(
        of_pair(&x, |arguments| device.launch(&Add::<f32>::new(), arguments)).unwrap(),
        &x * 2.0
    );
}

#[test]
fn a_project_refuses_what_it_was_not_emitted_for() {
    let x = whole_numbers(4, 64);
    let refusal = |project: tilepipe_tile::Result<_>| {
        let device = AscendC::host_model().with_project(project.unwrap());
        of_pair(&x, |arguments| device.launch(&Add::<f32>::new(), arguments))
            .unwrap_err()
            .to_string()
    };
    let other_kernel = emit(&Multiply::<f32>::new(), &sum_shapes(DType::F32, &[4, 64]));
    assert_has(
        &refusal(other_kernel),
        &["holds the kernel `multiply`", "`add`"],
    );
    let other_type = emit(&Add::<f16>::new(), &sum_shapes(DType::F16, &[4, 64]));
    assert_has(&refusal(other_type), &["`a`", "f32", "f16"]);
    let other_rank = emit(&Add::<f32>::new(), &sum_shapes(DType::F32, &[2, 2, 64]));
    assert_has(&refusal(other_rank), &["`a`", "2", "3"]);
}

/// An op picks the layout from the strides, so square factors would fit a project of another.
#[test]
fn a_project_refuses_another_layout_of_its_factors() {
    let shapes = sum_shapes(DType::F32, &[16, 16]);
    let device = AscendC::host_model().with_project(emit(&Matmul::<f32>::new(), &shapes).unwrap());
    let (transposed, x) = (
        Matmul::<f32>::new().transpose_a(true),
        whole_numbers(16, 16),
    );
    let error = of_pair(&x, |arguments| device.launch(&transposed, arguments)).unwrap_err();
    assert_has(&error.to_string(), &["`matmul`", "`matmul_tn`"]);
}

/// `x + shift`, in tiles that depend on the shapes.
struct Shift(f32);

impl Kernel for Shift {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "shift"
    }

    fn plan(&self, _: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        shapes.of("x")
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let (x, out) = (pipe.input::<f32>("x")?, pipe.output::<f32>("out")?);
        pipe.require_shape(&out, x.extents())?;
        let (values, blocks) = (pipe.scratch::<f32>("values", tile), x.blocks(tile));
        pipe.vector_phase(blocks.count(), |core| {
            core.for_tiles(blocks, |core, block| {
                let values = values.corner(block.shape());
                core.copy(values, x.tile(block));
                core.set(values, values + self.0);
                core.copy(out.tile(block), values);
            })
        })
    }
}

#[test]
fn a_project_refuses_other_options_and_keeps_its_edits() {
    let (typical, x) = (whole_numbers(2, 16), whole_numbers(5, 40));
    let project = project_of(&Shift(3.0), &typical, &typical).unwrap();
    let edited = project.kernel_source().replace("Adds(", "Muls(");
    let device = AscendC::host_model().with_project(project.with_kernel_source(edited));
    assert_eq!(launch(&device, &Shift(3.0), &x, &x).unwrap(), &x * 3.0);
    let error = launch(&device, &Shift(4.0), &x, &x).unwrap_err();
    assert!(
        matches!(ProjectError::of(&error), Some(ProjectError::OtherOptions)),
        "{error}"
    );
}

#[test]
fn causal_attention_is_refused_by_a_plain_project() {
    let q = tilepipe_tile::ndarray::Array4::<f32>::ones([1, 1, 4, 16]);
    let mut out = q.clone();
    let inputs = Arguments::new()
        .input("q", q.view())
        .input("k", q.view())
        .input("v", q.view());
    let arguments = inputs.output("out", out.view_mut());
    let plain = emit(&Attention::<f32>::new(), &arguments.shapes()).unwrap();
    let causal = Attention::<f32>::new().causal(Causal::TopLeft);
    let outcome = AscendC::host_model()
        .with_project(plain)
        .launch(&causal, arguments);
    assert_has(
        &outcome.unwrap_err().to_string(),
        &["`attention`", "other options"],
    );
}
