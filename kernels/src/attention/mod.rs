//! Flash attention as a mixed kernel. `flash` is the algorithm; the rest serves it.

mod flash;
mod output;
mod schedule;
mod scoring;
mod tiling;

use std::marker::PhantomData;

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
/// | Tensor | Shape | |
/// |---|---|---|
/// | `q` | `[B, Hq, Lq, D]` | `D` is at least 1 |
/// | `k` | `[B, Hkv, Lk, D]` | `Hkv` divides `Hq` |
/// | `v` | `[B, Hkv, Lk, Dv]` | |
/// | `mask` | `[B, Hq, Lq, Lk]` | optional; `bool`, or `T` to add; broadcast the view to fit |
/// | `kv_lens` | `[B]` | optional `i32` or `i64`; later keys are never read |
/// | `out` | `[B, Hq, Lq, Dv]` | zeros for a query that sees no key |
/// | `lse` | `[B, Hq, Lq]` | optional `f32` output: `ln(sum(exp(score)))` |
#[derive(Clone, Copy, Debug, Default)]
pub struct Attention<T> {
    causal: Causal,
    scale: Option<f32>,
    softcap: Option<f32>,
    window: [Option<usize>; 2],
    tiling: Option<AttentionTiling>,
    element: PhantomData<T>,
}

impl<T: Float> Attention<T> {
    /// Plain attention, scaled by `1 / sqrt(D)`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hides later keys.
    #[must_use]
    pub fn causal(self, causal: Causal) -> Self {
        Self { causal, ..self }
    }

    /// Replaces `1 / sqrt(D)`.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self {
            scale: Some(scale),
            ..self
        }
    }

    /// Bounds each scaled score `s` to `cap * tanh(s / cap)`, before the mask.
    #[must_use]
    pub fn softcap(self, cap: f32) -> Self {
        Self {
            softcap: Some(cap),
            ..self
        }
    }

    /// Hides keys more than `left` before a query's position or more than `right` after it.
    #[must_use]
    pub fn window(self, left: Option<usize>, right: Option<usize>) -> Self {
        Self {
            window: [left, right],
            ..self
        }
    }

    /// Replaces the tiling that the kernel would choose.
    #[must_use]
    pub fn tiling(self, tiling: AttentionTiling) -> Self {
        Self {
            tiling: Some(tiling),
            ..self
        }
    }
}

impl<T: Float> Kernel for Attention<T> {
    type Plan = tiling::AttentionPlan;

    fn name(&self) -> &str {
        "attention"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<Self::Plan> {
        tiling::AttentionPlan::new(self, chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &Self::Plan, pipe: &Pipe<'_, B>) -> Result<()> {
        flash::Flash::declare(self, plan, pipe)?.run(pipe)
    }
}
