//! Max-pooling.

use std::marker::PhantomData;

use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;

use crate::window::{Output, Sampler, Window};

/// The largest element of `x`, `[N, C, H, W]`, under each position of a [`Window`], into `out`.
///
/// Padding counts as minus infinity, and a NaN under the window is the result.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool2d<T> {
    window: Window,
    tile: Option<[usize; 2]>,
    element: PhantomData<T>,
}

impl<T: Float> MaxPool2d<T> {
    /// The kernel for this window.
    pub fn new(window: Window) -> Self {
        Self {
            window,
            tile: None,
            element: PhantomData,
        }
    }

    /// Gives each task this many channels and columns of an output row, instead of choosing them.
    #[must_use]
    pub fn tiling(self, tile: [usize; 2]) -> Self {
        Self {
            tile: Some(tile),
            ..self
        }
    }
}

impl<T: Float> Kernel for MaxPool2d<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "max_pool2d"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let ([_, across], [.., cols]) = (self.window.axes()?, shapes.of::<4>("out")?);
        Ok(self.tile.unwrap_or_else(|| across.patch_tile(chip, cols)))
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let (x, out) = (pipe.input::<T>("x")?, pipe.output::<T>("out")?);
        let axes = self.window.axes()?;
        let (out, channels) = (Output::new(pipe, axes, &x, out)?, x.shape::<4>()?[1]);
        pipe.require(
            "the channels of `out`",
            out.channels(),
            Comparison::Equal,
            channels,
        )?;
        let sampler = Sampler::new(pipe, axes, tile, x, &out);
        let largest = pipe.scratch::<f32>("largest", tile);
        let output = pipe.queue::<T, VecOut>("output", tile);

        sampler.for_patches(pipe, |vector, patch| {
            let largest = vector.set(largest.corner(patch.shape()), f32::NEG_INFINITY);
            sampler.for_taps(vector, patch, |vector, _, samples| {
                vector.set(largest, largest.max(samples.or(f32::NEG_INFINITY)));
            });
            vector.store(&output, patch.of(&out.tensor), largest);
        })
    }
}
