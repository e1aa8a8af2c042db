//! The ops and shapes that are measured, and how much work each is.

use std::fmt;

use tilepipe::DType;

use crate::limits::Limit;

/// An op with its shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// Batch, query heads, key heads, queries, keys and head size.
    Attention([usize; 6]),
    /// Batch, query heads, key heads, tokens and head size.
    CausalAttention([usize; 5]),
    /// Rows, inner length and columns.
    Matmul([usize; 3]),
    /// Rows, inner length and columns, in `i8`, with the weights stored by column.
    MatmulInt8([usize; 3]),
    /// Bits, inner length and columns, of one exact row by packed codes.
    MatmulQuantized([usize; 3]),
    /// Matrices, rows, inner length and columns.
    BatchedMatmul([usize; 4]),
    /// Rows, inner length and columns, with packed weights, a bias and the exact GELU.
    MatmulBiasGelu([usize; 3]),
    /// Batch, channels, height, width and filters: 3 x 3, with a bias, a residual and ReLU.
    Conv([usize; 5]),
    /// Rows and columns.
    Softmax([usize; 2]),
    /// Channels, height and width of one image: over the channels.
    ChannelSoftmax([usize; 3]),
    /// Rows and columns.
    LayerNorm([usize; 2]),
    /// Rows and columns.
    RmsNorm([usize; 2]),
    /// Rows and columns.
    Swiglu([usize; 2]),
    /// Rows and columns.
    Add([usize; 2]),
}

/// An op, a shape and an element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// The op and its shape.
    pub op: Op,
    /// The type of every tensor.
    pub dtype: DType,
}

impl From<Op> for Case {
    fn from(op: Op) -> Self {
        let dtype = DType::F32;
        Self { op, dtype }
    }
}

impl Case {
    /// The usual cases whose names contain `text`.
    pub fn usual(text: &str) -> Vec<Self> {
        let gpt2 = Op::CausalAttention([1, 12, 12, 1024, 64]);
        let llama = Op::CausalAttention([1, 32, 8, 2048, 128]);
        let decoding = Op::Attention([1, 32, 8, 1, 4096, 128]);
        let single = [
            gpt2,
            llama,
            Op::Attention([8, 12, 12, 128, 128, 64]),
            decoding,
            Op::Attention([8, 32, 8, 1, 4096, 128]),
            Op::Matmul([1024; 3]),
            Op::Matmul([2048; 3]),
            Op::Matmul([1, 4096, 4096]),
            Op::Matmul([1, 4096, 16384]),
            Op::MatmulQuantized([8, 4096, 32768]),
            Op::MatmulQuantized([4, 4096, 32768]),
            Op::MatmulInt8([512, 4096, 4096]),
            Op::MatmulBiasGelu([128, 768, 3072]),
            Op::Conv([1, 64, 56, 56, 64]),
            Op::Softmax([4096, 1024]),
            Op::LayerNorm([4096, 1024]),
            Op::RmsNorm([4096, 1024]),
            Op::Swiglu([2048, 4096]),
            Op::Add([2048, 4096]),
        ];
        let half = [
            (gpt2, DType::F16),
            (llama, DType::Bf16),
            (decoding, DType::Bf16),
            (Op::Matmul([1024; 3]), DType::Bf16),
            (Op::Softmax([4096, 1024]), DType::F16),
            (Op::RmsNorm([4096, 1024]), DType::Bf16),
            (Op::Swiglu([2048, 4096]), DType::Bf16),
        ];
        let half = half.map(|(op, dtype)| Self { op, dtype });
        let all = single.into_iter().map(Self::from).chain(half);
        all.filter(|case| case.to_string().contains(text)).collect()
    }

    /// The cases of very many small or narrow tiles whose names contain `text`. They show what a
    /// tile's bookkeeping costs, in time and in memory.
    pub fn of_many_tiles(text: &str) -> Vec<Self> {
        let ops = [
            Op::ChannelSoftmax([2, 2048, 2048]),
            Op::BatchedMatmul([1_000_000, 2, 2, 2]),
        ];
        let all = ops.into_iter().map(Self::from);
        all.filter(|case| case.to_string().contains(text)).collect()
    }

