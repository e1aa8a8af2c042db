//! Many very short sequences on a CPU, where a task for each would cost more than its arithmetic.
//!
//! A tile has a row for each of many sequences, or of many heads, and the loops run over the few
//! queries and keys.

use tilepipe_tile::Indices;
use tilepipe_tile::expr::Sum;
use tilepipe_tile::prelude::*;

use super::Causal;
use super::keys::Cache;
use super::schedule::Schedule;
use super::scoring::HIDDEN;
use super::tiling::{AttentionPlan, Lanes};

pub(super) fn attend<B: Backend, T: Float, C: Float>(
    plan: &AttentionPlan,
    Lanes { axis, count: lanes }: Lanes,
    pipe: &Pipe<'_, B>,
) -> Result<()> {
    let (q, cache) = (pipe.input::<T>("q")?, Cache::<B, C>::declare(plan, pipe)?);
    let schedule = Schedule::new(plan, pipe, &q, cache.shape)?;
    let (out, lse) = schedule.outputs::<T>(pipe)?;
    let row = |width: usize| [lanes, width.max(1)];
    let q_queue = pipe.queue::<T, VecIn>("q_queue", row(plan.head_size));
    let cache_queue =
        pipe.queue::<C, VecIn>("cache_queue", row(plan.head_size.max(plan.value_size)));
    let out_queue = pipe.queue::<T, VecOut>("out_queue", row(plan.value_size));
    let total = pipe.scratch::<f32>("total", row(plan.value_size));
    let [scores, weights] =
        ["scores", "weights"].map(|name| pipe.scratch::<f32>(name, [plan.keys.max(1), lanes]));
    let [maximum, sum] = ["maximum", "sum"].map(|name| pipe.scratch::<f32>(name, [1, lanes]));
    let visible = Visible::declare(pipe, lanes);

    let ([_, _, queries, _], along) = (schedule.shape, [axis, 3]);
    let (spans, others) = (schedule.shape[axis].tiles(lanes), schedule.shape[1 - axis]);
    let tasks = spans.count() * others;
    let work = q.element_count() * plan.longest.unwrap_or(plan.keys);
    pipe.vector_phase(pipe.cores_for(tasks, work), |core| {
        core.for_tiles(tasks, |core, task| {
            let (span, other) = (spans.get(task / others), task % others);
            // Along heads, groups have one head.
            let kv_other = other / schedule.group;
            visible.load_lengths(
                core,
                &schedule,
                [span, Span::new(other, 1)][axis],
                span.len(),
            );
            core.for_each(queries, |core, query| {
                let keys = visible.keys_of(core, &schedule, query, span.len());
                let scores = scores.corner([keys.len(), span.len()]);
                let q = core.fetch(&q_queue, q.across(along, [other, query]).rows(span));
                core.for_each(keys.len(), |core, key| {
                    let k = cache
                        .k
                        .across(axis, kv_other, keys.start() + key)
                        .rows(span);
                    let k = core.fetch(&cache_queue, k);
                    core.row_sum(scores.row(key), &k * &q);
                    core.free(k)
                });
                core.free(q);
                visible.hide_others(core, scores, keys, plan.scale());
                let maximum = core.col_max(&maximum, scores);
                let weight = (scores - maximum.per_col().max(f32::MIN)).exp();
                let weights = weights.corner(scores.shape());
                let sum = core.set_and_reduce(weights, Sum, PerCol, &sum, weight);

                let total = core.set(total.corner((span.len(), plan.value_size)), 0.0);
                core.for_each(keys.len(), |core, key| {
                    let v = cache
                        .v
                        .across(axis, kv_other, keys.start() + key)
                        .rows(span);
                    let v = core.fetch(&cache_queue, v);
                    let is_visible = scores.row(key).per_row().differs(HIDDEN);
                    let more = v.mul_add(weights.row(key).per_row(), total);
                    core.set(total, select(is_visible, more, total));
                    core.free(v)
                });
                if let Some(lse) = &lse {
                    let elements = lse.across([2, axis], [other]).row(query).cols(span);
                    core.copy(elements, core.set(maximum, maximum + sum.ln()));
                }
                let factor = core.set(sum, select(sum.differs(0.0), sum.recip(), 0.0));
                let rows = out.across(along, [other, query]).rows(span);
                core.store(&out_queue, rows, total * factor.per_row());
            });
        });
    })
}

/// For each lane, its number of keys, and the first and the end of those that a query sees.
struct Visible<B: Backend> {
    lengths: Scratch<B, i32>,
    wide_lengths: Scratch<B, i64>,
    first: Scratch<B, i32>,
    end: Scratch<B, i32>,
    extreme: Scratch<B, i32>,
}

impl<B: Backend> Visible<B> {
    fn declare(pipe: &Pipe<'_, B>, lanes: usize) -> Self {
        let [lengths, first, end, extreme] =
            ["lengths", "first", "end", "extreme"].map(|name| pipe.scratch(name, [1, lanes]));
        let wide_lengths = pipe.scratch("wide_lengths", [1, lanes]);
        Self {
            lengths,
            wide_lengths,
            first,
            end,
            extreme,
        }
    }

    /// There is a sequence for each lane, or one for all.
    fn load_lengths(
        &self,
        core: Core<'_, B, Vector>,
        schedule: &Schedule<'_, B>,
        sequences: Span<B>,
        lanes: Int<B>,
    ) {
        let lengths = self.lengths.corner((1, lanes));
        let Some(kv_lens) = schedule.kv_lens else {
            core.set(lengths, schedule.shape[3]);
            return;
        };
        let one = |core: Core<'_, B, Vector>| {
            _ = core.set(lengths, kv_lens.read(core, [sequences.start()]))
        };
        core.branch(sequences.len().equals(1), one, |core| match kv_lens {
            Indices::I32(all) => core.copy(lengths, all.cols(sequences)),
            Indices::I64(all) => {
                let wide = self.wide_lengths.corner((1, lanes));
                core.copy(wide, all.cols(sequences));
                core.set(lengths, wide);
            }
        });
    }

    /// The keys that `query` sees in some lane.
    fn keys_of(
        &self,
        core: Core<'_, B, Vector>,
        schedule: &Schedule<'_, B>,
        query: Int<B>,
        lanes: Int<B>,
    ) -> Span<B> {
        let [_, _, queries, keys] = schedule.shape;
        let lengths = self.lengths.corner((1, lanes));
        let is_bottom_right = schedule.plan.options.causal == Causal::BottomRight;
        let position = (lengths - queries) * i32::from(is_bottom_right) + query;
        let all = queries + keys;
        let [left, right] =
            (schedule.plan.reach).map(|side| side.map_or(all, |side| all.min(side)));
        let first = core.set(&self.first, (position - left).max(0));
        let end = core.set(&self.end, (position + (right + 1)).min(lengths));
        let start = core.get(core.row_min(&self.extreme, first), [0, 0]);
        Span::between(start, core.get(core.row_max(&self.extreme, end), [0, 0]))
    }

    /// Scales the `scores` of `keys`, which have a column for each lane, and hides those not seen.
    fn hide_others(
        &self,
        core: Core<'_, B, Vector>,
        scores: View<'_, B, f32, VecCalc>,
        keys: Span<B>,
        scale: f32,
    ) {
        let [first, end] =
            [&self.first, &self.end].map(|all| all.corner((1, scores.shape()[1])).per_col());
        let key = row_index() + keys.start();
        core.set(
            scores,
            select(key.ge(first) & key.lt(end), scores * scale, HIDDEN),
        );
    }
}
