//! Attention as its definition reads.

use tilepipe::Causal;
use tilepipe::ndarray::{Array3, Array4, ArrayD, Ix4, s};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub causal: Causal,
    pub scale: Option<f32>,
    pub softcap: Option<f32>,
    pub window: [Option<usize>; 2],
    pub kv_lens: Option<Vec<i32>>,
    pub sinks: Option<Vec<f32>>,
}

impl Options {
    fn is_visible(&self, query: usize, key: usize, queries: usize, keys: usize) -> bool {
        let offset = if self.causal == Causal::BottomRight {
            keys as i128 - queries as i128
        } else {
            0
        };
        let distance = key as i128 - (query as i128 + offset);
        let [left, right] = self
            .window
            .map(|side| side.map_or(i128::MAX, |side| side as i128));
        (self.causal == Causal::None || distance <= 0) && (-left..=right).contains(&distance)
    }
}

/// `out` and `lse`. The mask is added to the scores.
pub fn attention(
    inputs: [ArrayD<f64>; 3],
    mask: Option<ArrayD<f64>>,
    options: &Options,
) -> (ArrayD<f64>, ArrayD<f64>) {
    let [q, k, v] = inputs.map(|input| input.into_dimensionality::<Ix4>().unwrap());
    let ((batch, heads, queries, head_size), (_, key_heads, keys, value_size)) = (q.dim(), v.dim());
    let mask = mask.unwrap_or_else(|| ArrayD::zeros(vec![]));
    let mask = mask.broadcast((batch, heads, queries, keys)).unwrap();
    let scale = options
        .scale
        .map_or(1.0 / (head_size.max(1) as f64).sqrt(), f64::from);
    let mut out = Array4::zeros((batch, heads, queries, value_size));
    let mut lse = Array3::zeros((batch, heads, queries));
    for ((b, h, i), lse) in lse.indexed_iter_mut() {
        let [k, v] = [&k, &v].map(|all| all.slice(s![b, h / (heads / key_heads), .., ..]));
        let query = q.slice(s![b, h, i, ..]);
        let keys = options
            .kv_lens
            .as_ref()
            .map_or(keys, |lengths| lengths[b] as usize);
        let score = |j: usize| {
            let score = scale * query.dot(&k.row(j));
            let cap = options.softcap.map(f64::from);
            (
                j,
                cap.map_or(score, |cap| cap * (score / cap).tanh()) + mask[[b, h, i, j]],
            )
        };
        let scores: Vec<(usize, f64)> = (0..keys)
            .filter(|&j| options.is_visible(i, j, queries, keys) && mask[[b, h, i, j]].is_finite())
            .map(score)
            .collect();
        let sink = options.sinks.as_ref().map(|sinks| f64::from(sinks[h]));
        let all = scores.iter().map(|&(_, score)| score).chain(sink);
        *lse = all.map(f64::exp).sum::<f64>().ln();
        let mut row = out.slice_mut(s![b, h, i, ..]);
        for (j, score) in scores {
            row.scaled_add((score - *lse).exp(), &v.row(j));
        }
    }
    (out.into_dyn(), lse.into_dyn())
}
