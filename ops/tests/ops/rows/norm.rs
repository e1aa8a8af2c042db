use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array1, Array2, ArrayD, arr0, arr2};
use tilepipe::{Device, Float, Result, layer_norm, rms_norm};

use crate::support::{Random, assert_close, on_every_device, property, refusal};

/// Normalises each run of `width` elements, in row-major order.
fn normalised(y: &ArrayD<f64>, width: usize, is_centred: bool, eps: f32) -> ArrayD<f64> {
    let mut y = y.as_standard_layout().into_owned();
    for row in y.as_slice_mut().unwrap().chunks_mut(width.max(1)) {
        let mean = row.iter().sum::<f64>() / width as f64;
        if is_centred {
            row.iter_mut().for_each(|value| *value -= mean);
        }
        let variance = row.iter().map(|value| value * value).sum::<f64>() / width as f64;
        let deviation = (variance + f64::from(eps)).sqrt();
        row.iter_mut().for_each(|value| *value /= deviation);
    }
    y
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = 1 + random.below(4);
    let (shape, axis) = (random.shape(rank, 60_000), random.below(rank));
    let (is_centred, eps) = (random.one_in(2), random.pick(&[1e-2, 0.5]));
    let [x, residual] = [(); 2].map(|()| random.tensor::<T>(&shape, 2.0));
    let [weight, bias] = [(); 2].map(|()| random.tensor::<T>(&shape[axis..], 2.0));

    let norm = if is_centred { layer_norm } else { rms_norm };
    let (mut op, mut y) = (norm(x.view(), weight.view()).eps(eps), x.exact());
    if random.one_in(2) {
        op = op.axis(axis.cast_signed() - random.pick(&[0, rank.cast_signed()]));
    }
    if random.one_in(2) {
        (op, y) = (op.residual(residual.view()), y + residual.exact());
    }
    let mut expected = normalised(&y, weight.view().len(), is_centred, eps) * weight.exact();
    if random.one_in(2) {
        (op, expected) = (op.bias(bias.view()), expected + bias.exact());
    }

    let [mut out, mut sum] = [(); 2].map(|()| random.output::<T>(&shape));
    if random.one_in(2) {
        op.with_sum()
            .run_into(device, (out.view_mut(), sum.view_mut()))
            .unwrap();
        sum.assert_holds(&y, 0.0);
    } else {
        op.run_into(device, out.view_mut()).unwrap();
    }
    // The mean's rounding, times at most 2 / sqrt(eps).
    out.assert_holds(&expected, 5e-5);
}

on_every_device!(rows_longer_than_any_buffer_keep_their_accuracy);
fn rows_longer_than_any_buffer_keep_their_accuracy(device: &impl Device) {
    let (random, width) = (&mut Random::seeded(1), 300_001);
    // Far from zero, where the mean of the squares less the squared mean would have no digits left.
    let x = Array2::from_shape_simple_fn((2, width), || 1000.0 + 4.0 * random.0.f32());
    let weight = Array1::from_shape_simple_fn(width, || random.0.f32());
    for (is_centred, allowed) in [(true, 3e-4), (false, 0.0)] {
        let norm = if is_centred { layer_norm } else { rms_norm };
        let op = norm(&x, &weight).residual(&x).with_sum();
        let (out, sum) = op.run_on(device).unwrap();
        assert_eq!(sum, &x + &x);
        let y = sum.mapv(f64::from).into_dyn();
        let expected = normalised(&y, width, is_centred, 1e-5) * weight.mapv(f64::from);
        assert_close(out.into_dyn().view(), &expected, allowed);
    }
}

on_every_device!(constant_rows_give_the_bias_and_nan_stays_in_its_row);
fn constant_rows_give_the_bias_and_nan_stays_in_its_row(device: &impl Device) {
    let x = arr2(&[[0.0f32; 3], [1.0, f32::NAN, 2.0], [1e6; 3]]);
    let out = layer_norm(&x, &[2.0; 3])
        .bias(&[7.0; 3])
        .run_on(device)
        .unwrap();
    let expected = arr2(&[[7.0; 3], [f64::NAN; 3], [7.0; 3]]);
    assert_close(out.into_dyn().view(), &expected.into_dyn(), 0.0);
}

#[test]
fn tensors_and_options_that_do_not_fit_are_refused() {
    let (x, row) = (Array2::<f32>::ones((2, 3)), [1.0; 3]);
    let message = |result: Result<Array2<f32>>| refusal(result).to_string();
    let norm = || layer_norm(&x, &row);
    assert_eq!(
        message(rms_norm(&x, &row[1..]).run()),
        "`weight` has shape [2], but needs [3]"
    );
    assert_eq!(
        message(norm().axis(0).run()),
        "`weight` has shape [3], but needs [2, 3]"
    );
    assert_eq!(
        message(norm().bias(&x).run()),
        "`bias` has shape [2, 3], but needs [3]"
    );
    assert_eq!(
        message(norm().residual(&row).run()),
        "`residual` has shape [3], but needs [2, 3]"
    );
    assert!(matches!(
        refusal(norm().axis(2).run()),
        ArgumentError::Axis { .. }
    ));
    for eps in [-1.0, f32::NAN, f32::INFINITY] {
        assert!(matches!(
            refusal(norm().eps(eps).run()),
            ArgumentError::Option { .. }
        ));
    }
}

on_every_device!(a_result_too_large_to_count_is_refused);
fn a_result_too_large_to_count_is_refused(device: &impl Device) {
    let one = arr0(1.0f32);
    let x = one.broadcast((1usize << 61, 2)).unwrap();
    let error = refusal(rms_norm(x, &[1.0; 2]).run_on(device));
    assert!(matches!(error, ArgumentError::Allocation { .. }));
}
