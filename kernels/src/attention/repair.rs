//! The slow path for values that are not finite.
//!
//! A hidden key has the weight 0, but 0 times an infinite value or a NaN is NaN. The cube cannot
//! leave single terms out, so the vector unit computes spoiled totals again, a row at a time.

use tilepipe_tile::prelude::*;

use super::keys::Cache;
use super::output::Totals;
use super::queries::Queries;
use super::scoring::{HIDDEN, Scoring};
use super::tiling::AttentionPlan;

pub(super) struct Repair<B: Backend, L, C> {
    query: Scratch<B, L>,
    /// A few keys, and then their values.
    cached: Scratch<B, C>,
    scores: Scratch<B, f32>,
    sums: Scratch<B, f32>,
}

impl<B: Backend, L: Float, C: Float> Repair<B, L, C> {
    pub(super) fn declare(plan: &AttentionPlan, pipe: &Pipe<'_, B>) -> Self {
        let (keys, width) = (plan.repaired_keys, plan.head_size.max(plan.value_size));
        Self {
            query: pipe.scratch("repair_query", [1, plan.head_size]),
            cached: pipe.scratch("repair_keys", [keys, width]),
            scores: pipe.scratch("repair_scores", [1, keys]),
            sums: pipe.scratch("repair_sums", [1, plan.value_size.max(1)]),
        }
    }

    /// Recomputes the totals of `queries` over `keys`, if a hidden value may have spoiled them.
    pub(super) fn run<T: Float>(
        &self,
        vector: Core<'_, B, Vector>,
        (q, cache): (&Global<B, L>, &Cache<B, C>),
        scoring: &Scoring<B, T>,
        totals: &Totals<B, T>,
        queries: &Queries<B>,
        keys: Span<B>,
    ) {
        let total = totals.total(queries.count);
        vector.when(scoring.may_hide(queries), |vector| {
            // Such a value spoils its column in every row, so one row tells.
            let size = vector.get(vector.row_sum(&self.scores, total.row(0).abs()), [0, 0]);
            let rows = size.lt(f32::INFINITY).select(0, queries.count);
            vector.for_each(rows, |vector, row| {
                let (query, total) = (queries.slice(Span::new(row, 1)), total.row(row));
                query.with_rows(vector, q, &|vector, row| vector.copy(&self.query, row));
                let maximum = vector.get(totals.softmax.maximum(queries.count), (0, row));
                vector.set(total, 0.0);
                vector.for_each(keys.tiles(self.scores.capacity()[1]), |vector, keys| {
                    let k = self.load(vector, cache.k.rows(&query, keys));
                    let scores = vector.row_sum(&self.scores, k * self.query.per_col());
                    scoring.adjust(vector, scores, &query, keys);
                    let (v, score) = (
                        self.load(vector, cache.v.rows(&query, keys)),
                        scores.per_row(),
                    );
                    let weight = ((score - maximum) * scoring.remaining_scale()).exp();
                    let term = select(score.differs(HIDDEN), weight * v, 0.0);
                    vector.set(total, total + vector.col_sum(&self.sums, term));
                });
            });
        });
    }

    fn load(
        &self,
        vector: Core<'_, B, Vector>,
        rows: View<'_, B, C, Gm, Read>,
    ) -> View<'_, B, C, VecCalc> {
        let tile = self.cached.corner(rows.shape());
        vector.copy(tile, rows);
        tile
    }
}
