use std::f64::consts::{FRAC_2_SQRT_PI, PI, SQRT_2};

use tilepipe::ndarray::Array1;
use tilepipe::{Activation, Device, Float};

use crate::support::{Random, assert_close, on_every_device, property, refusal};

/// All but `Exp`, which would magnify the errors of the sums before it.
pub const FUNCTIONS: [Activation; 10] = [
    Activation::None,
    Activation::Relu,
    Activation::LeakyRelu(-1.5),
    Activation::Silu,
    Activation::Gelu,
    Activation::GeluTanh,
    Activation::Sigmoid,
    Activation::Tanh,
    Activation::Softplus,
    Activation::Clamp(-0.5, 6.0),
];

pub fn reference(function: Activation, x: f64) -> f64 {
    match function {
        Activation::None => x,
        Activation::Relu => x.max(0.0),
        Activation::LeakyRelu(slope) if x < 0.0 => x * f64::from(slope),
        Activation::LeakyRelu(_) => x,
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Gelu => x / 2.0 * (1.0 + erf(x / SQRT_2)),
        Activation::GeluTanh => {
            x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::Tanh => x.tanh(),
        Activation::Exp => x.exp(),
        Activation::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Activation::Clamp(low, high) => x.clamp(low.into(), high.into()),
        _ => unreachable!("{function:?} has no reference"),
    }
}

/// By the series whose terms all have one sign, so that nothing cancels.
fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let (mut term, mut sum, mut odd) = (x, x, 1.0);
    while term.abs() > 1e-17 * sum.abs() {
        odd += 2.0;
        term *= 2.0 * x * x / odd;
        sum += term;
    }
    FRAC_2_SQRT_PI * (-x * x).exp() * sum
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (rank, limit) = (random.below(5), random.pick(&[0.01, 4.0, 12.0, 1000.0]));
    let (shape, function) = (random.shape(rank, 40_000), random.pick(&FUNCTIONS));
    let (x, mut out) = (
        random.tensor::<T>(&shape, limit),
        random.output::<T>(&shape),
    );
    tilepipe::activation(x.view(), function)
        .run_into(device, out.view_mut())
        .unwrap();
    let absolute = 1e-6 * f64::from(limit.min(1.0));
    out.assert_holds(&x.exact().mapv(|x| reference(function, x)), absolute);
}

#[test]
fn nan_reaches_the_output() {
    for &function in &FUNCTIONS[..6] {
        let y = tilepipe::activation(&[f32::NAN, f32::INFINITY], function)
            .run()
            .unwrap();
        assert!(
            y[0].is_nan() && y[1] == f32::INFINITY,
            "{function:?} gave {y}"
        );
    }
}

#[test]
fn a_slope_must_be_finite() {
    let error = refusal(tilepipe::activation(&[1.0f32], Activation::LeakyRelu(f32::NAN)).run());
    assert_eq!(error.to_string(), "slope is NaN, but must be finite");
}

on_every_device!(results_keep_their_digits_across_the_whole_range);
fn results_keep_their_digits_across_the_whole_range(device: &impl Device) {
    let ends = [0.0, 1e-30, 1e-5, 88.7, 89.0, 1e30, f32::MAX, f32::INFINITY];
    let sizes = (1..160).map(|step| step as f32 * 0.53).chain(ends);
    let x = Array1::from_iter(sizes.flat_map(|x| [x, -x]).chain([f32::NAN])).into_dyn();
    let open_clamp = Activation::Clamp(f32::NEG_INFINITY, 2.0);
    for &function in FUNCTIONS[6..].iter().chain(&[Activation::Exp, open_clamp]) {
        let found = tilepipe::activation(&x, function).run_on(device).unwrap();
        let expected = x.mapv(|x| f64::from(reference(function, x.into()) as f32));
        assert_close(found.view(), &expected, f32::MIN_POSITIVE.into());
    }
}

#[test]
fn the_bounds_of_a_clamp_must_be_in_order() {
    for (low, high) in [(1.0, 0.0), (f32::NAN, 0.0), (0.0, f32::NAN)] {
        let error = refusal(tilepipe::activation(&[1.0f32], Activation::Clamp(low, high)).run());
        assert!(error.to_string().ends_with("the lower first"), "{error}");
    }
}
