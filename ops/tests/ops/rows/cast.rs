use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array1, arr0};
use tilepipe::{Device, Float, bf16, cast, f16};

use crate::support::{Random, on_every_device, property, refusal};

property!(rounds_as_the_half_crate_does);
fn rounds_as_the_half_crate_does<T: Float>(random: &mut Random, device: &impl Device) {
    match random.below(3) {
        0 => check::<T, f32>(random, device),
        1 => check::<T, f16>(random, device),
        _ => check::<T, bf16>(random, device),
    }
}

fn check<From: Float, To: Float>(random: &mut Random, device: &impl Device) {
    let rank = random.below(5);
    let shape = random.shape(rank, 60_000);
    // Every exponent of f16, and some beyond both its ends.
    let x = random.tensor_of(&shape, |random| {
        From::narrow((random.0.f32() - 0.5) * 2f32.powi(random.0.i32(-28..20)))
    });
    let expected = x.exact().mapv(|x| To::narrow(x as f32).as_f64());
    let mut out = random.output::<To>(&shape);
    cast::<To, _, _>(x.view())
        .run_into(device, out.view_mut())
        .unwrap();
    assert_eq!(out.exact(), expected);
    out.assert_holds(&expected, 0.0);
}

on_every_device!(keeps_ties_zeros_infinities_and_nan);
fn keeps_ties_zeros_infinities_and_nan(device: &impl Device) {
    let ties = [257.0, 259.0, 2049.0, 2051.0, 65519.0, 65520.0];
    let edges = [-0.0, f32::MAX, f32::NEG_INFINITY];
    // Rounding by addition would turn the first of these into an infinity, and the second into zero.
    let nans = [0x7f80_0001, 0xffff_ffff].map(f32::from_bits);
    let x: Array1<f32> = ties.into_iter().chain(edges).chain(nans).collect();
    fn same<T: Float>(x: &Array1<f32>, device: &impl Device) {
        let text = |value: T| format!("{:?}", value.as_f64());
        let found: Array1<T> = cast(x).run_on(device).unwrap();
        assert_eq!(found.mapv(text), x.mapv(T::narrow).mapv(text));
    }
    same::<f16>(&x, device);
    same::<bf16>(&x, device);
}

on_every_device!(a_result_too_large_to_count_is_refused);
fn a_result_too_large_to_count_is_refused(device: &impl Device) {
    let one = arr0(f16::ONE);
    let x = one.broadcast(1usize << 61).unwrap();
    let error = refusal(cast::<f32, _, _>(x).run_on(device));
    assert!(matches!(error, ArgumentError::Allocation { .. }));
}
