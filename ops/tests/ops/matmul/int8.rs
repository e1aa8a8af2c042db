use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array2, ArrayD, Axis, array, s};
use tilepipe::{Device, Float, f16, matmul_int8};

use crate::activation::{self, FUNCTIONS};
use crate::support::{Random, Unreachable, on_every_device, property, refusal};

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let mut sides = random.shape(3, 1_500);
    for side in sides.iter_mut().filter(|side| (1..100).contains(*side)) {
        *side += random.pick(&[0, 0, 7, 33]);
    }
    let (rows, inner, cols) = (sides[0], sides[1], sides[2]);
    let transposes = [random.one_in(3), random.one_in(2)];
    let mut codes = |mut shape: [usize; 2], is_transposed: bool| {
        shape.rotate_left(is_transposed.into());
        let codes = random.tensor_of(&shape, |random| {
            if random.one_in(4) {
                i8::MIN
            } else {
                random.0.i8(..)
            }
        });
        let exact = codes.exact();
        (
            codes,
            if is_transposed {
                exact.reversed_axes()
            } else {
                exact
            },
        )
    };
    let (a, left) = codes([rows, inner], transposes[0]);
    let (b, right) = codes([inner, cols], transposes[1]);
    let [a_scale, b_scale] = [rows, cols].map(|length| random.tensor::<f32>(&[length], 0.005));
    let (bias, residual) = (
        random.tensor::<f32>(&[cols], 2.0),
        random.tensor::<T>(&[rows, cols], 2.0),
    );

    let function = random.pick(&FUNCTIONS);
    let op = matmul_int8::<T>(a.view(), b.view(), a_scale.view(), b_scale.view());
    let mut op = op
        .transpose_a(transposes[0])
        .transpose_b(transposes[1])
        .activation(function);
    let row_scales = a_scale.exact().insert_axis(Axis(1));
    let mut expected: ArrayD<f64> = super::product(left, right) * row_scales * b_scale.exact();
    let largest = expected
        .iter()
        .fold(4.0, |most, value| value.abs().max(most));
    if random.one_in(2) {
        op = op.bias(bias.view());
        expected += &bias.exact();
    }
    expected.mapv_inplace(|sum| activation::reference(function, sum));
    if random.one_in(3) {
        op = op.residual(residual.view());
        expected += &residual.exact();
    }
    let mut out = random.output::<T>(&[rows, cols]);
    op.run_into(device, out.view_mut()).unwrap();
    out.assert_holds(&expected, 1e-6 * largest);
}

/// The CPU takes weights that are stored by column in another way for each of these heights.
#[test]
fn a_batch_of_any_height_has_exact_sums() {
    let random = &mut Random::seeded(1);
    let mut codes = |rows| Array2::from_shape_simple_fn((rows, 2100), || random.0.i8(..));
    let (a, b) = (codes(140), codes(150));
    for (rows, inner) in [(3, 2100), (13, 2099), (16, 2100), (37, 2097), (140, 300)] {
        let (a, b) = (a.slice(s![..rows, ..inner]), b.slice(s![.., ..inner]));
        let expected = a.mapv(f64::from).dot(&b.mapv(f64::from).t());
        let a_scale = vec![1.0; rows];
        let out = matmul_int8::<f32>(a, b.t(), &a_scale, &[1.0; 150]).run();
        assert_eq!(out.unwrap().mapv(f64::from), expected, "{rows} x {inner}");
    }
}

on_every_device!(the_longest_sum_is_exact);
fn the_longest_sum_is_exact(device: &impl Device) {
    let a = Array2::from_elem((1, 131_071), i8::MIN);
    let op = matmul_int8::<f32>(&a, &a, &[1.0], &[0.5]).transpose_b(true);
    assert_eq!(op.run_on(device).unwrap(), array![[131_071.0 * 8192.0]]);
}

#[test]
fn bad_input_is_refused_before_a_launch() {
    let (a, b, device) = (
        Array2::<i8>::ones((2, 3)),
        Array2::<i8>::ones((3, 1)),
        Unreachable::new(),
    );
    let (long, wide) = (
        Array2::<i8>::ones((1, 131_072)),
        Array2::<f16>::default((2, 2)),
    );
    let product = matmul_int8::<f16>(&a, &b, &[1.0; 2], &[1.0]);
    let batch = a.view().insert_axis(Axis(0));
    for (op, words) in [
        (matmul_int8(&long, long.t(), &[1.0], &[1.0]), "131071"),
        (matmul_int8(&a, &b, &[1.0], &[1.0]), "a_scale"),
        (matmul_int8(&a, &b, &[1.0; 2], &[1.0; 2]), "b_scale"),
        (matmul_int8(batch, &b, &[1.0; 2], &[1.0]), "`a`"),
        (product.clone().bias(&[1.0; 2]), "bias"),
        (product.clone().residual(&wide), "residual"),
    ] {
        let error = refusal(op.run_on(&device));
        assert!(error.to_string().contains(words), "{error}");
    }
    let error = refusal(product.transpose_b(true).run_on(&device));
    assert!(
        matches!(error, ArgumentError::InnerLength { .. }),
        "{error}"
    );
}
