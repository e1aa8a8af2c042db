//! Ops on the vector cores that fold each window into one value, and keep the channels apart.

use tilepipe_tile::TensorInfo;
use tilepipe_tile::prelude::*;

use super::shifted::ShiftedPlan;
use super::{Output, Patch, WindowAxis, gathered, shifted};

/// Adjacent taps in one row of a window.
pub struct RowTaps<B: Backend> {
    pub row: Int<B>,
    pub cols: Span<B>,
}

/// What such an op does with the samples under a window.
pub trait Fold<B: Backend>: Sync {
    /// What the padding holds, and what a result starts from.
    const NEUTRAL: f32;
    /// What the op has loaded for a few taps.
    type Weights<'a>: Copy;

    /// Runs `body` with the weights of `channels`, for `taps`.
    fn with_weights(
        &self,
        vector: Core<B, Vector>,
        taps: RowTaps<B>,
        channels: Span<B>,
        body: impl FnOnce(Self::Weights<'_>),
    );

    /// `so_far` with the `samples` of tap number `index` of those that `weights` are for.
    fn step(
        weights: Self::Weights<'_>,
        index: usize,
        so_far: impl FloatExpr<B>,
        samples: impl FloatExpr<B>,
    ) -> impl FloatExpr<B>;

    /// Writes `patch` of the output.
    fn store(&self, vector: Core<B, Vector>, patch: &Patch<B>, results: View<B, f32, VecCalc>);
}

/// The plan of an op that folds windows.
#[derive(Debug)]
pub struct FoldPlan {
    pub(crate) axes: [WindowAxis; 2],
    /// The most channels and pixels of a patch.
    pub(crate) tile: [usize; 2],
    shifted: Option<ShiftedPlan>,
}

impl FoldPlan {
    /// For the tensor `out`, whose shape is `shape` unless its rows are joined, in patches of `tile`
    /// if that is given.
    pub(crate) fn new(
        chip: &Chip,
        axes: [WindowAxis; 2],
        shape: [usize; 4],
        out: &TensorInfo,
        tile: Option<[usize; 2]>,
    ) -> Self {
        let shifted = ShiftedPlan::new(chip, axes, shape, out).filter(|_| tile.is_none());
        let tile = match (&shifted, tile) {
            (Some(plan), _) => plan.patch(),
            (_, Some([channels, cols])) => [
                channels.clamp(1, shape[1].max(1)),
                cols.clamp(1, shape[3].max(1)),
            ],
            _ => gathered::tile(chip, axes[1], shape[3]),
        };
        Self {
            axes,
            tile,
            shifted,
        }
    }

    /// The most taps that [`Fold::with_weights`] is asked for.
    pub(crate) fn taps_at_once(&self) -> usize {
        if self.shifted.is_some() {
            shifted::TAPS_AT_ONCE
        } else {
            1
        }
    }

    /// Runs a phase that folds the windows of `x`.
    pub(crate) fn run<B: Backend, T: Float>(
        &self,
        pipe: &Pipe<B>,
        x: Global<B, T>,
        out: Output<B, T>,
        fold: &impl Fold<B>,
    ) -> Result<()> {
        match &self.shifted {
            Some(plan) => shifted::run(pipe, plan, x, out, fold),
            None => gathered::run(pipe, self.axes, self.tile, x, out, fold),
        }
    }
}
