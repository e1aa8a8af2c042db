//! From `q·k` to a score: the scale, the softcap, the mask, and the edges of what is visible.

use tilepipe_tile::expr::RuntimeFloat;
use tilepipe_tile::prelude::*;

use super::Attention;
use super::schedule::{KeyBlock, Queries, Schedule};
use super::tiling::AttentionPlan;

const HIDDEN: f32 = f32::NEG_INFINITY;

/// A slice of UB must start on a 32-byte boundary, and a whole cache line suits the CPU.
const ALIGNED_COLUMNS: usize = 16;

pub(super) struct Scoring<B: Backend, T> {
    /// With a softcap, it has been divided by that.
    scale: RuntimeFloat<B>,
    softcap: Option<RuntimeFloat<B>>,
    /// Whether the softmax applies the scale.
    defers_scale: bool,
    mask: Mask<B, T>,
    reach: [Option<usize>; 2],
}

enum Mask<B: Backend, T> {
    None,
    Visible(Global<B, bool>, Queue<B, bool, VecIn>),
    Additive(Global<B, T>, Queue<B, T, VecIn>),
}

impl<B: Backend, T: Float> Scoring<B, T> {
    pub(super) fn declare(
        kernel: &Attention<T>,
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
        schedule: &Schedule<B>,
    ) -> Result<Self> {
        let buffers = Buffers::single([
            plan.tiling.queries.div_ceil(pipe.sub_cores()),
            plan.tiling.keys,
        ]);
        let mask = match pipe.dtype_of("mask") {
            None => Mask::None,
            Some(DType::Bool) => Mask::Visible(
                mask_tensor(pipe, schedule)?,
                pipe.queue("mask_queue", buffers),
            ),
            Some(_) => Mask::Additive(
                mask_tensor(pipe, schedule)?,
                pipe.queue("mask_queue", buffers),
            ),
        };
        let scale = kernel
            .scale
            .unwrap_or((plan.head_size as f64).sqrt().recip() as f32);
        let defers_scale =
            scale > 0.0 && kernel.softcap.is_none() && !matches!(mask, Mask::Additive(..));
        let scale = match kernel.softcap {
            None => pipe.scalar("scale", scale)?,
            Some(cap) => pipe.scalar("scale_over_softcap", scale / cap)?,
        };
        if defers_scale {
            let sign = scale.gt(0.0).select(1, -1);
            pipe.require("the sign of the scale", sign, Comparison::Equal, 1)?;
        }
        Ok(Self {
            scale,
            softcap: (kernel.softcap.map(|cap| pipe.scalar("softcap", cap))).transpose()?,
            defers_scale,
            mask,
            reach: schedule.reach,
        })
    }

    /// The scale that [`adjust`](Self::adjust) leaves for the softmax, where it costs no pass.
    pub(super) fn remaining_scale(&self) -> RuntimeFloat<B> {
        if self.defers_scale {
            self.scale
        } else {
            1.0.into()
        }
    }

    /// Turns this vector core's rows of `q·kᵀ` into scores, in place.
    pub(super) fn adjust(
        &self,
        vector: Core<'_, B, Vector>,
        scores: View<'_, B, f32, VecIn>,
        queries: &Queries<B>,
        keys: &KeyBlock<B>,
    ) {
        let mine = vector.share(queries.count);
        if let Some(cap) = self.softcap {
            vector.set(scores, (scores * self.scale).tanh() * cap);
        } else if !self.defers_scale {
            vector.set(scores, scores * self.scale);
        }
        match &self.mask {
            Mask::None => {}
            Mask::Visible(mask, queue) => {
                let visible = vector.fetch(queue, queries.rows_of(mask).rows(mine).cols(keys.span));
                vector.set(scores, select(&visible, scores, HIDDEN));
                vector.free(visible);
            }
            Mask::Additive(mask, queue) => {
                let term = vector.fetch(queue, queries.rows_of(mask).rows(mine).cols(keys.span));
                // Adding minus infinity would not hide a score that is NaN or infinite.
                vector.set(scores, select(term.differs(HIDDEN), scores + &term, HIDDEN));
                vector.free(term);
            }
        }
        // Folded heads stand at one position, so the schedule has already left out what they miss.
        if !queries.are_heads {
            self.hide_edges(
                vector,
                scores,
                keys.position + mine.start() - keys.span.start(),
            );
        }
    }

    /// Row `r` stands at column `diagonal + r`. Touches only columns that some row cannot see.
    fn hide_edges(
        &self,
        vector: Core<'_, B, Vector>,
        scores: View<'_, B, f32, VecIn>,
        diagonal: Int<B>,
    ) {
        let [rows, cols] = scores.shape();
        let distance = col_index() - row_index();
        if let Some(left) = self.reach[0] {
            let first_seen = diagonal - left;
            let edge = scores.cols(Span::new(0, (first_seen + rows - 1).min(cols)));
            vector.when(edge.shape()[1].gt(0), |vector| {
                vector.set(edge, select(distance.ge(first_seen), edge, HIDDEN));
            });
        }
        if let Some(right) = self.reach[1] {
            let last_seen = diagonal + right;
            let start = (last_seen + 1).max(0) / ALIGNED_COLUMNS * ALIGNED_COLUMNS;
            let edge = scores.cols(start..cols);
            vector.when((last_seen + 1).lt(cols), |vector| {
                vector.set(edge, select(distance.le(last_seen - start), edge, HIDDEN));
            });
        }
    }
}

fn mask_tensor<B: Backend, M: Element>(
    pipe: &Pipe<'_, B>,
    schedule: &Schedule<B>,
) -> Result<Global<B, M>> {
    let mask = pipe.input("mask")?;
    pipe.require_shape(&mask, &schedule.shape)?;
    Ok(mask)
}
