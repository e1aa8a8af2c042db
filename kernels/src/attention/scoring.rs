//! From `q·k` to a score: the scale, the softcap, the mask, and the edges of what is visible.

use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;

use super::queries::Queries;
use super::schedule::Schedule;
use super::tiling::AttentionPlan;

pub(super) const HIDDEN: f32 = f32::NEG_INFINITY;

/// A slice of UB must start on a 32-byte boundary, and a whole cache line suits the CPU.
const ALIGNED_COLUMNS: usize = 16;

pub(super) struct Scoring<B: Backend, T> {
    /// With a softcap, it has been divided by that.
    scale: RuntimeFloat<B>,
    softcap: Option<RuntimeFloat<B>>,
    /// Whether the softmax applies the scale.
    defers_scale: bool,
    pub(super) mask: Mask<B, T>,
    reach: [Option<usize>; 2],
}

pub(super) enum Mask<B: Backend, T> {
    None,
    Visible(Global<B, bool>, Queue<B, bool, VecIn>),
    Additive(Global<B, T>, Queue<B, T, VecIn>),
}

impl<B: Backend, T: Float> Scoring<B, T> {
    pub(super) fn declare(
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
        schedule: &Schedule<'_, B>,
    ) -> Result<Self> {
        let options = &plan.options;
        let buffers = Buffers::single([plan.strip, plan.most_keys()]);
        let mask = match pipe.dtype_of("mask").filter(|_| !options.is_paged) {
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
        let scale = plan.scale();
        let defers_scale =
            scale > 0.0 && options.softcap.is_none() && !matches!(mask, Mask::Additive(..));
        let scale = match options.softcap {
            None => pipe.scalar("scale", scale)?,
            Some(cap) => pipe.scalar("scale_over_softcap", scale / cap)?,
        };
        if defers_scale {
            let sign = scale.gt(0.0).select(1, -1);
            pipe.require("the sign of the scale", sign, Comparison::Equal, 1)?;
        }
        Ok(Self {
            scale,
            softcap: (options.softcap.map(|cap| pipe.scalar("softcap", cap))).transpose()?,
            defers_scale,
            mask,
            reach: plan.reach,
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

    /// Turns `q·kᵀ` for these queries and keys into scores, in place.
    pub(super) fn adjust<P: InUb>(
        &self,
        vector: Core<'_, B, Vector>,
        scores: View<'_, B, f32, P>,
        queries: &Queries<B>,
        keys: Span<B>,
    ) {
        if let Some(cap) = self.softcap {
            vector.set(scores, (scores * self.scale).tanh() * cap);
        } else if !self.defers_scale {
            vector.set(scores, scores * self.scale);
        }
        match &self.mask {
            Mask::None => {}
            Mask::Visible(mask, queue) => queries.with_rows(vector, mask, &|vector, rows| {
                let visible = vector.fetch(queue, rows.cols(keys));
                vector.set(scores, select(&visible, scores, HIDDEN));
                vector.free(visible);
            }),
            Mask::Additive(mask, queue) => queries.with_rows(vector, mask, &|vector, rows| {
                let term = vector.fetch(queue, rows.cols(keys));
                // Adding minus infinity would not hide a score that is NaN or infinite.
                vector.set(scores, select(term.differs(HIDDEN), scores + &term, HIDDEN));
                vector.free(term);
            }),
        }
        hide_edges(vector, scores, self.reach, queries, keys);
    }

    /// Whether a mask, causality or a window hides keys.
    pub(super) fn hides(&self) -> bool {
        !matches!(self.mask, Mask::None) || self.reach != [None; 2]
    }

    /// Whether [`adjust`](Self::adjust) has anything to do.
    pub(super) fn adjusts(&self) -> bool {
        self.hides() || !self.defers_scale
    }

    /// Whether a task with these queries may read a key that one of them cannot see.
    pub(super) fn may_hide(&self, queries: &Queries<B>) -> RuntimeBool<B> {
        match self.mask {
            Mask::None => !queries.are_heads & (self.reach != [None; 2]),
            _ => true.into(),
        }
    }
}

/// Hides what lies beyond each row's reach. Only the few columns that an edge crosses need a test
/// for each score.
fn hide_edges<B: Backend, P: InUb>(
    vector: Core<'_, B, Vector>,
    scores: View<'_, B, f32, P>,
    [left, right]: [Option<usize>; 2],
    queries: &Queries<B>,
    keys: Span<B>,
) {
    let [rows, cols] = scores.shape();
    // Row `r` stands at column `diagonal + r`.
    let diagonal = (queries.position - keys.start()).called("diagonal");
    let aligned = |col: Int<B>| col.max(0) / ALIGNED_COLUMNS * ALIGNED_COLUMNS;
    let distance = col_index() - row_index();
    let hide = |vector: Core<'_, B, Vector>, start: Int<B>, end: Int<B>| {
        vector.when(start.lt(end), |vector| {
            vector.set(scores.cols(start..end), HIDDEN);
        });
    };
    // Folded heads stand at one position, so the schedule has already left out what they miss.
    let has_edges = !queries.are_heads;
    if let Some(left) = left {
        let first_seen = diagonal - left;
        let (start, end) = (aligned(first_seen), (first_seen + rows - 1).min(cols));
        vector.when(has_edges & end.gt(0), |vector| {
            hide(vector, 0.into(), start.min(cols));
            vector.when(start.lt(end), |vector| {
                let edge = scores.cols(start..end);
                vector.set(edge, select(distance.ge(first_seen - start), edge, HIDDEN));
            });
        });
    }
    if let Some(right) = right {
        let last_seen = diagonal + right;
        let start = aligned(last_seen + 1).called("edge_start");
        let past_edge = aligned(last_seen + rows + (ALIGNED_COLUMNS - 1)).called("edge_end");
        vector.when(has_edges & (last_seen + 1).lt(cols), |vector| {
            vector.when(start.lt(past_edge), |vector| {
                let edge = scores.cols(start..past_edge.min(cols));
                vector.set(edge, select(distance.le(last_seen - start), edge, HIDDEN));
            });
            hide(vector, past_edge, cols);
        });
    }
}

fn mask_tensor<B: Backend, M: Element>(
    pipe: &Pipe<'_, B>,
    schedule: &Schedule<'_, B>,
) -> Result<Global<B, M>> {
    let mask = pipe.input("mask")?;
    pipe.require_shape(&mask, &schedule.shape)?;
    Ok(mask)
}
