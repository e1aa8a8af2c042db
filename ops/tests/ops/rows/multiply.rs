use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array2, array};
use tilepipe::{Device, Float, multiply, swiglu};

use crate::support::{Random, assert_close, on_every_device, property, refusal};

property!(multiply_matches_the_reference);
fn multiply_matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = random.below(5);
    let shape = random.shape(rank, 60_000);
    let kept = shape[random.below(rank + 1)..].iter();
    let narrow: Vec<usize> = kept
        .map(|&length| random.pick(&[1, length, length]))
        .collect();
    let mut factors = [&shape, &narrow].map(|shape| random.tensor::<T>(shape, 100.0));
    random.0.shuffle(&mut factors);
    let ([a, b], mut out) = (factors, random.output::<T>(&shape));
    multiply(a.view(), b.view())
        .run_into(device, out.view_mut())
        .unwrap();
    out.assert_holds(&(a.exact() * b.exact()), 0.0);
}

property!(swiglu_matches_the_reference);
fn swiglu_matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = random.below(5);
    let shape = random.shape(rank, 60_000);
    let [gate, up] = [(); 2].map(|()| random.tensor::<T>(&shape, 12.0));
    let mut out = random.output::<T>(&shape);
    swiglu(gate.view(), up.view())
        .run_into(device, out.view_mut())
        .unwrap();
    let silu = gate.exact().mapv(|x| x / (1.0 + (-x).exp()));
    out.assert_holds(&(silu * up.exact()), 0.0);
}

on_every_device!(swiglu_saturates_and_passes_nan_on);
fn swiglu_saturates_and_passes_nan_on(device: &impl Device) {
    let gate = [-1e30, -200.0, 200.0, f32::INFINITY, f32::NAN, 0.0];
    let up = [2.0, 2.0, 2.0, -2.0, 2.0, f32::NAN];
    let expected = array![0.0, 0.0, 400.0, f64::NEG_INFINITY, f64::NAN, f64::NAN];
    let out = swiglu(&gate, &up).run_on(device).unwrap();
    assert_close(out.into_dyn().view(), &expected.into_dyn(), 1e-7);
}

#[test]
fn only_multiply_broadcasts() {
    let (matrix, row) = (Array2::<f32>::ones((2, 3)), [1.0; 3]);
    let error = refusal(swiglu(&matrix, &row).run());
    assert_eq!(error.to_string(), "`up` has shape [3], but needs [2, 3]");
    let error = refusal(multiply(matrix.t(), &row).run());
    assert!(matches!(error, ArgumentError::Incompatible { .. }));
}
