//! Convolution on the vector cores, where each output channel reads only its own input channel.
//! The cube would multiply one row by one row at a time.

use tilepipe_tile::Windows;
use tilepipe_tile::prelude::*;

use super::epilogue::PatchEpilogue;
use super::filters::Filters;
use crate::window::{Fold, FoldPlan, Input, Patch};

pub(super) fn run<B: Backend, T: Float>(
    pipe: &Pipe<B>,
    plan: &FoldPlan,
    x: Input<B, T>,
    filters: Filters<B, T>,
    epilogue: PatchEpilogue<B, T>,
) -> Result<()> {
    let ([rows, cols], out) = (plan.load.taps, epilogue.out);
    let sum = WeightedSum {
        filters,
        weights: pipe.queue(
            "weights",
            Buffers::single([rows * cols, plan.load.channels]),
        ),
        epilogue,
    };
    plan.run(pipe, x, out, &sum)
}

struct WeightedSum<'a, B: Backend, T> {
    filters: Filters<B, T>,
    weights: Queue<B, T, VecIn>,
    epilogue: PatchEpilogue<'a, B, T>,
}

impl<B: Backend, T: Float> Fold<B, T> for WeightedSum<'_, B, T> {
    fn add(
        &self,
        vector: Core<B, Vector>,
        sums: View<B, f32, VecCalc>,
        (image, windows): (View<B, T, VecIn>, &Windows<B>),
        (channels, [rows, cols]): (Span<B>, [Span<B>; 2]),
        restart: RuntimeBool<B>,
    ) {
        let weights = vector.alloc(&self.weights, [rows.len() * cols.len(), channels.len()]);
        let whole = weights.view();
        vector.for_each(rows.len(), |vector, row| {
            let taps = self.filters.taps(rows.start() + row, cols).cols(channels);
            vector.copy(whole.rows(Span::new(row * cols.len(), cols.len())), taps);
        });
        let weights = vector.deque(vector.enque(weights));
        vector.window_sum(sums, image, &weights, windows, restart);
        vector.free(weights);
    }

    fn store(&self, vector: Core<B, Vector>, patch: &Patch<B>, sums: View<B, f32, VecCalc>) {
        self.epilogue.store(vector, patch, sums);
    }
}
