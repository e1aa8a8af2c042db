//! Large CPUs get enough tasks, and the same results.

use tilepipe::ndarray::s;
use tilepipe::{Causal, Cpu, Device};

use super::particular::noise;
use super::reference::{self, Options};
use crate::support::assert_close;

#[test]
fn a_sequence_does_not_depend_on_the_batch() {
    for (queries, keys) in [
        (1, 20),
        (3, 70),
        (1, 3000),
        (50, 300),
        (1, 9000),
        (120, 300),
    ] {
        let (q, kv) = (noise([3, 4, queries, 8], 1), noise([3, 2, keys, 8], 2));
        let lengths = [keys, keys / 3, 5];
        let together = tilepipe::attention(&q, &kv, &kv)
            .kv_lens(&lengths)
            .run()
            .unwrap();
        for sequence in 0..3 {
            let own = s![sequence..=sequence, .., .., ..];
            let alone = tilepipe::attention(q.slice(own), kv.slice(own), kv.slice(own));
            let alone = alone.kv_lens(&lengths[sequence..=sequence]).run().unwrap();
            assert_eq!(
                alone,
                together.slice(own),
                "{queries} queries, sequence {sequence}"
            );
        }
    }
}

/// One head leaves cores idle, so tasks share its keys. With a head for each core they do not.
#[test]
fn sharing_the_keys_among_tasks_changes_no_bit() {
    let heads = Cpu::new().chip().host_cores();
    for (queries, keys, left) in [(1, 9001, None), (1, 9001, Some(5000)), (30, 2500, None)] {
        let (q, kv) = (noise([1, 1, queries, 24], 1), noise([1, 1, keys, 24], 2));
        let [one, all] = [1, heads].map(|heads| {
            let q = q.broadcast([1, heads, queries, 24]).unwrap();
            let kv = kv.broadcast([1, heads, keys, 24]).unwrap();
            let op = tilepipe::attention(q, kv, kv).causal(Causal::BottomRight);
            op.window(left, None).run().unwrap()
        });
        assert_eq!(one, all.slice(s![.., ..1, .., ..]), "{queries} x {keys}");

        let options = Options {
            causal: Causal::BottomRight,
            window: [left, None],
            ..Options::default()
        };
        let exact = [&q, &kv, &kv].map(|it| it.mapv(f64::from).into_dyn());
        let (expected, _) = reference::attention(exact, None, &options);
        assert_close(one.into_dyn().view(), &expected, 4e-6);
    }
}
