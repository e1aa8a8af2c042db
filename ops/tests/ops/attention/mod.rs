mod reference;
mod refusals;

use reference::Options;
use tilepipe::ndarray::{Array, Array3, Array4, Axis, s};
use tilepipe::{Causal, Cpu, Device, Float};

use crate::support::{Random, assert_close, pool, precision, property};

/// The shapes of `q`, `k` and `v`: a prefill, a chunk or a decoding step, sometimes empty.
fn random_shapes(random: &mut Random) -> [[usize; 4]; 3] {
    let [most_queries, most_keys, most_size] =
        random.pick(&[[150, 150, 24], [20, 60, 260], [2, 1200, 40]]);
    let mut lengths =
        [2, 2, 3, most_queries, most_keys, most_size, most_size].map(|most| random.length(most));
    if random.one_in(8) {
        lengths[random.below(7)] = 0;
    }
    let [
        batch,
        key_heads,
        group,
        queries,
        keys,
        head_size,
        value_size,
    ] = lengths;
    [
        [batch, key_heads * group, queries, head_size],
        [batch, key_heads, keys, head_size],
        [batch, key_heads, keys, value_size],
    ]
}

fn random_options(random: &mut Random, batch: usize, keys: usize) -> Options {
    let lengths = (0..batch).map(|_| random.below(keys + 1) as i32).collect();
    let side = |random: &mut Random| {
        let reach = random.below(keys + 1);
        random
            .one_in(4)
            .then(|| random.pick(&[0, reach / 4, reach, usize::MAX]))
    };
    Options {
        causal: random.pick(&[Causal::None, Causal::TopLeft, Causal::BottomRight]),
        scale: random.one_in(3).then(|| random.pick(&[0.3, 0.0, -0.2])),
        softcap: random.one_in(4).then(|| random.pick(&[0.5, 30.0])),
        window: [side(random), side(random)],
        kv_lens: random.one_in(3).then_some(lengths),
    }
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let shapes @ [[batch, heads, queries, _], _, [.., keys, _]] = random_shapes(random);
    let [q, k, v] = shapes.map(|shape| random.tensor::<T>(&shape, 1.0));
    let options = random_options(random, batch, keys);
    let mask_shape = [batch, heads, queries, keys].map(|length| random.pick(&[1, length, length]));
    let mask_shape = &mask_shape[random.below(4)..];
    let visible = random.tensor_of(mask_shape, |random| !random.one_in(3));
    let bias = random.tensor_of(mask_shape, |random| {
        T::narrow(if random.one_in(4) {
            f32::NEG_INFINITY
        } else {
            random.0.f32() * 4.0 - 2.0
        })
    });

    let mut op = tilepipe::attention(q.view(), k.view(), v.view())
        .causal(options.causal)
        .window(options.window[0], options.window[1]);
    op = options
        .scale
        .into_iter()
        .fold(op, tilepipe::Attention::scale);
    op = options
        .softcap
        .into_iter()
        .fold(op, tilepipe::Attention::softcap);
    op = options
        .kv_lens
        .iter()
        .fold(op, tilepipe::Attention::kv_lens);
    let (op, mask) = match random.below(4) {
        0 => (op.mask(visible.view()), Some(visible.exact().ln())),
        1 => (op.mask(bias.view()), Some(bias.exact())),
        _ => (op, None),
    };
    println!(
        "{shapes:?}, mask {:?}, {options:?}",
        mask.as_ref().map(|_| mask_shape)
    );

    let (expected, expected_lse) =
        reference::attention([&q, &k, &v].map(|x| x.exact()), mask, &options);
    let mut out = random.output::<T>(expected.shape());
    if random.one_in(2) {
        op.run_into(device, out.view_mut()).unwrap();
    } else {
        let mut lse = random.output::<f32>(expected_lse.shape());
        op.with_lse()
            .run_into(device, (out.view_mut(), lse.view_mut()))
            .unwrap();
        lse.assert_holds(&expected_lse, 1e-5);
    }
    // Probabilities may be rounded to `T` before they meet `v`, which is at most 1.
    out.assert_holds(&expected, precision::<T>());
}

fn noise(shape: [usize; 4], seed: u64) -> Array4<f32> {
    let mut random = Random::seeded(seed);
    Array::from_shape_simple_fn(shape, || random.0.f32() * 2.0 - 1.0)
}

#[test]
fn a_transposed_view_is_not_read_as_contiguous() {
    let (q, k, stored) = (
        noise([1, 2, 3, 8], 1),
        noise([1, 2, 3, 8], 2),
        noise([1, 3, 2, 8], 3),
    );
    let v = stored.view().permuted_axes([0, 2, 1, 3]);
    let from_copy = tilepipe::attention(&q, &k, &v.as_standard_layout())
        .run()
        .unwrap();
    assert_eq!(tilepipe::attention(&q, &k, v).run().unwrap(), from_copy);
}

#[test]
fn slices_of_a_fused_array_work_in_place() {
    let fused = noise([2, 37, 3 * 4, 16], 1);
    let [q, k, v] = [0, 4, 8].map(|at| {
        fused
            .slice(s![.., .., at..at + 4, ..])
            .permuted_axes([0, 2, 1, 3])
    });
    let mut out = Array4::zeros((2, 37, 4, 16));
    let heads_first = out.view_mut().permuted_axes([0, 2, 1, 3]);
    tilepipe::attention(q, k, v)
        .run_into(&Cpu::new(), heads_first)
        .unwrap();
    let exact = [q, k, v].map(|x| x.mapv(f64::from).into_dyn());
    let (expected, _) = reference::attention(exact, None, &Options::default());
    assert_close(
        out.permuted_axes([0, 2, 1, 3]).into_dyn().view(),
        &expected,
        1e-6,
    );
}

#[test]
fn keys_beyond_the_lengths_are_never_read() {
    let (q, clean) = (noise([2, 4, 3, 16], 1), noise([2, 2, 300, 16], 2));
    let (lengths, mut cache) = ([131, 0], clean.clone());
    for (mut sequence, length) in cache.axis_iter_mut(Axis(0)).zip(lengths) {
        sequence.slice_mut(s![.., length.., ..]).fill(f32::NAN);
    }
    let run = |cache| {
        tilepipe::attention(&q, cache, cache)
            .kv_lens(&lengths)
            .run()
            .unwrap()
    };
    assert_eq!(run(&cache), run(&clean));
}

#[test]
fn a_nan_reaches_the_queries_that_see_it() {
    let (q, mut k) = (noise([1, 1, 40, 8], 1), noise([1, 1, 40, 8], 2));
    k[[0, 0, 25, 3]] = f32::NAN;
    let out = tilepipe::attention(&q, &k, &q)
        .causal(Causal::TopLeft)
        .run()
        .unwrap();
    for ((_, _, query, _), value) in out.indexed_iter() {
        assert_eq!(value.is_nan(), query >= 25, "query {query}");
    }
}

#[test]
fn no_keys_give_zeros_and_no_queries_give_nothing() {
    let (some, none) = (noise([1, 2, 3, 8], 1), noise([1, 2, 0, 8], 2));
    let (out, lse) = tilepipe::attention(&some, &none, &none)
        .with_lse()
        .run()
        .unwrap();
    assert_eq!(out, Array4::<f32>::zeros((1, 2, 3, 8)));
    assert_eq!(lse, Array3::from_elem((1, 2, 3), f32::NEG_INFINITY));
    assert_eq!(
        tilepipe::attention(&none, &some, &some)
            .run()
            .unwrap()
            .dim(),
        (1, 2, 0, 8)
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
