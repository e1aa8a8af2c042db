use tilepipe::ndarray::{ArrayD, array};
use tilepipe::{Device, Float, quantize};

use crate::support::{Random, on_every_device, property};

/// Asserts that `codes` and `scale` round `exact`, which may be off by `slack` times its groups' peaks.
#[track_caller]
pub fn assert_quantises(
    (codes, scale): (ArrayD<i8>, ArrayD<f32>),
    exact: &ArrayD<f64>,
    slack: f64,
) {
    assert_eq!(codes.shape(), exact.shape());
    let (codes, exact) = (Vec::from_iter(codes), Vec::from_iter(exact.iter().copied()));
    let group = exact.len() / scale.len().max(1);
    for (index, &scale) in scale.iter().enumerate() {
        let places = index * group..(index + 1) * group;
        let peak = exact[places.clone()]
            .iter()
            .fold(0.0, |peak, it| it.abs().max(peak));
        let scale = f64::from(scale);
        assert!(
            (scale * 127.0 - peak).abs() <= slack * peak,
            "{scale} for a peak of {peak}"
        );
        for (&code, value) in codes[places.clone()].iter().zip(&exact[places]) {
            let error = (f64::from(code) * scale - value).abs();
            assert!(
                error <= scale / 2.0 + slack * peak,
                "{code} times {scale} for {value}"
            );
        }
    }
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = random.length(3);
    let (mut shape, group) = (random.shape(rank, 400), random.pick(&[0, 0, 1, 5, 32]));
    shape[rank - 1] *= group.max(1);
    let x = random.tensor::<T>(&shape, 9.0);
    let found = quantize(x.view()).group(group).run_on(device).unwrap();
    assert_quantises(found, &x.exact(), 1e-6);
}

on_every_device!(ties_zeros_and_non_finite_values);
fn ties_zeros_and_non_finite_values(device: &impl Device) {
    let x = array![
        [127.0f32, 0.5, -2.5],
        [0.0; 3],
        [1.0, f32::NAN, 2.0],
        [1.0, f32::INFINITY, 2.0]
    ];
    let (codes, scale) = quantize(&x).run_on(device).unwrap();
    assert_eq!(codes.as_slice().unwrap()[..6], [127, 0, -2, 0, 0, 0]);
    assert_eq!(
        [scale[[0, 0]], scale[[1, 0]], scale[[3, 0]]],
        [1.0, 0.0, f32::INFINITY]
    );
    assert!(scale[[2, 0]].is_nan());
}
