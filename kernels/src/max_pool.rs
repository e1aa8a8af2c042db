//! Max-pooling.

use std::marker::PhantomData;

use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;

use crate::window::{Fold, FoldPlan, Output, Patch, RowTaps, Window};

/// The largest element of `x`, `[N, C, H, W]`, under each position of a [`Window`], into `out`.
///
/// Padding counts as minus infinity, and a NaN under the window is the result. `out` may have its
/// rows joined into one axis, and is then written in longer runs.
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
    type Plan = FoldPlan;

    fn name(&self) -> &str {
        "max_pool2d"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<FoldPlan> {
        let [images, channels, height, width] = shapes.of("x")?;
        let [rows, cols] = self.window.output_size([height, width])?;
        let (shape, out) = ([images, channels, rows, cols], shapes.get("out")?);
        Ok(FoldPlan::new(
            chip,
            self.window.axes()?,
            shape,
            out,
            self.tile,
        ))
    }

    fn run<B: Backend>(&self, plan: &FoldPlan, pipe: &Pipe<B>) -> Result<()> {
        let (x, out) = (pipe.input::<T>("x")?, pipe.output::<T>("out")?);
        let out = Output::new(pipe, plan.axes, &x, out)?;
        let channels = x.shape::<4>()?[1];
        pipe.require(
            "the channels of `out`",
            out.channels(),
            Comparison::Equal,
            channels,
        )?;
        let output = pipe.queue("output", plan.tile);
        plan.run(pipe, x, out, &Largest { out, output })
    }
}

struct Largest<B: Backend, T> {
    out: Output<B, T>,
    output: Queue<B, T, VecOut>,
}

impl<B: Backend, T: Float> Fold<B> for Largest<B, T> {
    const NEUTRAL: f32 = f32::NEG_INFINITY;
    type Weights<'a> = ();

    fn with_weights(
        &self,
        _: Core<B, Vector>,
        _: RowTaps<B>,
        _: Span<B>,
        body: impl FnOnce(Self::Weights<'_>),
    ) {
        body(());
    }

    fn step(
        (): Self::Weights<'_>,
        _: usize,
        so_far: impl FloatExpr<B>,
        samples: impl FloatExpr<B>,
    ) -> impl FloatExpr<B> {
        so_far.max(samples)
    }

    fn store(&self, vector: Core<B, Vector>, patch: &Patch<B>, results: View<B, f32, VecCalc>) {
        vector.store(
            &self.output,
            self.out.part(&self.out.tensor, patch),
            results,
        );
    }
}