    /// The same case with one length, and so the work, about ten times as large. For a prefill,
    /// that is about three times the tokens.
    pub fn tenfold(self) -> Self {
        let op = match self.op {
            Op::Attention([batch, heads, kv_heads, queries, keys, size]) => {
                Op::Attention([batch, heads, kv_heads, queries, 10 * keys, size])
            }
            Op::CausalAttention([batch, heads, kv_heads, tokens, size]) => {
                Op::CausalAttention([batch, heads, kv_heads, (10 * tokens * tokens).isqrt(), size])
            }
            Op::Matmul([rows, inner, cols]) => Op::Matmul([rows, inner, 10 * cols]),
            Op::MatmulInt8([rows, inner, cols]) => Op::MatmulInt8([10 * rows, inner, cols]),
            Op::MatmulQuantized([bits, inner, cols]) => {
                Op::MatmulQuantized([bits, inner, 10 * cols])
            }
            Op::BatchedMatmul([count, rows, inner, cols]) => {
                Op::BatchedMatmul([10 * count, rows, inner, cols])
            }
            Op::ChannelSoftmax([channels, height, width]) => {
                Op::ChannelSoftmax([channels, 10 * height, width])
            }
            Op::MatmulBiasGelu([rows, inner, cols]) => Op::MatmulBiasGelu([10 * rows, inner, cols]),
            Op::Conv([batch, channels, height, width, filters]) => {
                Op::Conv([batch, channels, 10 * height, width, filters])
            }
            Op::Softmax([rows, cols]) => Op::Softmax([10 * rows, cols]),
            Op::LayerNorm([rows, cols]) => Op::LayerNorm([10 * rows, cols]),
            Op::RmsNorm([rows, cols]) => Op::RmsNorm([10 * rows, cols]),
            Op::Swiglu([rows, cols]) => Op::Swiglu([10 * rows, cols]),
            Op::Add([rows, cols]) => Op::Add([10 * rows, cols]),
        };
        Self { op, ..self }
    }

    /// The work that no implementation can avoid. Masked scores do not count.
    pub(crate) fn limit(self) -> Limit {
        let element = self.dtype.size();
        match self.op {
            Op::Attention([batch, _, kv_heads, 1, keys, size]) => {
                Limit::Read(2 * batch * kv_heads * keys * size * element)
            }
            Op::Attention([batch, heads, _, queries, keys, size]) => {
                Limit::Arithmetic(4 * batch * heads * queries * keys * size)
            }
            Op::CausalAttention([batch, heads, _, tokens, size]) => {
                Limit::Arithmetic(2 * batch * heads * tokens * (tokens + 1) * size)
            }
            Op::Matmul([1, inner, cols]) => Limit::Read(inner * cols * element),
            Op::Matmul([rows, inner, cols]) | Op::MatmulBiasGelu([rows, inner, cols]) => {
                Limit::Arithmetic(2 * rows * inner * cols)
            }
            Op::BatchedMatmul([count, rows, inner, cols]) => {
                Limit::Copy(count * (rows * inner + inner * cols + rows * cols) * element)
            }
            Op::MatmulInt8(sizes) => Limit::ByteDots(2 * sizes.iter().product::<usize>()),
            // Each group of 32 codes has a scale of 16 bits.
            Op::MatmulQuantized([bits, inner, cols]) => {
                Limit::Read(inner / 32 * cols * (4 * bits + 2))
            }
            Op::ChannelSoftmax(shape) => Limit::Copy(2 * shape.iter().product::<usize>() * element),
            Op::Conv(sizes) => Limit::Arithmetic(2 * 9 * sizes.iter().product::<usize>()),
            Op::Softmax([rows, cols]) | Op::LayerNorm([rows, cols]) | Op::RmsNorm([rows, cols]) => {
                Limit::Copy(2 * rows * cols * element)
            }
            Op::Swiglu([rows, cols]) | Op::Add([rows, cols]) => {
                Limit::Copy(3 * rows * cols * element)
            }
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, sizes): (_, &[usize]) = match &self.op {
            Op::Attention(sizes) => ("attention", sizes),
            &Op::CausalAttention([batch, heads, kv_heads, tokens, size]) => (
                "attention_causal",
                &[batch, heads, kv_heads, tokens, tokens, size],
            ),
            Op::Matmul(sizes) => ("matmul", sizes),
            Op::MatmulInt8(sizes) => ("matmul_int8", sizes),
            &Op::MatmulQuantized([4, inner, cols]) => ("matmul_q4", &[1, inner, cols]),
            &Op::MatmulQuantized([_, inner, cols]) => ("matmul_q8", &[1, inner, cols]),
            Op::MatmulBiasGelu(sizes) => ("matmul_bias_gelu", sizes),
            Op::BatchedMatmul(sizes) => ("batched_matmul", sizes),
            Op::ChannelSoftmax(sizes) => ("channel_softmax", sizes),
            Op::Conv(sizes) => ("conv", sizes),
            Op::Softmax(sizes) => ("softmax", sizes),
            Op::LayerNorm(sizes) => ("layer_norm", sizes),
            Op::RmsNorm(sizes) => ("rms_norm", sizes),
            Op::Swiglu(sizes) => ("swiglu", sizes),
            Op::Add(sizes) => ("add", sizes),
        };
        let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
        write!(formatter, "{name} {} {}", sizes.join("x"), self.dtype)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tenfold_cases_are_ten_times_the_work() {
        for case in [Case::usual(""), Case::of_many_tiles("")].concat() {
            let ratio = case.tenfold().limit().amount() / case.limit().amount();
            assert!((9.9..=10.0).contains(&ratio), "{case}: {ratio}");
        }
    }

    #[test]
    fn causal_attention_counts_only_visible_scores() {
        // Two tokens see three keys. Each takes a multiply and an add in both products.
        let case = Case::from(Op::CausalAttention([1, 1, 1, 2, 8]));
        assert_eq!(case.limit(), Limit::Arithmetic(3 * 4 * 8));
    }
}
