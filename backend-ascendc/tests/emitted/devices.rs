//! The `AscendC` device.

mod core_counts;

use std::thread;

use tilepipe_ascendc::{AscendC, emit};
use tilepipe_kernels::{Add, Matmul, Multiply};
use tilepipe_tile::{Chip, DType, Device, f16};

use crate::support::{assert_has, of_pair, sum_shapes, whole_numbers};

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
