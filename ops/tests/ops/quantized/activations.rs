use tilepipe::ndarray::{Array1, Array2, ArrayD, Axis, array};
use tilepipe::{Device, Float, in_place, layer_norm, quantize, rms_norm, swiglu};

use crate::support::{Random, on_every_device, property};

/// Asserts that `codes` and `scale` round `exact`, which may be off by `slack` times its groups' peaks.
#[track_caller]
fn assert_quantises((codes, scale): (ArrayD<i8>, ArrayD<f32>), exact: &ArrayD<f64>, slack: f64) {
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

/// The norm of each row of `y`, times `weight`.
fn norm(y: ArrayD<f64>, weight: ArrayD<f64>, is_centred: bool) -> ArrayD<f64> {
    let last = Axis(y.ndim() - 1);
    let mean = |y: &ArrayD<f64>| y.mean_axis(last).unwrap().insert_axis(last);
    let y = &y - mean(&y) * f64::from(is_centred);
    &y / (mean(&y.pow2()) + 1e-5).sqrt() * weight
}

property!(norms_and_gated_products_quantise_their_results);
fn norms_and_gated_products_quantise_their_results<T: Float>(
    random: &mut Random,
    device: &impl Device,
) {
    let shape = [random.length(3), random.length(5), 2 + random.length(90)];
    let [x, other] = [(); 2].map(|()| random.tensor::<T>(&shape, 4.0));
    if random.one_in(3) {
        let expected = x.exact().mapv(|x| x / (1.0 + (-x).exp())) * other.exact();
        let found = swiglu(x.view(), other.view()).quantized().run_on(device);
        return assert_quantises(found.unwrap(), &expected, 1e-5);
    }
    let (weight, is_centred) = (random.tensor::<T>(&shape[2..], 2.0), random.one_in(2));
    let op = match is_centred {
        true => layer_norm(x.view(), weight.view()),
        false => rms_norm(x.view(), weight.view()),
    };
    let (found, sum) = op
        .residual(other.view())
        .with_sum()
        .quantized()
        .run_on(device)
        .unwrap();
    let y = x.exact() + other.exact();
    crate::support::assert_close(sum.view(), &y, 0.0);
    assert_quantises(found, &norm(y, weight.exact(), is_centred), 1e-4);
}

on_every_device!(a_long_row_is_added_to_its_residual_once);
fn a_long_row_is_added_to_its_residual_once(device: &impl Device) {
    let x = Array2::from_shape_fn((1, 20_001), |(_, at)| (at % 97) as f32 + at as f32 / 1024.0);
    let (weight, exact) = (Array1::<f32>::ones(x.len()), x.mapv(f64::from).into_dyn());
    let op = rms_norm(&x, &weight)
        .residual(in_place(&x))
        .with_sum()
        .quantized();
    let (mut codes, mut scale, mut sum) = (Array2::zeros(x.dim()), array![[0.0]], x.clone());
    op.run_into(device, ((&mut codes, &mut scale), &mut sum))
        .unwrap();
    assert_eq!(sum, &x * 2.0);
    let expected = norm(exact * 2.0, weight.mapv(f64::from).into_dyn(), false);
    assert_quantises((codes.into_dyn(), scale.into_dyn()), &expected, 1e-5);
}

on_every_device!(ties_zeros_and_non_finite_values);
fn ties_zeros_and_non_finite_values(device: &impl Device) {
    let x = array![
        [127.0f32, 0.5, -2.5],
        [0.0, 0.0, 0.0],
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
