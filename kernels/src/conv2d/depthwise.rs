//! Convolution on the vector cores, where each output channel reads only its own input channel.
//! The cube would multiply one row by one row at a time.

use tilepipe_tile::prelude::*;

use super::epilogue::PatchEpilogue;
use super::filters::Filters;
use crate::window::{FoldPlan, Input};

pub(super) fn run<B: Backend, T: Float>(
    pipe: &Pipe<B>,
    plan: &FoldPlan,
    x: Input<B, T>,
    filters: Filters<B, T>,
    epilogue: PatchEpilogue<B, T>,
) -> Result<()> {
    let [rows, cols] = plan.load.taps;
    let capacity = Buffers::single([rows * cols, plan.load.channels]);
    let queue = pipe.queue::<T, VecIn>("weights", capacity);
    plan.run(
        pipe,
        x,
        epilogue.out,
        |vector, step| {
            let [rows, cols] = step.taps;
            let weights = vector.alloc(&queue, [rows.len() * cols.len(), step.channels.len()]);
            let whole = weights.view();
            vector.for_each(rows.len(), |vector, row| {
                let taps = filters.taps(rows.start() + row, cols).cols(step.channels);
                vector.copy(whole.rows(Span::new(row * cols.len(), cols.len())), taps);
            });
            let weights = vector.deque(vector.enque(weights));
            vector.window_sum(
                step.results,
                step.image,
                &weights,
                step.windows,
                step.restart,
            );
            vector.free(weights);
        },
        |vector, patch, sums| epilogue.store(vector, patch, sums),
    )
}
