//! Transposes, cumulative sums and top-k.

use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array2, ArrayD, Axis, Zip};
use tilepipe::{Device, Float, cumsum, top_k, transpose};

use crate::support::{Random, Unreachable, property, refusal};

/// A shape of at least one axis, and one of its axes.
fn shape_and_axis(random: &mut Random) -> (Vec<usize>, usize) {
    let rank = 1 + random.below(4);
    (random.shape(rank, 20_000), random.below(rank))
}

property!(any_two_axes_are_exchanged);
fn any_two_axes_are_exchanged<T: Float>(random: &mut Random, device: &impl Device) {
    let (shape, first) = shape_and_axis(random);
    let (x, second) = (random.tensor::<T>(&shape, 8.0), random.below(shape.len()));
    let mut expected = x.exact();
    expected.swap_axes(first, second);
    let mut out = random.output::<T>(expected.shape());
    let axes = [first as isize, second as isize - shape.len() as isize];
    let op = transpose(x.view()).axes(axes);
    op.run_into(device, out.view_mut()).unwrap();
    assert_eq!(out.exact(), expected);
    out.assert_holds(&expected, 0.0);
}

property!(sums_match_f64);
fn sums_match_f64<T: Float>(random: &mut Random, device: &impl Device) {
    let (shape, axis) = shape_and_axis(random);
    let x = random.tensor_of(&shape, |random| T::narrow(random.0.f32()));
    let mut expected = x.exact();
    expected.accumulate_axis_inplace(Axis(axis), |before, sum| *sum += before);
    let mut out = random.output::<T>(&shape);
    let op = cumsum(x.view()).axis(axis as isize);
    op.run_into(device, out.view_mut()).unwrap();
    out.assert_holds(&expected, 0.0);
}

property!(top_k_is_the_start_of_a_stable_sort);
fn top_k_is_the_start_of_a_stable_sort<T: Float>(random: &mut Random, device: &impl Device) {
    let (mut shape, axis) = shape_and_axis(random);
    let x = random.tensor_of(&shape, |random| T::narrow(random.0.i32(-99..99) as f32));
    shape[axis] = random.below(shape[axis] + 1);
    let (exact, axis) = (x.exact(), Axis(axis));
    let mut expected = ArrayD::<(f64, f64)>::default(&*shape);
    Zip::from(expected.lanes_mut(axis))
        .and(exact.lanes(axis))
        .for_each(|best, line| {
            let mut pairs: Vec<_> = line.iter().copied().zip((0..).map(f64::from)).collect();
            pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
            best.into_iter()
                .zip(pairs)
                .for_each(|(best, pair)| *best = pair);
        });
    let (mut out, mut indices) = (random.output::<T>(&shape), random.output_of(&shape, -1));
    let op = top_k(x.view(), shape[axis.0]).axis(axis.0 as isize);
    op.run_into(device, (out.view_mut(), indices.view_mut()))
        .unwrap();
    assert_eq!(indices.exact(), expected.mapv(|pair| pair.1));
    out.assert_holds(&expected.mapv(|pair| pair.0), 0.0);
}

#[test]
fn a_wrong_k_or_axis_is_refused() {
    let (x, device) = (Array2::<f32>::zeros([2, 5]), &Unreachable::new());
    let message = refusal(top_k(&x, 6).run_on(device)).to_string();
    assert!(message.contains('6') && message.contains('5'), "{message}");
    let errors = [
        refusal(top_k(&x, 1).axis(2).run_on(device)),
        refusal(cumsum(&x).axis(-3).run_on(device)),
        refusal(transpose(x.row(0)).run_on(device)),
    ];
    assert!(
        errors
            .iter()
            .all(|error| matches!(error, ArgumentError::Axis { .. }))
    );
}
