//! Many very short sequences, which the CPU takes several at a time.

use tilepipe::ndarray::{Axis, Slice};
use tilepipe::{Cpu, f16};

use super::reference::{self, Options};
use crate::support::{Random, assert_close};

#[test]
fn match_the_reference() {
    for seed in 0..40 {
        let random = &mut Random::seeded(seed);
        let [batch, key_heads, group] = random.pick(&[[37, 1, 1], [20, 2, 2], [2, 35, 1]]);
        let [queries, keys, head_size, value_size] = [4, 6, 20, 20].map(|most| random.length(most));
        let heads = key_heads * group;
        let q = random.tensor::<f32>(&[batch, heads, queries, head_size], 3.0);
        let [k, v] = [head_size, value_size]
            .map(|width| random.tensor::<f16>(&[batch, key_heads, keys, width], 1.0));
        let options = super::random_options(random, [batch, heads, keys]);
        let options = Options {
            softcap: None,
            sinks: None,
            ..options
        };
        let (expected, expected_lse) =
            reference::attention([q.exact(), k.exact(), v.exact()], None, &options);
        let mut v = v.view().to_owned();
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
        let (out, lse) = op.with_lse().run_on(&Cpu::new()).unwrap();
        println!("seed {seed}: {options:?}");
        assert_close(out.into_dyn().view(), &expected, 4e-6);
        assert_close(lse.into_dyn().view(), &expected_lse, 1e-5);
    }
}
