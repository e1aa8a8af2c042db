//! The running total of weighted values, and how it is written: at once, or merged across splits.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{CopyOut, OnlineSoftmax};

use super::schedule::{Queries, Schedule};
use super::tiling::AttentionPlan;

pub(super) struct Totals<B: Backend, T> {
    pub(super) width: usize,
    total: Scratch<B, f32>,
    out: Global<B, T, Write>,
    out_queue: Queue<B, T, VecOut>,
    lse: Option<CopyOut<B, f32>>,
    partials: Option<Partials<B>>,
}

/// The partial results of each task, when several share the keys of one block of queries.
struct Partials<B: Backend> {
    /// `[task, row, Dv]`
    totals: Global<B, f32, ReadWrite>,
    /// `[task, 2, row]`: maxima and sums. Their logarithm would lose the sum beside a huge maximum.
    statistics: Global<B, f32, ReadWrite>,
    total_queue: Queue<B, f32, VecIn>,
    statistics_queue: Queue<B, f32, VecIn>,
}

impl<B: Backend, T: Float> Totals<B, T> {
    pub(super) fn declare(
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
        schedule: &Schedule<B>,
    ) -> Result<Self> {
        let ([batches, heads, queries, _], width) = (schedule.shape, plan.value_size);
        let share = plan.tiling.queries.div_ceil(pipe.sub_cores());
        let tile = [share, width.max(1)];
        let out = pipe.output("out")?;
        pipe.require_shape(&out, &[batches, heads, queries, width.into()])?;
        let lse = pipe.optional_output("lse")?;
        lse.iter()
            .try_for_each(|lse| pipe.require_shape(lse, &[batches, heads, queries]))?;
        let partials = plan.splitting.map(|_| -> Result<_> {
            let (tasks, rows) = (schedule.tasks(), plan.tiling.queries.into());
            Ok(Partials {
                totals: pipe.workspace("partial_totals", &[tasks, rows, width.into()])?,
                statistics: pipe.workspace("partial_statistics", &[tasks, 2.into(), rows])?,
                total_queue: pipe.queue("partial_total_queue", Buffers::single(tile)),
                statistics_queue: pipe
                    .queue("partial_statistics_queue", Buffers::single([2, share])),
            })
        });
        Ok(Self {
            width,
            total: pipe.scratch("total", tile),
            out,
            out_queue: pipe.queue("out_queue", Buffers::single(tile)),
            lse: lse.map(|tensor| CopyOut {
                tensor,
                queue: pipe.queue("lse_queue", Buffers::single([1, share])),
            }),
            partials: partials.transpose()?,
        })
    }

    pub(super) fn total(&self, rows: Int<B>) -> View<'_, B, f32, VecCalc> {
        self.total.corner((rows, self.width))
    }

    pub(super) fn reset(&self, vector: Core<'_, B, Vector>, queries: &Queries<B>) {
        vector.set(self.total(vector.share(queries.count).len()), 0.0);
    }

    pub(super) fn finish(
        &self,
        vector: Core<'_, B, Vector>,
        task: Int<B>,
        queries: &Queries<B>,
        softmax: &OnlineSoftmax<B>,
    ) {
        let Some(partials) = &self.partials else {
            return self.write(vector, queries, softmax);
        };
        let mine = vector.share(queries.count);
        let statistics = partials.statistics.at([task]).cols(mine);
        vector.copy(
            partials.totals.at([task]).rows(mine),
            self.total(mine.len()),
        );
        vector.copy(statistics.row(0), softmax.maximum(mine.len()));
        vector.copy(statistics.row(1), softmax.sum(mine.len()));
    }

    /// The second phase, if keys were split: the same online softmax, over the splits.
    pub(super) fn merge_splits(
        &self,
        pipe: &Pipe<'_, B>,
        schedule: &Schedule<B>,
        softmax: &OnlineSoftmax<B>,
    ) -> Result<()> {
        let Some(partials) = &self.partials else {
            return Ok(());
        };
        let cores = pipe.cores_for(schedule.query_blocks, partials.totals.element_count());
        pipe.mixed_phase(cores, |core| {
            core.for_tiles(schedule.query_blocks, |core, block| {
                let queries = schedule.query_block(block);
                core.vector(|vector| {
                    softmax.reset(vector);
                    self.reset(vector, &queries);
                    vector.for_each(schedule.splits, |vector, split| {
                        let task = block * schedule.splits + split;
                        self.merge(vector, partials, task, &queries, softmax);
                    });
                    self.write(vector, &queries, softmax);
                });
            });
        })
    }

    fn merge(
        &self,
        vector: Core<'_, B, Vector>,
        partials: &Partials<B>,
        task: Int<B>,
        queries: &Queries<B>,
        softmax: &OnlineSoftmax<B>,
    ) {
        let mine = vector.share(queries.count);
        let statistics = vector.fetch(
            &partials.statistics_queue,
            partials.statistics.at([task]).cols(mine),
        );
        let partial = vector.fetch(&partials.total_queue, partials.totals.at([task]).rows(mine));
        let factor = softmax.merge(vector, 0.into(), [statistics.row(0), statistics.row(1)]);
        let (total, correction) = (
            self.total(mine.len()),
            softmax.correction(0.into(), mine.len()),
        );
        vector.set(
            total,
            total.mul_add(correction.per_row(), &partial * factor.per_row()),
        );
        vector.free((statistics, partial));
    }

    /// `out = total / sum`
    fn write(&self, vector: Core<'_, B, Vector>, queries: &Queries<B>, softmax: &OnlineSoftmax<B>) {
        let mine = vector.share(queries.count);
        if let Some(lse) = &self.lse {
            vector.store(
                &lse.queue,
                queries.elements_of(lse).cols(mine),
                softmax.log_sum_exp(mine.len()),
            );
        }
        let sum = softmax.sum(mine.len());
        let factor = vector.set(sum, sum.recip()).per_row();
        // A row that saw no key has an infinite factor, and gives zeros whatever `v` holds.
        let value = select(
            factor.differs(f32::INFINITY),
            self.total(mine.len()) * factor,
            0.0,
        );
        vector.store(
            &self.out_queue,
            queries.rows_of(&self.out).rows(mine),
            value,
        );
    }
}
