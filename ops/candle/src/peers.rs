//! Causal attention as candle's own models compute it.

use candle_core::{Device, Result, Tensor};
use candle_nn::attention::{AttnMask, flash_attn};

/// Inputs as `[batch, head, token, element]`, with what candle's ways need made beforehand.
pub struct Problem {
    pub q: Tensor,
    pub k: Tensor,
    pub v: Tensor,
    /// The same three as `[batch, token, head, element]`.
    tokens_first: [Tensor; 3],
    /// 0 where a query sees a key, else -inf.
    mask: Tensor,
    scale: f64,
}

impl Problem {
    pub fn random(
        [batch, heads, kv_heads, queries, keys, size]: [usize; 6],
        device: &Device,
    ) -> Result<Self> {
        let random =
            |heads, tokens| Tensor::rand(-1.0f32, 1.0, (batch, heads, tokens, size), device);
        let (q, k, v) = (
            random(heads, queries)?,
            random(kv_heads, keys)?,
            random(kv_heads, keys)?,
        );
        let [first_q, first_k, first_v] = [&q, &k, &v].map(|x| x.transpose(1, 2)?.contiguous());
        let hidden = |at: usize| at % keys + queries > at / keys + keys;
        let mask = (0..queries * keys).map(|at| if hidden(at) { f32::NEG_INFINITY } else { 0.0 });
        Ok(Self {
            q,
            k,
            v,
            tokens_first: [first_q?, first_k?, first_v?],
            mask: Tensor::from_iter(mask, device)?.reshape((queries, keys))?,
            scale: (size as f64).sqrt().recip(),
        })
    }

    pub fn flash(&self) -> Result<Tensor> {
        let [q, k, v] = &self.tokens_first;
        let mask = AttnMask::causal_with_offset(k.dim(1)? - q.dim(1)?);
        flash_attn::<f32>(q, k, v, self.scale as f32, mask, None, None)
    }

    /// The query heads that share a key head become rows, which spares a copy of `k` and `v`.
    pub fn unfused(&self) -> Result<Tensor> {
        let ((batch, heads, queries, size), (_, kv_heads, keys, _)) =
            (self.q.dims4()?, self.k.dims4()?);
        let q = (&self.q * self.scale)?.reshape((batch, kv_heads, (), size))?;
        let scores = q
            .matmul(&self.k.t()?)?
            .reshape((batch, heads, queries, keys))?;
        let weights = candle_nn::ops::softmax_last_dim(&scores.broadcast_add(&self.mask)?)?;
        let out = weights
            .reshape((batch, kv_heads, (), keys))?
            .matmul(&self.v)?;
        out.reshape(self.q.shape())
    }
}
