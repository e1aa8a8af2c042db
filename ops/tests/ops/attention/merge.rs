//! Merging the results for two sets of keys.

use tilepipe::ndarray::{Array2, Axis, array, s};
use tilepipe::{Device, Float};

use crate::support::{Random, assert_close, on_every_device, precision, property, refusal};

property!(matches_the_definition);
fn matches_the_definition<T: Float>(random: &mut Random, device: &impl Device) {
    let rank = 1 + random.below(4);
    let shape = random.shape(rank, 5000);
    let [a, b] = [0; 2].map(|_| random.tensor::<T>(&shape, 1.0));
    let [lse_a, lse_b] = [0; 2].map(|_| random.tensor::<f32>(&shape[..rank - 1], 4.0));
    let sum = lse_a.exact().exp() + lse_b.exact().exp();
    let [share_a, share_b] =
        [&lse_a, &lse_b].map(|lse| (lse.exact().exp() / &sum).insert_axis(Axis(rank - 1)));
    let (mut out, mut lse) = (
        random.output::<T>(&shape),
        random.output::<f32>(sum.shape()),
    );
    tilepipe::merge_attention((a.view(), lse_a.view()), (b.view(), lse_b.view()))
        .run_into(device, (out.view_mut(), lse.view_mut()))
        .unwrap();
    out.assert_holds(
        &(a.exact() * share_a + b.exact() * share_b),
        precision::<T>(),
    );
    lse.assert_holds(&sum.ln(), 1e-5);
}

on_every_device!(a_part_without_keys_counts_for_nothing);
fn a_part_without_keys_counts_for_nothing(device: &impl Device) {
    const NONE: f32 = f32::NEG_INFINITY;
    let (a, lse_a) = (
        array![[1.0], [f32::NAN], [f32::NAN], [4.0]],
        array![-500.0, NONE, NONE, 900.0],
    );
    let (b, lse_b) = (
        array![[f32::NAN], [2.0], [f32::NAN], [8.0]],
        array![NONE, 500.0, NONE, -900.0],
    );
    let (out, lse) = tilepipe::merge_attention((&a, &lse_a), (&b, &lse_b))
        .run_on(device)
        .unwrap();
    assert_close(
        out.into_dyn().view(),
        &array![[1.0], [2.0], [0.0], [4.0]].into_dyn(),
        0.0,
    );
    assert_eq!(lse, array![-500.0, 500.0, NONE, 900.0]);

    let empty = a.slice(s![.., ..0]);
    let without_values = tilepipe::merge_attention((empty, &lse_a), (empty, &lse_b));
    assert_eq!(without_values.run_on(device).unwrap().1, lse);
}

#[test]
fn refuses_an_lse_of_another_shape() {
    let (out, lse) = (Array2::<f32>::zeros((3, 2)), array![0.0, 0.0]);
    let error = refusal(tilepipe::merge_attention((&out, &lse), (&out, &lse)).run());
    assert_eq!(error.to_string(), "`lse_a` has shape [2], but needs [3]");
}
