//! Max-pooling.

use std::marker::PhantomData;

use tilepipe_tile::ImageLayout;
use tilepipe_tile::prelude::*;

use crate::window::{FoldPlan, ImageSizes, Input, Output, Window};

/// The largest element of `x`, `[N, C, H, W]` or `[N, H, W, C]`, under each position of a
/// [`Window`], into `out`.
///
/// Padding counts as minus infinity, and a NaN under the window is the result. `out` may have its
/// rows joined into one axis, and is then written in longer runs.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool2d<T> {
    window: Window,
    layout: ImageLayout,
    tile: Option<[usize; 2]>,
    element: PhantomData<T>,
}

impl<T: Float> MaxPool2d<T> {
    /// The kernel for this window.
    pub fn new(window: Window) -> Self {
        Self {
            window,
            layout: ImageLayout::Nchw,
            tile: None,
            element: PhantomData,
        }
    }

    /// Says in which order the images have their axes.
    #[must_use]
    pub fn layout(self, layout: ImageLayout) -> Self {
        Self { layout, ..self }
    }

    /// Gives each task up to this many channels and output pixels, instead of choosing them.
    #[must_use]
    pub fn tiling(self, tile: [usize; 2]) -> Self {
        Self {
            tile: Some(tile),
            ..self
        }
    }
}

impl<T: Float> Kernel for MaxPool2d<T> {
    type Plan = FoldPlan;

    fn name(&self) -> &str {
        self.layout.order(["max_pool2d", "max_pool2d_nhwc"])[0]
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<FoldPlan> {
        let sizes = ImageSizes::new(self.window, self.layout, shapes)?;
        Ok(FoldPlan::new(chip, T::DTYPE, &sizes, self.tile))
    }

    fn run<B: Backend>(&self, plan: &FoldPlan, pipe: &Pipe<B>) -> Result<()> {
        let x = Input::<B, T>::declare(pipe, self.layout)?;
        let out = &Output::declare(pipe, plan.load.axes, &x)?;
        pipe.require(
            "the channels of `out`",
            out.channels,
            Comparison::Equal,
            x.channels,
        )?;
        let output = pipe.queue::<T, VecOut>("output", plan.tile);
        plan.run(
            pipe,
            x,
            out,
            |vector, step| vector.window_max(step.results, step.image, step.windows, step.restart),
            |vector, patch, results| vector.store(&output, out.part(&out.tensor, patch), results),
        )
    }
}
