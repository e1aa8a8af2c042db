//! Many very short sequences, which the CPU takes several at a time.

use tilepipe::ndarray::{Array4, Axis, Slice};
use tilepipe::{Cpu, f16};

use super::reference::{self, Options};
use crate::support::{Random, assert_close};

#[test]
fn match_the_reference() {
    for seed in 0..40 {
        let random = &mut Random::seeded(seed);
        let [batch, key_heads, group] = random.pick(&[[37, 1, 1], [20, 2, 2], [2, 35, 1]]);
        let [queries, keys, head_size, value_size] =
            [4, 40, 20, 20].map(|most| random.length(most));
        let heads = key_heads * group;
        let q = random.tensor::<f32>(&[batch, heads, queries, head_size], 3.0);
        let [k, v] = [head_size, value_size]
            .map(|width| random.tensor::<f16>(&[batch, key_heads, keys, width], 1.0));
        let options = super::random_options(random, [batch, heads, keys]);
        let options = Options {
            sinks: None,
            ..options
        };
        // The mask hides one key from every query, so that its value may be anything.
        let mut mask = random
            .tensor_of(&[queries, keys], |random| !random.one_in(3))
            .view()
            .to_owned();
        let hidden = random.one_in(2).then(|| random.below(keys));
        hidden.inspect(|&key| mask.index_axis_mut(Axis(1), key).fill(false));
        let terms = hidden.map(|_| mask.mapv(|is_seen| f64::from(u8::from(is_seen)).ln()));
        let (expected, expected_lse) =
            reference::attention([q.exact(), k.exact(), v.exact()], terms, &options);
        let mut v = v.view().to_owned();
        hidden.inspect(|&key| v.index_axis_mut(Axis(2), key).fill(f16::INFINITY));
        let lengths = options.kv_lens.iter().flatten();
        for (mut sequence, &length) in v.axis_iter_mut(Axis(0)).zip(lengths) {
            sequence
                .slice_axis_mut(Axis(1), Slice::from(length..))
                .fill(f16::NAN);
        }

        let op = tilepipe::attention_mixed(q.view(), k.view(), &v)
            .causal(options.causal)
            .scale(options.scale)
            .window(options.window[0], options.window[1]);
        let op = options
            .kv_lens
            .iter()
            .fold(op, tilepipe::Attention::kv_lens);
        let op = options
            .softcap
            .into_iter()
            .fold(op, tilepipe::Attention::softcap);
        let op = hidden.iter().fold(op, |op, _| op.mask(&mask));
        let (out, lse) = op.with_lse().run_on(&Cpu::new()).unwrap();
        println!("seed {seed}: {options:?}");
        assert_close(out.into_dyn().view(), &expected, 4e-6);
        assert_close(lse.into_dyn().view(), &expected_lse, 1e-5);
    }
}

#[test]
fn sequences_without_keys_give_zeros() {
    for (queries, lengths) in [(1, [0, 0, 0]), (3, [0, 0, 0]), (3, [0, 5, 0])] {
        let q = Array4::<f32>::ones((3, 2, queries, 8));
        let kv = Array4::<f32>::ones((3, 2, 5, 8));
        let op = tilepipe::attention(&q, &kv, &kv).kv_lens(&lengths);
        let (out, lse) = op.with_lse().run().unwrap();
        for (sequence, length) in lengths.into_iter().enumerate() {
            let is_right = |&value: &f32| (value - f32::from(length > 0)).abs() < 1e-6;
            assert!(out.index_axis(Axis(0), sequence).iter().all(is_right));
            let lse = lse.index_axis(Axis(0), sequence);
            assert!(
                lse.iter()
                    .all(|&it| (it == f32::NEG_INFINITY) == (length == 0))
            );
        }
    }
}
