//! Flash attention as a mixed kernel. `flash` is the algorithm; the rest serves it.

mod flash;
mod hidden_blocks;
mod keys;
mod merge;
mod output;
mod products;
mod queries;
mod repair;
mod runs;
mod schedule;
mod scoring;
mod short;
mod splits;
mod tiling;

use std::marker::PhantomData;

pub use merge::MergeAttention;
use tilepipe_tile::prelude::*;
pub use tiling::AttentionTiling;

/// Which keys a query may see because of their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Causal {
    /// All of them.
    #[default]
    None,
    /// Query `i` sees keys `0..=i`, as in PyTorch's `is_causal`.
    TopLeft,
    /// The last query sees every key, and each earlier one a key less, as with a KV cache.
    BottomRight,
}

/// `out = softmax(scale * q·kᵀ + mask) · v`, without ever holding the whole score matrix.
///
/// `q` and `out` hold `T`, and keys and values hold `C`. A chip's cube multiplies one type, so
/// there `q` is rounded to `C` first.
///
/// | Tensor | Shape | |
/// |---|---|---|
/// | `q` | `[B, Hq, Lq, D]` | `D` is at least 1 |
/// | `k` | `[B, Hkv, Lk, D]` | `Hkv` divides `Hq` |
/// | `v` | `[B, Hkv, Lk, Dv]` | |
/// | `mask` | `[B, Hq, Lq, Lk]` | optional; `bool`, or `T` to add; broadcast the view to fit |
/// | `kv_lens` | `[B]` | optional `i32` or `i64`; later keys are never read |
/// | `sinks` | `[Hq]` | optional `f32`: one more score for each head, whose value is zero |
/// | `out` | `[B, Hq, Lq, Dv]` | zeros for a query that sees no key |
/// | `lse` | `[B, Hq, Lq]` | optional `f32` output: `ln(sum(exp(score)))` |
///
/// [`paged`](Self::paged) attention takes `sinks` and these:
///
/// | Tensor | Shape | |
/// |---|---|---|
/// | `q` | `[T, Hq, D]` | the queries of all sequences |
/// | `k_cache` | `[P, page, Hkv, D]` | |
/// | `v_cache` | `[P, page, Hkv, Dv]` | |
/// | `block_table` | `[B, pages]` | each sequence's pages, in order |
/// | `q_starts` | `[B + 1]` | each sequence's first query, and then `T` |
/// | `kv_lens` | `[B]` | |
/// | `out` | `[T, Hq, Dv]` | |
/// | `lse` | `[T, Hq]` | optional |
#[derive(Clone, Copy, Debug, Default)]
pub struct Attention<T, C = T> {
    options: Options,
    elements: PhantomData<(T, C)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Options {
    is_paged: bool,
    causal: Causal,
    scale: Option<f32>,
    softcap: Option<f32>,
    window: [Option<usize>; 2],
    tiling: Option<AttentionTiling>,
    longest: Option<usize>,
    mask_repeats: [bool; 3],
}

impl<T: Float, C: Float> Attention<T, C> {
    /// Plain attention, scaled by `1 / sqrt(D)`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Attention on a paged cache, with [`Causal::BottomRight`].
    pub fn paged() -> Self {
        let mut kernel = Self::new().causal(Causal::BottomRight);
        kernel.options.is_paged = true;
        kernel
    }

    /// Hides later keys.
    #[must_use]
    pub fn causal(mut self, causal: Causal) -> Self {
        self.options.causal = causal;
        self
    }

    /// Replaces `1 / sqrt(D)`.
    #[must_use]
    pub fn scale(mut self, scale: f32) -> Self {
        self.options.scale = Some(scale);
        self
    }

    /// Bounds each scaled score `s` to `cap * tanh(s / cap)`, before the mask.
    #[must_use]
    pub fn softcap(mut self, cap: f32) -> Self {
        self.options.softcap = Some(cap);
        self
    }

    /// Hides keys more than `left` before a query's position or more than `right` after it.
    #[must_use]
    pub fn window(mut self, left: Option<usize>, right: Option<usize>) -> Self {
        self.options.window = [left, right];
        self
    }

    /// Replaces the tiling that the kernel would choose.
    #[must_use]
    pub fn tiling(mut self, tiling: AttentionTiling) -> Self {
        self.options.tiling = Some(tiling);
        self
    }

    /// Hints at the largest of `kv_lens`, so that the CPU starts no tasks for the rest of a buffer.
    #[must_use]
    pub fn longest(mut self, keys: usize) -> Self {
        self.options.longest = Some(keys);
        self
    }

    /// Promises that the mask is the same for all sequences, for all heads, or for all queries. The
    /// CPU then searches one of them for the blocks that it can skip.
    #[must_use]
    pub fn mask_repeats(mut self, along: [bool; 3]) -> Self {
        self.options.mask_repeats = along;
        self
    }
}

impl<T: Float, C: Float> Kernel for Attention<T, C> {
    type Plan = tiling::AttentionPlan;

    fn name(&self) -> &str {
        match self.options.is_paged {
            true => "paged_attention",
            false => "attention",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<Self::Plan> {
        tiling::AttentionPlan::new(&self.options, [T::DTYPE, C::DTYPE], chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &Self::Plan, pipe: &Pipe<'_, B>) -> Result<()> {
        if let Some(lanes) = plan.lanes {
            short::Short::<B, T, C>::declare(plan, lanes, pipe)?.run(pipe)
        } else if pipe.chip().multiplies(T::DTYPE, C::DTYPE) {
            flash::Flash::<B, T, T, C>::declare(plan, pipe)?.run(pipe)
        } else {
            flash::Flash::<B, T, C, C>::declare(plan, pipe)?.run(pipe)
        }
    }
}
