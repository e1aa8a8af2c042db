//! Softmax over rows that arrive a block of columns at a time.

use crate::expr::{PerRow, Sum};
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
    scale: f32,
}

impl<B: Backend> OnlineSoftmax<B> {
    /// For up to `rows` rows of scores that still need multiplying by the positive `scale`. The
    /// last `remembered` corrections stay readable.
    #[track_caller]
    pub fn new(pipe: &Pipe<'_, B>, rows: usize, scale: f32, remembered: usize) -> Self {
        Self {
            maximum: pipe.scratch("running_max", [1, rows]),
            sum: pipe.scratch("running_sum", [1, rows]),
            block: pipe.scratch("block_statistic", [1, rows]),
            corrections: pipe.scratch("corrections", [remembered, rows]),
            scale,
        }
    }

    /// Starts new rows.
    #[track_caller]
    pub fn reset(&self, core: Core<'_, B, Vector>) {
        // A finite start keeps a row of nothing but minus infinity from computing ∞ − ∞.
        core.set(&self.maximum, f32::MIN);
        core.set(&self.sum, 0.0);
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
        let (maximum, sum) = (self.maximum.corner((1, rows)), self.sum(rows));
        let next = core.row_max(&self.block, scores);
        core.set(next, next.max(maximum));
        let correction = core.set(
            self.correction(step, rows),
            ((maximum - next) * self.scale).exp(),
        );
        core.set(maximum, next);
        let weight = ((scores - maximum.per_row()) * self.scale).exp();
        let block_sum = core.set_and_reduce(weights, Sum, PerRow, &self.block, weight);
        core.set(sum, sum.mul_add(correction, block_sum));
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
}
