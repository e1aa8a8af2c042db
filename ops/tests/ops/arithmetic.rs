//! Subtraction, division, scalar operands and gated products.

use tilepipe::ndarray::{Array1, array};
use tilepipe::{Activation, Device, Float, add, divide, f16, gated, multiply, subtract};

use crate::activation::{FUNCTIONS, reference};
use crate::support::{Random, assert_close, on_every_device, property, refusal};

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = random.below(4);
    let shape = random.shape(rank, 6000);
    let first = random.below(rank + 1);
    let a = random.tensor_of(&shape, |random| T::narrow(0.5 + 8.0 * random.0.f32()));
    let b = random.tensor_of(&shape[first..], |random| T::narrow(-0.5 - random.0.f32()));
    // No 16-bit type holds this number, so rounding it first would show.
    let (mut out, scalar) = (random.output::<T>(&shape), 1.003_f32);
    let (x, y, number, to) = (a.exact(), b.exact(), f64::from(scalar), out.view_mut());
    let (result, expected) = match random.below(8) {
        0 => (subtract(a.view(), b.view()).run_into(device, to), x - y),
        1 => (divide(a.view(), b.view()).run_into(device, to), x / y),
        2 => (add(a.view(), scalar).run_into(device, to), x + number),
        3 => (subtract(a.view(), scalar).run_into(device, to), x - number),
        4 => (subtract(scalar, a.view()).run_into(device, to), number - x),
        5 => (multiply(scalar, a.view()).run_into(device, to), number * x),
        6 => (divide(a.view(), scalar).run_into(device, to), x / number),
        _ => (divide(scalar, a.view()).run_into(device, to), number / x),
    };
    result.unwrap();
    out.assert_holds(&expected, 0.0);
}

on_every_device!(infinities_zeros_and_nan_follow_ieee);
fn infinities_zeros_and_nan_follow_ieee(device: &impl Device) {
    let values = array![
        0.0,
        -0.0,
        3.0,
        1e-30,
        f32::MAX,
        f32::MIN,
        f32::INFINITY,
        f32::NAN
    ];
    let column = values.to_shape((8, 1)).unwrap();
    let check = |found: tilepipe::Result<tilepipe::ndarray::Array2<f32>>,
                 expected: tilepipe::ndarray::Array2<f32>| {
        assert_close(
            found.unwrap().into_dyn().view(),
            &expected.mapv(f64::from).into_dyn(),
            0.0,
        );
    };
    check(subtract(&column, &values).run_on(device), &column - &values);
    check(divide(&column, &values).run_on(device), &column / &values);
    check(divide(&column, 0.0).run_on(device), &column / 0.0);
    check(divide(1e30, &column).run_on(device), 1e30 / &column);
    check(
        subtract(f32::INFINITY, &column).run_on(device),
        f32::INFINITY - &column,
    );
}

#[test]
fn a_scalar_need_not_fit_the_tensors_type() {
    let out: Array1<f16> = multiply(&[f16::from_f32(0.25)], 131_072.0).run().unwrap();
    assert_eq!(out[0].to_f32(), 32_768.0);
    assert_eq!(
        divide::<f32, _, _>(1.0, 4.0).run().unwrap().into_scalar(),
        0.25
    );
    let error = refusal(add(&[1.0f32], 2.0).input("b", &[1.0f32]).run());
    assert!(error.to_string().contains("is 3, but must be 2"), "{error}");
}

property!(a_gated_product_matches_the_reference);
fn a_gated_product_matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (shape, function) = (random.shape(2, 6000), random.pick(&FUNCTIONS));
    let [gate, up] = [12.0, 1.0].map(|limit| random.tensor::<T>(&shape, limit));
    let mut out = random.output::<T>(&shape);
    let op = gated(gate.view(), up.view(), function);
    op.run_into(device, out.view_mut()).unwrap();
    let activated = gate.exact().mapv(|x| reference(function, x));
    out.assert_holds(&(activated * up.exact()), 1e-6);
}

#[test]
fn a_gate_checks_its_activation() {
    refusal(gated(&[1.0f32], &[1.0], Activation::Clamp(1.0, 0.0)).run());
}
