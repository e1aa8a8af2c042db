mod hidden;
mod merge;
mod paged;
mod particular;
mod reference;
mod refusals;
mod short;
mod tasks;

use reference::Options;
use tilepipe::{Causal, Device, Float};

use crate::support::{Random, precision, property};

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

fn random_options(random: &mut Random, [batch, heads, keys]: [usize; 3]) -> Options {
    let lengths = (0..batch).map(|_| random.below(keys + 1) as i32).collect();
    let sinks = (0..heads)
        .map(|_| random.pick(&[-3.0, 0.5, 4.0, f32::NEG_INFINITY]))
        .collect();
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
        sinks: random.one_in(4).then_some(sinks),
    }
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let shapes @ [[batch, heads, queries, _], _, [.., keys, _]] = random_shapes(random);
    // Large queries make the running maximum matter. A score's rounding error grows with them.
    let sharpness = random.pick(&[1.0, 1.0, 10.0]);
    let q = random.tensor::<T>(&shapes[0], sharpness);
    let [k, v] = [1, 2].map(|at| random.tensor::<T>(&shapes[at], 1.0));
    let added_error = 2e-6 * f64::from(sharpness - 1.0);
    let options = random_options(random, [batch, heads, keys]);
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
    op = options.sinks.iter().fold(op, tilepipe::Attention::sinks);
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
        lse.assert_holds(&expected_lse, 1e-5 + added_error);
    }
    // Probabilities may be rounded to `T` before they meet `v`, which is at most 1.
    out.assert_holds(&expected, precision::<T>() + added_error);
}
