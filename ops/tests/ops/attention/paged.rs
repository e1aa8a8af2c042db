//! Attention on a paged cache.

use tilepipe::ndarray::{Array2, Array3, Array4, ArrayD, Axis, array, s};
use tilepipe::{Device, Float, PagedAttention};

use super::particular::noise;
use super::reference::{self, Options};
use crate::support::{Random, assert_close, precision, property, refusal};

/// Sequences that are idle, decoding or in their prefill, on shuffled pages.
#[derive(Debug)]
struct Batch {
    page: usize,
    pages: usize,
    table: Array2<i32>,
    starts: Vec<i32>,
    lengths: Vec<i32>,
}

impl Batch {
    fn random(random: &mut Random, [most_queries, most_keys]: [usize; 2]) -> Self {
        let (page, count) = (random.pick(&[1, 5, 16, 64]), random.length(4));
        let listed = most_keys.div_ceil(page);
        let lengths: Vec<_> = (0..count)
            .map(|_| random.below(most_keys + 1) as i32)
            .collect();
        let mut starts = vec![0];
        for _ in 0..count {
            let prompt = random.length(most_queries) as i32;
            starts.push(starts[starts.len() - 1] + random.pick(&[0, 1, 1, 2, prompt, prompt]));
        }
        // Too few for each sequence to have its own.
        let pages = listed + 1;
        let table = Array2::from_shape_fn((count, listed), |(sequence, place)| {
            let is_used = place * page < lengths[sequence] as usize;
            if is_used {
                random.below(pages) as i32
            } else {
                -1
            }
        });
        Self {
            page,
            pages,
            table,
            starts,
            lengths,
        }
    }

    /// `out` and `lse`, by plain attention on each sequence.
    fn reference(
        &self,
        [q, k, v]: [ArrayD<f64>; 3],
        options: &Options,
    ) -> (ArrayD<f64>, ArrayD<f64>) {
        let [queries, heads] = [0, 1].map(|axis| q.shape()[axis]);
        let mut out = Array3::zeros((queries, heads, v.shape()[3]));
        let mut lse = Array2::zeros((queries, heads));
        for (sequence, &length) in self.lengths.iter().enumerate() {
            let rows = self.starts[sequence] as usize..self.starts[sequence + 1] as usize;
            let gather = |cache: &ArrayD<f64>| {
                let shape = (1, cache.shape()[2], length as usize, cache.shape()[3]);
                Array4::from_shape_fn(shape, |(_, head, key, col)| {
                    let page = self.table[[sequence, key / self.page]] as usize;
                    cache[[page, key % self.page, head, col]]
                })
            };
            let own = q.slice(s![rows.clone(), .., ..]).permuted_axes([1, 0, 2]);
            let inputs = [own.insert_axis(Axis(0)).to_owned(), gather(&k), gather(&v)];
            let (own_out, own_lse) =
                reference::attention(inputs.map(Array4::into_dyn), None, options);
            (out.slice_mut(s![rows.clone(), .., ..]))
                .assign(&own_out.slice(s![0, .., .., ..]).permuted_axes([1, 0, 2]));
            lse.slice_mut(s![rows, ..])
                .assign(&own_lse.slice(s![0, .., ..]).t());
        }
        (out.into_dyn(), lse.into_dyn())
    }
}

property!(matches_the_reference);
fn matches_the_reference<C: Float>(random: &mut Random, device: &impl Device) {
    match random.one_in(3) {
        true => check::<f32, C>(random, device),
        false => check::<C, C>(random, device),
    }
}

fn check<T: Float, C: Float>(random: &mut Random, device: &impl Device) {
    let [most_queries, most_keys, most_size] =
        random.pick(&[[140, 150, 16], [9, 40, 200], [2, 1500, 16]]);
    let batch = Batch::random(random, [most_queries, most_keys]);
    let [key_heads, group, head_size, value_size] =
        [2, 3, most_size, most_size].map(|most| random.length(most));
    let (queries, heads) = (
        batch.starts[batch.lengths.len()] as usize,
        key_heads * group,
    );
    // Queries that a chip can round without loss.
    let q = random.tensor_of(&[queries, heads, head_size], |random| {
        T::narrow(C::narrow(random.0.f32() * 2.0 - 1.0).as_f64() as f32)
    });
    let [k, v] = [head_size, value_size]
        .map(|width| random.tensor::<C>(&[batch.pages, batch.page, key_heads, width], 1.0));
    let options = super::random_options(random, [0, heads, most_keys]);
    let options = Options {
        kv_lens: None,
        ..options
    };
    println!(
        "{:?} on {:?}, {batch:?}, {options:?}",
        q.view().shape(),
        v.view().shape()
    );

    let op = tilepipe::paged_attention(
        q.view(),
        k.view(),
        v.view(),
        &batch.table,
        &batch.starts,
        &batch.lengths,
    )
    .causal(options.causal)
    .scale(options.scale)
    .softcap(options.softcap)
    .window(options.window[0], options.window[1]);
    let op = options.sinks.iter().fold(op, PagedAttention::sinks);
    let (expected, expected_lse) = batch.reference([q.exact(), k.exact(), v.exact()], &options);
    let (mut out, mut lse) = (
        random.output::<T>(expected.shape()),
        random.output::<f32>(expected_lse.shape()),
    );
    op.with_lse()
        .run_into(device, (out.view_mut(), lse.view_mut()))
        .unwrap();
    lse.assert_holds(&expected_lse, 1e-5);
    out.assert_holds(&expected, precision::<C>());
}

