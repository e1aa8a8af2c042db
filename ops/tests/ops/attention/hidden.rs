//! A key that a query cannot see never affects it.

use tilepipe::ndarray::{Array2, Array4, array, s};
use tilepipe::{Causal, Device};

use super::particular::noise;
use super::reference::{self, Options};
use crate::support::{assert_close, on_every_device};

on_every_device!(a_masked_nan_is_not_a_value);
fn a_masked_nan_is_not_a_value(device: &impl Device) {
    let (q, k) = (noise([1, 1, 1, 8], 1), noise([1, 1, 2, 8], 2));
    let (v, mask) = (array![[[[2.0], [f32::NAN]]]], array![true, false]);
    let out = tilepipe::attention(&q, &k, &v)
        .mask(&mask)
        .run_on(device)
        .unwrap();
    assert_close(out.into_dyn().view(), &array![[[[2.0]]]].into_dyn(), 1e-6);
}

on_every_device!(a_value_spoils_just_the_queries_that_see_it);
fn a_value_spoils_just_the_queries_that_see_it(device: &impl Device) {
    let [q, k, mut v] = [1, 2, 3].map(|seed| noise([1, 1, 70, 8], seed));
    v[[0, 0, 25, 3]] = f32::NAN;
    v[[0, 0, 44, 5]] = f32::INFINITY;
    let op = tilepipe::attention(&q, &k, &v).causal(Causal::TopLeft);
    let mut out = op.window(9, None).run_on(device).unwrap();
    let options = Options {
        causal: Causal::TopLeft,
        window: [Some(9), None],
        ..Options::default()
    };
    let exact = [q, k, v].map(|x| x.mapv(f64::from).into_dyn());
    let (mut expected, _) = reference::attention(exact, None, &options);
    assert!(
        out.slice(s![0, 0, 25..35, 3])
            .iter()
            .all(|value| value.is_nan())
    );
    assert!(
        out.slice(s![0, 0, 44..54, 5])
            .iter()
            .all(|&value| value == f32::INFINITY)
    );
    for spoiled in [s![0, 0, 25..35, 3], s![0, 0, 44..54, 5]] {
        out.slice_mut(spoiled).fill(0.0);
        expected.slice_mut(spoiled).fill(0.0);
    }
    assert_close(out.into_dyn().view(), &expected, 2e-6);
}

/// The CPU skips the blocks that such masks hide: at either end, in the middle, or all of them.
#[test]
fn masks_that_hide_whole_blocks() {
    let patterns: [fn(usize, usize) -> bool; 5] = [
        |query, key| (1100 + query..1200 + query).contains(&key),
        |_, key| !(3..2400).contains(&key),
        |query, key| query % 2 == 1 && key % 1024 == 0,
        |_, key| key == 0 || key == 2499,
        |_, _| false,
    ];
    for (queries, is_visible) in [1, 100]
        .into_iter()
        .flat_map(|n| patterns.map(|it| (n, it)))
    {
        let (q, mut kv) = (noise([1, 2, queries, 2], 1), noise([1, 1, 2500, 2], 2));
        let mask = Array2::from_shape_fn((queries, 2500), |(query, key)| is_visible(query, key));
        for (key, column) in mask.columns().into_iter().enumerate() {
            if key % 100 == 50 && !column.iter().any(|&is_seen| is_seen) {
                kv.slice_mut(s![.., .., key, ..]).fill(f32::NAN);
            }
        }
        let bias = mask.mapv(|is_seen| f32::from(is_seen).ln());
        let exact = [&q, &kv, &kv].map(|x| x.mapv(f64::from).into_dyn());
        let terms = bias.mapv(f64::from).into_dyn();
        let (expected, _) = reference::attention(exact, Some(terms), &Options::default());
        let each_head = Array4::from_shape_fn((1, 2, queries, 2500), |(.., i, j)| bias[[i, j]]);
        let op = || tilepipe::attention(&q, &kv, &kv);
        for op in [op().mask(&mask), op().mask(&each_head)] {
            assert_close(op.run().unwrap().into_dyn().view(), &expected, 2e-6);
        }
    }
}

#[test]
fn a_window_may_pass_the_end_of_the_masked_keys() {
    let (q, kv) = (noise([1, 1, 400, 2], 1), noise([1, 1, 260, 2], 2));
    let op = || tilepipe::attention(&q, &kv, &kv).window(3, 0);
    let masked = op().mask(&[true; 260]).run().unwrap();
    let plain = op().run().unwrap().mapv(f64::from).into_dyn();
    assert_close(masked.into_dyn().view(), &plain, 2e-6);
}
