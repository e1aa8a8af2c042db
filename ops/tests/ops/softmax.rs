use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array2, ArrayD, Axis, arr0, array};
use tilepipe::{Device, Float};

use crate::support::{Random, assert_close, on_every_device, property, refusal};

fn reference(mut x: ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    for mut lane in x.lanes_mut(Axis(axis)) {
        let peak = lane.fold(f64::NEG_INFINITY, |peak, &x| peak.max(x));
        lane.mapv_inplace(|x| (x - peak).exp());
        lane /= lane.sum();
    }
    x
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (rank, limit) = (1 + random.below(4), random.pick(&[1.0, 10.0]));
    let (shape, axis) = (random.shape(rank, 60_000), random.below(rank));
    let (offset, hidden_share) = random.pick(&[(0.0, 0.0), (-500.0, 0.0), (200.0, 0.9)]);
    let x = random.tensor_of(&shape, |random| match random.0.f32() < hidden_share {
        true => T::neg_infinity(),
        false => T::narrow(offset + (2.0 * random.0.f32() - 1.0) * limit),
    });
    let mut out = random.output::<T>(&shape);
    let signed = axis.cast_signed() - random.pick(&[0, rank.cast_signed()]);
    tilepipe::softmax(x.view())
        .axis(signed)
        .run_into(device, out.view_mut())
        .unwrap();
    out.assert_holds(&reference(x.exact(), axis), 0.0);
}

#[test]
fn lines_longer_than_any_buffer_keep_their_accuracy() {
    let random = &mut Random::seeded(1);
    let x = Array2::from_shape_simple_fn((2, 300_001), || random.0.f32() * 8.0).into_dyn();
    for (x, axis) in [(x.clone(), 1), (x.t().as_standard_layout().into_owned(), 0)] {
        let y = tilepipe::softmax(&x).axis(axis as isize).run().unwrap();
        assert_close(y.view(), &reference(x.mapv(f64::from), axis), 0.0);
    }
}

on_every_device!(extreme_values_stay_in_their_own_rows);
fn extreme_values_stay_in_their_own_rows(device: &impl Device) {
    let x = array![
        [f32::MAX, f32::MIN],
        [f32::NAN, 0.0],
        [f32::NEG_INFINITY, -1e30]
    ];
    let expected = array![[1.0, 0.0], [f64::NAN, f64::NAN], [0.0, 1.0]];
    assert_close(
        tilepipe::softmax(&x)
            .run_on(device)
            .unwrap()
            .into_dyn()
            .view(),
        &expected.into_dyn(),
        0.0,
    );
}

#[test]
fn an_axis_out_of_range_is_refused() {
    let x = Array2::<f32>::zeros((0, 3));
    for axis in [2, -3, isize::MIN, isize::MAX] {
        let tensor = "x".into();
        let expected = ArgumentError::Axis {
            tensor,
            axis,
            rank: 2,
        };
        assert_eq!(refusal(tilepipe::softmax(&x).axis(axis).run()), expected);
    }
    let error = refusal(tilepipe::softmax(&arr0(1.0f32)).run());
    assert!(matches!(error, ArgumentError::Axis { rank: 0, .. }));
}

property!(its_logarithm_matches_the_reference);
fn its_logarithm_matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = 1 + random.below(3);
    let (shape, axis) = (random.shape(rank, 6000), random.below(rank));
    let (x, mut out) = (
        random.tensor::<T>(&shape, 150.0),
        random.output::<T>(&shape),
    );
    let op = tilepipe::log_softmax(x.view()).axis(axis.cast_signed());
    op.run_into(device, out.view_mut()).unwrap();
    out.assert_holds(&reference(x.exact(), axis).ln(), 1e-6);
}

on_every_device!(the_logarithm_takes_extreme_values_and_long_lines);
fn the_logarithm_takes_extreme_values_and_long_lines(device: &impl Device) {
    let (low, nan) = (f64::NEG_INFINITY, f64::NAN);
    let x = array![
        [3e38, -3e38],
        [low, -1e30],
        [nan, 0.0],
        [-low, 0.0],
        [low, low]
    ];
    let expected = array![[0.0, low], [low, 0.0], [nan, nan], [nan, nan], [nan, nan]];
    let long = Array2::from_shape_fn((1, 70_001), |(_, at)| (at % 97) as f64).into_dyn();
    let cases = [
        (x.into_dyn(), expected.into_dyn()),
        (long.clone(), reference(long, 1).ln()),
    ];
    for (x, expected) in cases {
        let found = tilepipe::log_softmax(&x.mapv(|x| x as f32)).run_on(device);
        assert_close(found.unwrap().view(), &expected, 0.0);
    }
}

on_every_device!(a_split_line_may_have_parts_that_are_hidden_or_far_apart);
fn a_split_line_may_have_parts_that_are_hidden_or_far_apart(device: &impl Device) {
    let low = f32::NEG_INFINITY;
    let rows = Array2::from_shape_fn((4, 70_001), |(row, at)| match row {
        0 if at < 60_000 => low,
        1 if at > 20_000 => -1e30,
        2 if at == 50_000 => f32::NAN,
        3 => low,
        _ => (at % 13) as f32,
    });
    for (x, axis) in [(rows.t().as_standard_layout().into_owned(), 0), (rows, 1)] {
        let found = tilepipe::softmax(&x).axis(axis as isize).run_on(device);
        let expected = reference(x.mapv(f64::from).into_dyn(), axis);
        assert_close(found.unwrap().into_dyn().view(), &expected, 0.0);
    }
}

#[test]
fn batches_of_small_matrices_match_the_reference() {
    let random = &mut Random::seeded(2);
    for shape in [[700, 2, 3], [9, 70, 17], [40, 5, 100], [3, 1, 2]] {
        let (x, mut out) = (
            random.tensor::<f32>(&shape, 8.0),
            random.output::<f32>(&shape),
        );
        let (cpu, expected) = (tilepipe::Cpu::new(), reference(x.exact(), 1));
        let op = tilepipe::softmax(x.view()).axis(1);
        op.run_into(&cpu, out.view_mut()).unwrap();
        out.assert_holds(&expected, 0.0);
        let dense = x.view().as_standard_layout().into_owned();
        let found = tilepipe::log_softmax(&dense).axis(1).run().unwrap();
        assert_close(found.view(), &expected.ln(), 1e-6);
    }
}
