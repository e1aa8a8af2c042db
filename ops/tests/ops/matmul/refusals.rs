use tilepipe::error::ArgumentError;
use tilepipe::kernels::MatmulTiling;
use tilepipe::ndarray::{Array2, ArrayD, arr0};
use tilepipe::{Activation, Device, f16};

use crate::support::{on_every_device, refusal};

on_every_device!(bad_arguments_leave_the_output_alone);
fn bad_arguments_leave_the_output_alone(device: &impl Device) {
    let ones = |shape: &[usize]| ArrayD::<f32>::ones(shape);
    let (a, b, row) = (ones(&[2, 3]), ones(&[3, 4]), ones(&[3]));
    let batches = [ones(&[2, 2, 3]), ones(&[5, 3, 4])];
    let packed = tilepipe::pack_matrix(&b).run().unwrap();
    let product = || tilepipe::matmul(&a, &b);
    let cases = [
        (
            product().transpose_b(true),
            "their inner lengths are 3 and 4",
        ),
        (
            tilepipe::matmul_packed(&b, &packed),
            "their inner lengths are 4 and 3",
        ),
        (tilepipe::matmul(&a, &row), "`b` has 1 axes, but needs 2"),
        (
            tilepipe::matmul(&batches[0], &batches[1]),
            "do not broadcast together",
        ),
        (product().bias(&row), "`bias` has shape [3], but needs [4]"),
        (
            product().residual(&a),
            "`residual` has shape [2, 3], but needs [2, 4]",
        ),
        (
            product().activation(Activation::LeakyRelu(f32::NAN)),
            "is NaN",
        ),
        (
            tilepipe::matmul(&a, &a).transpose_b(true),
            "`out` has shape [2, 4], but needs [2, 2]",
        ),
        (
            tilepipe::matmul_packed(&a, &packed).transpose_b(true),
            "false for packed weights",
        ),
        (
            tilepipe::matmul_packed(&a, &packed).tiling(MatmulTiling::new([16, 16, 48])),
            "the panel width",
        ),
    ];
    let mut out = ArrayD::from_elem(vec![2, 4], 7.0);
    for (op, words) in cases {
        let message = refusal(op.run_into(device, &mut out)).to_string();
        assert!(message.contains(words), "{message}");
    }
    let error = refusal(tilepipe::matmul_split_k(&a, &b, 0).run_into(device, &mut out));
    assert_eq!(error.to_string(), "parts is 0, but must be at least 1");
    assert!(out.iter().all(|&value| value == 7.0));
}

on_every_device!(results_too_large_are_errors);
fn results_too_large_are_errors(device: &impl Device) {
    let one = arr0(1.0f32);
    for length in [1usize << 28, 1 << 40] {
        let [column, row] = [(length, 1), (1, length)].map(|shape| one.broadcast(shape).unwrap());
        let error = refusal(tilepipe::matmul(column, row).run_on(device));
        assert!(matches!(error, ArgumentError::Allocation { .. }), "{error}");
    }
    let tall = one.broadcast((1usize << 60, 1)).unwrap();
    let error = refusal(tilepipe::pack_matrix(tall).run_on(device));
    assert!(matches!(error, ArgumentError::Allocation { .. }), "{error}");
}

#[test]
fn only_f32_activations_take_weights_of_another_type() {
    let (a, b) = (
        Array2::from_elem((1, 1), f16::ONE),
        Array2::<f32>::ones((1, 1)),
    );
    let error = refusal(tilepipe::matmul(&a, &a).input("b", &b).run());
    assert_eq!(error.to_string(), "`b` holds f32, but f16 is needed");
}

#[test]
fn absurd_tiles_and_parts_still_give_the_product() {
    let a = Array2::<f32>::ones((3, 3));
    for length in [0, usize::MAX] {
        let op = tilepipe::matmul(&a, &a).tiling(MatmulTiling::new([length; 3]));
        assert_eq!(op.run().unwrap(), &a * 3.0);
    }
    assert_eq!(
        tilepipe::matmul_split_k(&a, &a, usize::MAX).run().unwrap(),
        &a * 3.0
    );
}