#[test]
fn a_sequence_does_not_depend_on_its_neighbours() {
    let (q, cache) = (
        noise([1, 103, 6, 8], 1).remove_axis(Axis(0)),
        noise([130, 16, 2, 8], 2),
    );
    let table = Array2::from_shape_fn((4, 130), |(sequence, place)| (place * 7 + sequence) % 130);
    let (starts, lengths) = ([0_usize, 1, 101, 102, 103], [2000_usize, 700, 3, 700]);
    let together = tilepipe::paged_attention(&q, &cache, &cache, &table, &starts, &lengths)
        .run()
        .unwrap();
    for (sequence, length) in lengths.into_iter().enumerate() {
        let rows = s![starts[sequence]..starts[sequence + 1], .., ..];
        let (q, table) = (
            q.slice(rows),
            table.slice(s![sequence..=sequence, ..length.div_ceil(16)]),
        );
        let (starts, lengths) = ([0, q.dim().0], [length]);
        let alone = tilepipe::paged_attention(q, &cache, &cache, table, &starts, &lengths);
        assert_eq!(
            alone.run().unwrap(),
            together.slice(rows),
            "sequence {sequence}"
        );
    }
}

/// A new prompt's pages often follow each other, and the CPU then reads them where they lie.
#[test]
fn consecutive_pages_match_the_reference() {
    let q = noise([1, 151, 3, 24], 1).remove_axis(Axis(0));
    let [k, v] = [2, 3].map(|seed| noise([90, 16, 1, 24], seed));
    let batch = Batch {
        page: 16,
        pages: 90,
        table: Array2::from_shape_fn((2, 45), |(sequence, place)| (45 * sequence + place) as i32),
        starts: vec![0, 150, 151],
        lengths: vec![707, 333],
    };
    for left in [None, Some(101)] {
        let options = Options {
            causal: tilepipe::Causal::BottomRight,
            window: [left, None],
            ..Options::default()
        };
        let exact = [
            q.view().into_dyn(),
            k.view().into_dyn(),
            v.view().into_dyn(),
        ];
        let (expected, _) = batch.reference(exact.map(|it| it.mapv(f64::from)), &options);
        let op = tilepipe::paged_attention(&q, &k, &v, &batch.table, &batch.starts, &batch.lengths);
        let out = op.causal(options.causal).window(left, None).run().unwrap();
        assert_close(out.into_dyn().view(), &expected, 4e-6);
    }
}

/// A block table, starts and lengths for 3 queries on 4 pages of 2 keys, with what is wrong.
type Mistake = (Array2<i32>, [i32; 3], [i32; 2], &'static str);

fn mistakes() -> [Mistake; 7] {
    let table = || array![[0, 1], [2, -1]];
    [
        (
            array![[0, 4], [2, -1]],
            [0, 1, 3],
            [3, 2],
            "`block_table`[0, 1] is 4",
        ),
        (table(), [0, 1, 3], [3, 3], "`block_table`[1, 1] is -1"),
        (table(), [0, 1, 3], [5, 2], "`kv_lens`[0] is 5"),
        (table(), [0, 1, 3], [3, -1], "`kv_lens`[1] is -1"),
        (table(), [0, 4, 3], [3, 2], "`q_starts`"),
        (table(), [1, 1, 3], [3, 2], "`q_starts`"),
        (table(), [0, 1, 2], [3, 2], "the last of `q_starts` is 2"),
    ]
}

#[test]
fn bad_tables_starts_and_lengths_are_refused_before_any_output() {
    let (q, cache) = (
        Array3::<f32>::ones((3, 1, 8)),
        Array4::<f32>::ones((4, 2, 1, 8)),
    );
    for (table, starts, lengths, complaint) in mistakes() {
        let mut out = Array3::from_elem(q.dim(), 7.0);
        let op = tilepipe::paged_attention(&q, &cache, &cache, &table, &starts, &lengths);
        let error = refusal(op.run_into(&tilepipe::Cpu::new(), &mut out)).to_string();
        assert!(error.contains(complaint), "{error}");
        assert!(out.iter().all(|&value| value == 7.0));
    }
}

#[test]
#[cfg(feature = "ascendc")]
fn emitted_code_traps_on_them() {
    let (q, cache) = (
        Array3::<f32>::ones((3, 1, 8)),
        Array4::<f32>::ones((4, 2, 1, 8)),
    );
    let launch = |table: Array2<i32>, starts: [i32; 3], lengths: [i32; 2]| {
        let mut out = Array3::<f32>::zeros(q.dim());
        let arguments = tilepipe::prelude::Arguments::new()
            .input("q", q.view())
            .input("k_cache", cache.view())
            .input("v_cache", cache.view())
            .input("block_table", table.view())
            .input("q_starts", tilepipe::ndarray::aview1(&starts))
            .input("kv_lens", tilepipe::ndarray::aview1(&lengths))
            .output("out", out.view_mut());
        let kernel = tilepipe::kernels::Attention::<f32>::paged();
        tilepipe::AscendC::host_model().launch(&kernel, arguments)
    };
    launch(array![[0, 1], [2, -1]], [0, 1, 3], [3, 2]).unwrap();
    for (table, starts, lengths, complaint) in mistakes() {
        assert!(launch(table, starts, lengths).is_err(), "{complaint}");
    }
}
