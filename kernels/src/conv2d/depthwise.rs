//! Convolution on the vector cores, where each output channel reads only its own input channel.
//! The cube would multiply one row by one row at a time.

use tilepipe_tile::Blocks;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;

use super::Conv2d;
use super::epilogue::PatchEpilogue;
use super::filters::Filters;
use crate::window::{Fold, FoldPlan, Output, Patch, RowTaps};

pub(super) fn run<B: Backend, T: Float>(
    kernel: &Conv2d<T>,
    pipe: &Pipe<B>,
    plan: &FoldPlan,
    x: Global<B, T>,
    filters: Filters<B, T>,
    out: Output<B, T>,
) -> Result<()> {
    let equal = |what, found, wanted: usize| pipe.require(what, found, Comparison::Equal, wanted);
    equal("the channels of each filter", filters.shape[1], 1)?;
    let epilogue = PatchEpilogue::declare(kernel, pipe, plan.tile, out)?;
    equal("the number of filters", filters.shape[0], kernel.groups)?;
    let weights = pipe.queue("weights", [plan.taps_at_once(), plan.tile[0]]);
    let sum = WeightedSum {
        filters,
        weights,
        epilogue,
    };
    plan.run(pipe, x, out, &sum)
}

struct WeightedSum<B: Backend, T> {
    filters: Filters<B, T>,
    weights: Queue<B, T, VecIn>,
    epilogue: PatchEpilogue<B, T>,
}

impl<B: Backend, T: Float> Fold<B> for WeightedSum<B, T> {
    const NEUTRAL: f32 = 0.0;
    /// A row for each tap.
    type Weights<'a> = View<'a, B, T, VecIn>;

    fn with_weights(
        &self,
        vector: Core<B, Vector>,
        taps: RowTaps<B>,
        channels: Span<B>,
        body: impl FnOnce(Self::Weights<'_>),
    ) {
        let weights = vector.fetch(&self.weights, self.filters.taps(taps).cols(channels));
        body(weights.view());
        vector.free(weights);
    }

    fn step(
        weights: Self::Weights<'_>,
        index: usize,
        so_far: impl FloatExpr<B>,
        samples: impl FloatExpr<B>,
    ) -> impl FloatExpr<B> {
        samples.mul_add(weights.row(index).per_row(), so_far)
    }

    fn store(&self, vector: Core<B, Vector>, patch: &Patch<B>, sums: View<B, f32, VecCalc>) {
        self.epilogue.store(vector, patch, sums);
    }
}

/// Without input channels, every sum is 0.
pub(super) fn store_epilogue<B: Backend, T: Float>(
    kernel: &Conv2d<T>,
    pipe: &Pipe<B>,
    tile: [usize; 2],
    filters: Filters<B, T>,
    out: Output<B, T>,
) -> Result<()> {
    let channels = filters.shape[1];
    pipe.require(
        "the channels of each filter",
        channels,
        Comparison::Equal,
        0,
    )?;
    let epilogue = PatchEpilogue::declare(kernel, pipe, tile, out)?;
    let (zeros, [rows, cols]) = (pipe.scratch::<f32>("sums", tile), out.size);
    let blocks = Blocks::new(out.images() * rows, [out.channels(), cols], tile);
    pipe.vector_phase(blocks.count(), |vector| {
        vector.for_tiles(blocks, |vector, block| {
            let sums = vector.set(zeros.corner(block.shape()), 0.0);
            epilogue.store(vector, &Patch::of_block(block, rows), sums);
        })
    })
}
