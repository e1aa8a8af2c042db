use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array1, Array2, ArrayView1, Axis, arr0, arr2, array};
use tilepipe::{Device, Float, Reduction, argmax, mean, reduce};

use crate::support::{Random, assert_close, on_every_device, property, refusal};

/// A shape, one of its axes, that axis as a caller might give it, and the shape without it.
fn random_axis(random: &mut Random) -> (Vec<usize>, Axis, isize, Vec<usize>) {
    let rank = 1 + random.below(4);
    let (mut shape, axis) = (random.shape(rank, 60_000), random.below(rank));
    // A few long lines are shared among cores.
    if random.one_in(8) {
        shape = random.shape(rank, 3);
        shape[axis] = (300_000 + random.below(99)) / shape.iter().product::<usize>().max(1);
    }
    let signed = axis.cast_signed() - random.pick(&[0, rank.cast_signed()]);
    let rest = [&shape[..axis], &shape[axis + 1..]].concat();
    (shape, Axis(axis), signed, rest)
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (shape, axis, signed, rest) = random_axis(random);
    let (x, mut out) = (random.tensor::<T>(&shape, 1.0), random.output::<T>(&rest));
    let length = shape[axis.index()] as f64;
    let fold =
        |start, step: fn(f64, f64) -> f64| x.exact().fold_axis(axis, start, |&a, &b| step(a, b));
    let sum = fold(0.0, |a, b| a + b);
    let (op, expected, allowed) = match random.below(4) {
        0 => (
            reduce(x.view(), Reduction::Max),
            fold(f64::NEG_INFINITY, f64::max),
            0.0,
        ),
        1 => (
            reduce(x.view(), Reduction::Min),
            fold(f64::INFINITY, f64::min),
            0.0,
        ),
        2 => (reduce(x.view(), Reduction::Sum), sum, 2e-7 * length),
        _ => (mean(x.view()), sum / length, 2e-7),
    };
    op.axis(signed).run_into(device, out.view_mut()).unwrap();
    out.assert_holds(&expected, allowed);
}

fn first_largest(line: ArrayView1<'_, f64>) -> f64 {
    let peak = line.fold(f64::NEG_INFINITY, |peak, &value| peak.max(value));
    let nan = line.iter().position(|value| value.is_nan());
    nan.or(line.iter().position(|&value| value == peak))
        .unwrap() as f64
}

property!(argmax_matches_the_reference);
fn argmax_matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (mut shape, axis, signed, rest) = random_axis(random);
    let length = shape[axis.index()].max(1);
    shape[axis.index()] = length;
    // Few levels make ties, and about one line in three has an odd value.
    let levels = random.pick(&[2, 50, 100_000]);
    let x = random.tensor_of(&shape, |random| match random.one_in(3 * length) {
        true => T::narrow(random.pick(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY])),
        false => T::narrow(random.below(levels) as f32 / -4.0),
    });
    let mut out = random.output_of(&rest, -1);
    argmax(x.view())
        .axis(signed)
        .run_into(device, out.view_mut())
        .unwrap();
    let expected = x.exact().map_axis(axis, first_largest);
    out.assert_holds(&expected, 0.0);
}

on_every_device!(lines_longer_than_any_buffer_work_along_both_axes);
fn lines_longer_than_any_buffer_work_along_both_axes(device: &impl Device) {
    let random = &mut Random::seeded(1);
    let mut rows = Array2::from_shape_simple_fn((2, 300_001), || random.0.f32());
    for place in [(0, 300_000), (1, 123_456), (1, 250_000)] {
        rows[place] = 2.0;
    }
    (rows[(0, 200_000)], rows[(1, 0)]) = (-1.0, -3.0);
    let sums = rows.mapv(f64::from).sum_axis(Axis(1)).into_dyn();
    let cols = rows.t().as_standard_layout().into_owned();
    for (x, axis) in [(rows, 1), (cols, 0)] {
        let found = reduce(&x, Reduction::Sum)
            .axis(axis)
            .run_on(device)
            .unwrap();
        assert_close(found.into_dyn().view(), &sums, 0.0);
        let found = reduce(&x, Reduction::Min)
            .axis(axis)
            .run_on(device)
            .unwrap();
        assert_eq!(found, array![-1.0, -3.0]);
        assert_eq!(
            argmax(&x).axis(axis).run_on(device).unwrap(),
            array![300_000, 123_456]
        );
    }
}

on_every_device!(nan_reaches_its_own_result);
fn nan_reaches_its_own_result(device: &impl Device) {
    let x = arr2(&[[1.0, f32::NAN, 2.0], [f32::NEG_INFINITY; 3]]);
    let expected = array![f64::NAN, f64::NEG_INFINITY].into_dyn();
    for reduction in [Reduction::Sum, Reduction::Max, Reduction::Min] {
        let found = reduce(&x, reduction).run_on(device).unwrap();
        assert_close(found.into_dyn().view(), &expected, 0.0);
    }
    assert_eq!(argmax(&x).run_on(device).unwrap(), array![1, 0]);
}

on_every_device!(an_empty_axis_gives_the_identity_but_has_no_argmax);
fn an_empty_axis_gives_the_identity_but_has_no_argmax(device: &impl Device) {
    let x = Array2::<f32>::zeros((2, 0));
    let run = |reduction| reduce(&x, reduction).run_on(device).unwrap();
    assert_eq!(run(Reduction::Sum), array![0.0, 0.0]);
    assert_eq!(run(Reduction::Max), Array1::from_elem(2, f32::NEG_INFINITY));
    assert_eq!(run(Reduction::Min), Array1::from_elem(2, f32::INFINITY));
    assert!(
        mean(&x)
            .run_on(device)
            .unwrap()
            .iter()
            .all(|mean| mean.is_nan())
    );
    assert!(matches!(
        refusal(argmax(&x).run_on(device)),
        ArgumentError::Option { .. }
    ));
}

on_every_device!(an_axis_too_long_for_an_index_leaves_the_output_alone);
fn an_axis_too_long_for_an_index_leaves_the_output_alone(device: &impl Device) {
    let (one, mut out) = (arr0(1.0f32), arr0(-1));
    let x = one.broadcast(1usize << 31).unwrap();
    let error = refusal(argmax(x).run_into(device, &mut out));
    assert!(matches!(error, ArgumentError::Requirement { found, .. } if found == 1 << 31));
    assert_eq!(out, arr0(-1));
}

#[test]
fn an_axis_out_of_range_is_refused() {
    let error = refusal(mean(&[1.0f32]).axis(-2).run());
    assert!(matches!(
        error,
        ArgumentError::Axis {
            axis: -2,
            rank: 1,
            ..
        }
    ));
    let error = refusal(argmax(&arr0(1.0f32)).run());
    assert!(matches!(error, ArgumentError::Axis { rank: 0, .. }));
}
