//! The running total of weighted values, and how it becomes the output.

use tilepipe_tile::Readable;
use tilepipe_tile::position::{Carries, CopiesTo, InUb};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{CopyOut, OnlineSoftmax};

use super::queries::Queries;
use super::schedule::Schedule;
use super::tiling::AttentionPlan;

/// Each vector core has the totals of its own share of a task's rows.
pub(super) struct Totals<B: Backend, T> {
    pub(super) softmax: OnlineSoftmax<B>,
    total: Scratch<B, f32>,
    width: usize,
    parts: Queue<B, f32, VecIn>,
    out: CopyOut<B, T>,
    lse: Option<CopyOut<B, f32>>,
    sinks: Option<(Global<B, f32>, Scratch<B, f32>)>,
    scale: RuntimeFloat<B>,
}

impl<B: Backend, T: Float> Totals<B, T> {
    pub(super) fn declare(
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
        schedule: &Schedule<'_, B>,
        scale: RuntimeFloat<B>,
    ) -> Result<Self> {
        let (share, width) = (plan.share(pipe), plan.value_size);
        let strip = [plan.strip, width.max(1)];
        let (out, lse) = schedule.outputs(pipe)?;
        let sinks = pipe.optional_input("sinks")?;
        (sinks.iter()).try_for_each(|sinks| pipe.require_shape(sinks, &[schedule.shape[1]]))?;
        Ok(Self {
            softmax: OnlineSoftmax::new(pipe, share, scale, 1),
            total: pipe.scratch("total", [share, width.max(1)]),
            width,
            parts: pipe.queue("products", Buffers::new(plan.product_buffers, strip)),
            out: CopyOut {
                tensor: out,
                queue: pipe.queue("out_queue", Buffers::new(plan.product_buffers, strip)),
            },
            lse: lse.map(|tensor| CopyOut {
                tensor,
                queue: pipe.queue("lse_queue", Buffers::single([1, share])),
            }),
            sinks: sinks.map(|sinks| (sinks, pipe.scratch("sink", [2, share]))),
            scale,
        })
    }

    pub(super) fn total(&self, rows: Int<B>) -> View<'_, B, f32, VecCalc> {
        self.total.corner((rows, self.width))
    }

    /// Starts rows that have seen no key yet.
    pub(super) fn reset(&self, vector: Core<'_, B, Vector>, rows: Int<B>) {
        self.softmax.reset(vector);
        vector.set(self.total(rows), 0.0);
    }

    /// Takes in the weighted values of some more keys, with the maximum and sum of their weights.
    pub(super) fn add<P, A: Readable>(
        &self,
        vector: Core<'_, B, Vector>,
        is_first: RuntimeBool<B>,
        statistics: [View<'_, B, f32, VecCalc>; 2],
        part: View<'_, B, f32, P, A>,
    ) where
        P: CopiesTo<VecIn, Side = Vector> + Carries<f32, f32>,
    {
        let rows = part.shape()[0];
        let (total, strips) = (self.total(rows), rows.tiles(self.parts.capacity()[0]));
        let start = |vector: Core<'_, B, Vector>| {
            self.softmax.start(vector, statistics);
            vector.for_each(strips, |vector, strip| {
                let part = vector.fetch(&self.parts, part.rows(strip));
                vector.set(total.rows(strip), &part);
                vector.free(part)
            });
        };
        vector.branch(is_first, start, |vector| {
            let factor = self.softmax.merge(vector, 0.into(), statistics);
            let correction = self.softmax.correction(0.into(), rows);
            vector.for_each(strips, |vector, strip| {
                let (part, total) = (
                    vector.fetch(&self.parts, part.rows(strip)),
                    total.rows(strip),
                );
                let [factor, correction] =
                    [factor, correction].map(|all| all.cols(strip).per_row());
                vector.set(total, total.mul_add(correction, &part * factor));
                vector.free(part)
            });
        });
    }

    /// `out = total / sum`
    pub(super) fn write(&self, vector: Core<'_, B, Vector>, queries: &Queries<B>) {
        let rows = queries.count;
        let sink = self.load_sinks(vector, queries);
        if let Some(lse) = &self.lse {
            queries.with_elements(vector, &lse.tensor, &|vector, elements| {
                let plain = self.softmax.log_sum_exp(rows);
                match sink {
                    None => vector.store(&lse.queue, elements, plain),
                    Some([sink, spare]) => {
                        vector.store(
                            &lse.queue,
                            elements,
                            log_add_exp(vector.set(spare, plain), sink),
                        );
                    }
                }
            });
        }
        let (maximum, sum) = (self.softmax.maximum(rows), self.softmax.sum(rows));
        // A row that saw no key gives zeros.
        let has_keys = sum.differs(0.0);
        let factor = match sink {
            None => vector.set(sum, select(has_keys, sum.recip(), 0.0)),
            Some([sink, _]) => {
                let with_sink = sum + (sink - maximum * self.scale).exp();
                vector.set(sum, select(has_keys, with_sink.recip(), 0.0))
            }
        };
        queries.with_rows(vector, &self.out.tensor, &|vector, out| {
            vector.for_each(rows.tiles(self.out.queue.capacity()[0]), |vector, strip| {
                let value = self.total(rows).rows(strip) * factor.cols(strip).per_row();
                vector.store(&self.out.queue, out.rows(strip), value);
            });
        });
    }

    /// The sink of each row's head, and a spare line as long.
    fn load_sinks(
        &self,
        vector: Core<'_, B, Vector>,
        queries: &Queries<B>,
    ) -> Option<[View<'_, B, f32, VecCalc>; 2]> {
        let (sinks, tile) = self.sinks.as_ref()?;
        let lines @ [tile, _] = [0, 1].map(|line| tile.row(line).corner((1, queries.count)));
        vector.branch(
            queries.are_heads,
            |vector| vector.copy(tile, sinks.cols(Span::new(queries.head, queries.count))),
            |vector| _ = vector.set(tile, vector.read(sinks, [queries.head])),
        );
        Some(lines)
    }
}

/// `ln(exp(a) + exp(b))`, without overflow.
pub(super) fn log_add_exp<'a, B: Backend, P: InUb>(
    a: View<'a, B, f32, P>,
    b: View<'a, B, f32, P>,
) -> impl FloatExpr<B> + use<'a, B, P> {
    // A finite maximum keeps two minus infinities from computing ∞ − ∞.
    (a.max(b).max(f32::MIN)).share(move |top| top + ((a - top).exp() + (b - top).exp()).ln())
}
