//! Cases that random ones would not hit.

use tilepipe::ndarray::{Array, Array3, Array4, Axis, array, s};
use tilepipe::{Causal, Device, bf16};

use super::reference::{self, Options};
use crate::support::{Random, assert_close, on_every_device, pool};

pub fn noise(shape: [usize; 4], seed: u64) -> Array4<f32> {
    let mut random = Random::seeded(seed);
    Array::from_shape_simple_fn(shape, || random.0.f32() * 2.0 - 1.0)
}

on_every_device!(a_transposed_view_is_not_read_as_contiguous);
fn a_transposed_view_is_not_read_as_contiguous(device: &impl Device) {
    let (q, k, stored) = (
        noise([1, 2, 3, 8], 1),
        noise([1, 2, 3, 8], 2),
        noise([1, 3, 2, 8], 3),
    );
    let v = stored.view().permuted_axes([0, 2, 1, 3]);
    let from_copy = tilepipe::attention(&q, &k, &v.as_standard_layout())
        .run_on(device)
        .unwrap();
    assert_eq!(
        tilepipe::attention(&q, &k, v).run_on(device).unwrap(),
        from_copy
    );
}

on_every_device!(keys_and_values_may_have_a_column_for_each_key);
fn keys_and_values_may_have_a_column_for_each_key(device: &impl Device) {
    let (q, stored) = (noise([1, 2, 20, 24], 1), noise([1, 2, 24, 150], 2));
    let kv = stored.view().permuted_axes([0, 1, 3, 2]);
    let out = tilepipe::attention(&q, kv, kv)
        .causal(Causal::BottomRight)
        .run_on(device);
    let options = Options {
        causal: Causal::BottomRight,
        ..Options::default()
    };
    let exact = [q.view(), kv, kv].map(|x| x.mapv(f64::from).into_dyn());
    let (expected, _) = reference::attention(exact, None, &options);
    assert_close(out.unwrap().into_dyn().view(), &expected, 2e-6);
}

on_every_device!(f32_queries_attend_to_a_16_bit_latent_cache);
fn f32_queries_attend_to_a_16_bit_latent_cache(device: &impl Device) {
    let (q, k) = (
        noise([2, 20, 1, 160], 1),
        noise([2, 1, 70, 160], 2).mapv(bf16::from_f32),
    );
    let v = k.slice(s![.., .., .., ..144]);
    let out = tilepipe::attention_mixed(&q, &k, v).run_on(device).unwrap();
    let [k, v] = [k.view(), v].map(|x| x.mapv(f64::from).into_dyn());
    let (expected, _) = reference::attention(
        [q.mapv(f64::from).into_dyn(), k, v],
        None,
        &Options::default(),
    );
    let tolerance = if device.chip().is_cpu() { 2e-6 } else { 4e-3 };
    assert_close(out.into_dyn().view(), &expected, tolerance);
}

on_every_device!(slices_of_a_fused_array_work_in_place);
fn slices_of_a_fused_array_work_in_place(device: &impl Device) {
    let fused = noise([2, 37, 3 * 4, 16], 1);
    let [q, k, v] = [0, 4, 8].map(|at| {
        fused
            .slice(s![.., .., at..at + 4, ..])
            .permuted_axes([0, 2, 1, 3])
    });
    let mut out = Array4::zeros((2, 37, 4, 16));
    let heads_first = out.view_mut().permuted_axes([0, 2, 1, 3]);
    tilepipe::attention(q, k, v)
        .run_into(device, heads_first)
        .unwrap();
    let exact = [q, k, v].map(|x| x.mapv(f64::from).into_dyn());
    let (expected, _) = reference::attention(exact, None, &Options::default());
    assert_close(
        out.permuted_axes([0, 2, 1, 3]).into_dyn().view(),
        &expected,
        1e-6,
    );
}

on_every_device!(keys_beyond_the_lengths_are_never_read);
fn keys_beyond_the_lengths_are_never_read(device: &impl Device) {
    let (q, clean) = (noise([2, 4, 3, 16], 1), noise([2, 2, 300, 16], 2));
    let (lengths, mut cache) = ([131, 0], clean.clone());
    for (mut sequence, length) in cache.axis_iter_mut(Axis(0)).zip(lengths) {
        sequence.slice_mut(s![.., length.., ..]).fill(f32::NAN);
    }
    let run = |cache| {
        tilepipe::attention(&q, cache, cache)
            .kv_lens(&lengths)
            .run_on(device)
            .unwrap()
    };
    assert_eq!(run(&cache), run(&clean));
}

on_every_device!(a_nan_reaches_the_queries_that_see_it);
fn a_nan_reaches_the_queries_that_see_it(device: &impl Device) {
    let (q, mut k) = (noise([1, 1, 40, 8], 1), noise([1, 1, 40, 8], 2));
    k[[0, 0, 25, 3]] = f32::NAN;
    let out = tilepipe::attention(&q, &k, &q)
        .causal(Causal::TopLeft)
        .run_on(device)
        .unwrap();
    for ((_, _, query, _), value) in out.indexed_iter() {
        assert_eq!(value.is_nan(), query >= 25, "query {query}");
    }
}

on_every_device!(no_keys_give_zeros_and_no_queries_give_nothing);
fn no_keys_give_zeros_and_no_queries_give_nothing(device: &impl Device) {
    let (some, none) = (noise([1, 2, 3, 8], 1), noise([1, 2, 0, 8], 2));
    let (out, lse) = tilepipe::attention(&some, &none, &none)
        .with_lse()
        .run_on(device)
        .unwrap();
    assert_eq!(out, Array4::<f32>::zeros((1, 2, 3, 8)));
    assert_eq!(lse, Array3::from_elem((1, 2, 3), f32::NEG_INFINITY));
    assert_eq!(
        tilepipe::attention(&none, &some, &some)
            .run_on(device)
            .unwrap()
            .dim(),
        (1, 2, 0, 8)
    );
}

on_every_device!(only_minus_infinity_hides_a_key);
fn only_minus_infinity_hides_a_key(device: &impl Device) {
    let (q, v) = (noise([1, 1, 2, 8], 1), array![[[[2.0], [4.0]]]]);
    let mask = array![[f32::MIN], [f32::NEG_INFINITY]];
    let out = tilepipe::attention(&q, &q, &v).mask(&mask).run_on(device);
    assert_close(
        out.unwrap().into_dyn().view(),
        &array![[[[3.0], [0.0]]]].into_dyn(),
        0.0,
    );
}

#[test]
fn results_do_not_depend_on_the_thread_count() {
    for (queries, keys) in [(300, 300), (1, 9000)] {
        let (q, k) = (noise([1, 2, queries, 16], 1), noise([1, 1, keys, 16], 2));
        let op = tilepipe::attention(&q, &k, &k).causal(Causal::BottomRight);
        let [one, many] = [1, 7].map(|threads| pool(threads).install(|| op.run().unwrap()));
        assert_eq!(one, many);
    }
}
