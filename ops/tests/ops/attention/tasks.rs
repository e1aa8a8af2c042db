//! Large CPUs get enough tasks, and the same results.

use tilepipe::ndarray::s;

use super::particular::noise;

#[test]
fn a_sequence_does_not_depend_on_the_batch() {
    for (queries, keys) in [(1, 3000), (50, 300)] {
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
