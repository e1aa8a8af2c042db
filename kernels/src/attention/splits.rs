//! Few queries on many keys: tasks share the keys, and a second phase merges their results.

use tilepipe_tile::prelude::*;

use super::output::Totals;
use super::schedule::{Schedule, Task};
use super::tiling::AttentionPlan;

/// The results of the tasks that took a split of the keys.
pub(super) struct Partials<B: Backend> {
    /// `[block of queries, split, row, Dv]`
    totals: Global<B, f32, ReadWrite>,
    /// `[block of queries, split, 2, row]`: maxima and sums. Their logarithm would lose the sum
    /// beside a huge maximum.
    statistics: Global<B, f32, ReadWrite>,
    statistics_tile: Scratch<B, f32>,
}

impl<B: Backend> Partials<B> {
    pub(super) fn declare(
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
        schedule: &Schedule<'_, B>,
    ) -> Result<Option<Self>> {
        if plan.splitting.is_none() {
            return Ok(None);
        }
        let [blocks, splits, rows] = schedule.split_shape();
        let width = plan.value_size.into();
        Ok(Some(Self {
            totals: pipe.workspace("partial_totals", &[blocks, splits, rows, width])?,
            statistics: pipe.workspace("partial_statistics", &[blocks, splits, 2.into(), rows])?,
            statistics_tile: pipe.scratch("split_statistics", [2, plan.share(pipe)]),
        }))
    }

    /// Keeps this core's `rows` of a task's result.
    pub(super) fn save<T: Float>(
        &self,
        vector: Core<'_, B, Vector>,
        task: &Task<B>,
        rows: Span<B>,
        totals: &Totals<B, T>,
    ) {
        let place = [task.block, task.split];
        let statistics = self.statistics.at(place).cols(rows);
        vector.copy(self.totals.at(place).rows(rows), totals.total(rows.len()));
        vector.copy(statistics.row(0), totals.softmax.maximum(rows.len()));
        vector.copy(statistics.row(1), totals.softmax.sum(rows.len()));
    }

    /// The same online softmax, over the splits.
    pub(super) fn merge<T: Float>(
        &self,
        pipe: &Pipe<'_, B>,
        schedule: &Schedule<'_, B>,
        totals: &Totals<B, T>,
    ) -> Result<()> {
        let blocks = self.totals.extents()[0];
        let cores = pipe.cores_for(blocks, self.totals.element_count());
        pipe.mixed_phase(cores, |core| {
            core.for_tiles(blocks, |core, block| {
                core.vector(|vector| {
                    let task = schedule.first_split(vector, block);
                    let mine = vector.share(task.queries.count);
                    vector.when(task.splits.gt(1) & mine.len().gt(0), |vector| {
                        vector.for_each(task.splits, |vector, split| {
                            let statistics = self.statistics_tile.corner((2, mine.len()));
                            vector.copy(statistics, self.statistics.at([block, split]).cols(mine));
                            let part = self.totals.at([block, split]).rows(mine);
                            let statistics = [statistics.row(0), statistics.row(1)];
                            totals.add(vector, split.equals(0), statistics, part);
                        });
                        totals.write(vector, &task.queries.slice(mine));
                    });
                });
            });
        })
    }
}
