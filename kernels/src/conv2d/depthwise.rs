//! Convolution on the vector cores, where each output channel reads only its own input channel.
//! The cube would multiply one row by one row at a time.

use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;

use super::Conv2d;
use super::filters::Filters;
use super::finish::Finish;
use crate::window::{Output, Sampler};

/// Without `has_inputs` there are no input channels at all, which leaves only the epilogue.
pub(super) fn run<B: Backend, T: Float>(
    kernel: &Conv2d<T>,
    pipe: &Pipe<B>,
    (tile, has_inputs): ([usize; 2], bool),
    x: Global<B, T>,
    filters: &Filters<B, T>,
    out: Output<B, T>,
) -> Result<()> {
    let [count, channels] = filters.shape;
    pipe.require(
        "the channels of each filter",
        channels,
        Comparison::Equal,
        usize::from(has_inputs),
    )?;
    if has_inputs {
        pipe.require(
            "the number of filters",
            count,
            Comparison::Equal,
            kernel.groups,
        )?;
    }
    let sampler = Sampler::new(pipe, kernel.window.axes()?, tile, x, &out);
    let weights = pipe.queue::<T, VecIn>("weights", [1, tile[0]]);
    let sums = pipe.scratch::<f32>("sums", tile);
    let finish = Finish::declare(kernel, pipe, tile, out)?;

    sampler.for_patches(pipe, |vector, patch| {
        let sums = vector.set(sums.corner(patch.shape()), 0.0);
        if has_inputs {
            sampler.for_taps(vector, patch, |vector, tap, samples| {
                let weights = vector.fetch(&weights, filters.row(tap, patch.channels));
                vector.set(sums, samples.or(0.0).mul_add(weights.per_row(), sums));
                vector.free(weights);
            });
        }
        finish.store(vector, patch, sums);
    })
}
