//! Softmax over rows that arrive a block of columns at a time.

use crate::expr::{PerRow, RuntimeFloat, Sum};
use crate::position::InUb;
use crate::prelude::*;

/// The running maximum and sum of each row (Milakov and Gimelshein's online softmax).
///
/// Each [`absorb`](Self::absorb) gives weights relative to the maximum so far, and a
/// [`correction`](Self::correction) for whatever was accumulated with the weights before.
pub struct OnlineSoftmax<B: Backend> {
    maximum: Scratch<B, f32>,
    sum: Scratch<B, f32>,
    block: Scratch<B, f32>,
    corrections: Scratch<B, f32>,
    scale: RuntimeFloat<B>,
}

impl<B: Backend> OnlineSoftmax<B> {
    /// For up to `rows` rows of scores that still need multiplying by the positive `scale`. The
    /// last `remembered` corrections stay readable.
    #[track_caller]
    pub fn new(
        pipe: &Pipe<'_, B>,
        rows: usize,
        scale: impl Into<RuntimeFloat<B>>,
        remembered: usize,
    ) -> Self {
        Self {
            maximum: pipe.scratch("running_max", [1, rows]),
            sum: pipe.scratch("running_sum", [1, rows]),
            block: pipe.scratch("block_statistic", [1, rows]),
            corrections: pipe.scratch("corrections", [remembered, rows]),
            scale: scale.into(),
        }
    }

    /// Starts new rows.
    #[track_caller]
    pub fn reset(&self, core: Core<'_, B, Vector>) {
        // A finite start keeps a row of nothing but minus infinity from computing ∞ − ∞.
        core.set(&self.maximum, f32::MIN);
        core.set(&self.sum, 0.0);
    }

    /// Starts new rows from the [`maximum`](Self::maximum) and [`sum`](Self::sum) of their first part.
    #[track_caller]
    pub fn start<P: InUb>(
        &self,
        core: Core<'_, B, Vector>,
        [maximum, sum]: [View<'_, B, f32, P>; 2],
    ) {
        core.set(&self.maximum, maximum);
        core.set(&self.sum, sum);
    }

    /// Takes in block number `step` of the scores, and writes its `weights`.
    #[track_caller]
    pub fn absorb<P: InUb, Q: InUb>(
        &self,
        core: Core<'_, B, Vector>,
        step: Int<B>,
        scores: View<'_, B, f32, P>,
        weights: View<'_, B, impl Float, Q>,
    ) {
        let rows = scores.shape()[0];
        let (maximum, sum) = (self.maximum(rows), self.sum(rows));
        let correction = self.raise_maximum(core, step, core.row_max(&self.block, scores));
        let weight = ((scores - maximum.per_row()) * self.scale).exp();
        let block_sum = core.set_and_reduce(weights, Sum, PerRow, &self.block, weight);
        core.set(sum, sum.mul_add(correction, block_sum));
    }

    /// Takes in the [`maximum`](Self::maximum) and [`sum`](Self::sum) of another part of the same
    /// rows, as block number `step`. Returns the factor for what was accumulated with that part.
    #[track_caller]
    pub fn merge<P: InUb>(
        &self,
        core: Core<'_, B, Vector>,
        step: Int<B>,
        [other_maximum, other_sum]: [View<'_, B, f32, P>; 2],
    ) -> View<'_, B, f32, VecCalc> {
        let rows = other_maximum.shape()[1];
        let correction = self.raise_maximum(core, step, core.set(&self.block, other_maximum));
        let factor = core.set(
            &self.block,
            ((other_maximum - self.maximum(rows)) * self.scale).exp(),
        );
        core.set(
            self.sum(rows),
            self.sum(rows).mul_add(correction, other_sum * factor),
        );
        factor
    }

    /// For each row, the largest score so far, before scaling.
    pub fn maximum(&self, rows: Int<B>) -> View<'_, B, f32, VecCalc> {
        self.maximum.corner((1, rows))
    }

    /// For each row, the factor by which block number `step` shrank all earlier weights.
    pub fn correction(&self, step: Int<B>, rows: Int<B>) -> View<'_, B, f32, VecCalc> {
        self.corrections
            .row(step % self.corrections.capacity()[0])
            .corner((1, rows))
    }

    /// For each row, the sum of its weights: 0 if every score was minus infinity, else at least 1.
    pub fn sum(&self, rows: Int<B>) -> View<'_, B, f32, VecCalc> {
        self.sum.corner((1, rows))
    }

    /// For each row, `ln(sum(exp(scale * score)))`.
    pub fn log_sum_exp(&self, rows: Int<B>) -> impl FloatExpr<B> {
        self.maximum
            .corner((1, rows))
            .mul_add(self.scale, self.sum(rows).ln())
    }

    /// Lifts the maximum to at least `candidate`, which it overwrites, and returns the correction.
    #[track_caller]
    fn raise_maximum(
        &self,
        core: Core<'_, B, Vector>,
        step: Int<B>,
        candidate: View<'_, B, f32, VecCalc>,
    ) -> View<'_, B, f32, VecCalc> {
        let rows = candidate.shape()[1];
        let maximum = self.maximum(rows);
        let next = core.set(candidate, candidate.max(maximum));
        let correction = core.set(
            self.correction(step, rows),
            ((maximum - next) * self.scale).exp(),
        );
        core.set(maximum, next);
        correction
    }
}
