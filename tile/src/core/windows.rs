//! Statements on the windows of an image: what pooling and convolution are made of.

use super::Core;
use crate::backend::{ImageLayout, Operand, Slide, WindowOperation, WindowStatement};
use crate::error::ErrorKind;
use crate::position::InUb;
use crate::side::{On, Vector};
use crate::{Backend, Float, Int, RuntimeBool, Tile, always_copy};

/// Windows on a tile that holds an image, one row of pixels after another.
///
/// The tile ends with the image's last pixel. Results have the same layout, with a pixel for each
/// window and no gaps between rows.
pub struct Windows<B: Backend> {
    /// Whether the tile has a row for each channel or for each pixel.
    pub layout: ImageLayout,
    /// Down and across.
    pub axes: [Slide<Int<B>>; 2],
    /// The pixels from one row of the image to the next: its width or more.
    pub pitch: Int<B>,
}

always_copy!([B: Backend] Windows<B>);

impl<B: Backend, S> Core<'_, B, S> {
    /// The largest element under each window, in each channel. Padding counts as minus infinity,
    /// and NaN wins. Unless `restart` holds, what `results` held takes part too.
    #[track_caller]
    pub fn window_max<'r, 'i>(
        self,
        results: impl Tile<'r, B, Element = f32, Position: InUb>,
        image: impl Tile<'i, B, Element: Float, Position: InUb>,
        windows: &Windows<B>,
        restart: RuntimeBool<B>,
    ) where
        S: On<Vector>,
    {
        let tiles = [results.view().raw.operand(), image.view().raw.operand()];
        self.on_windows(WindowOperation::Max, tiles, windows, restart);
    }

    /// The weighted sum under each window, in each channel: a depthwise convolution. `weights` has
    /// a row for each tap and a column for each channel. Unless `restart` holds, the sums are added
    /// to what `results` held.
    #[track_caller]
    pub fn window_sum<'r, 'i, 'w>(
        self,
        results: impl Tile<'r, B, Element = f32, Position: InUb>,
        image: impl Tile<'i, B, Element: Float, Position: InUb>,
        weights: impl Tile<'w, B, Element: Float, Position: InUb>,
        windows: &Windows<B>,
        restart: RuntimeBool<B>,
    ) where
        S: On<Vector>,
    {
        let tiles = [results.view().raw.operand(), image.view().raw.operand()];
        let operation = WindowOperation::WeightedSum(weights.view().raw.operand());
        self.on_windows(operation, tiles, windows, restart);
    }

    /// Copies each window into one pixel of `patches`, with zeros for padding: im2col. That pixel
    /// has all channels of the first tap, then those of the next.
    ///
    /// On a chip, several taps in the `Nhwc` layout need channels that fill whole blocks of 32 bytes.
    #[track_caller]
    pub fn unfold<'p, 'i, T: Float>(
        self,
        patches: impl Tile<'p, B, Element = T, Position: InUb>,
        image: impl Tile<'i, B, Element = T, Position: InUb>,
        windows: &Windows<B>,
    ) where
        S: On<Vector>,
    {
        let tiles = [patches.view().raw.operand(), image.view().raw.operand()];
        self.on_windows(WindowOperation::Unfold, tiles, windows, true.into());
    }

    /// Like [`unfold`](Self::unfold), with all taps of the first channel, then those of the next:
    /// the order of a filter of `[C, KH, KW]`. The layout must be `Nchw`.
    #[track_caller]
    pub fn unfold_by_channel<'p, 'i, T: Float>(
        self,
        patches: impl Tile<'p, B, Element = T, Position: InUb>,
        image: impl Tile<'i, B, Element = T, Position: InUb>,
        windows: &Windows<B>,
    ) where
        S: On<Vector>,
    {
        let tiles = [patches.view().raw.operand(), image.view().raw.operand()];
        let operation = WindowOperation::UnfoldByChannel;
        self.on_windows(operation, tiles, windows, true.into());
    }

    #[track_caller]
    fn on_windows(
        self,
        operation: WindowOperation<B::Int>,
        [results, image]: [Operand<B::Int>; 2],
        windows: &Windows<B>,
        restart: RuntimeBool<B>,
    ) {
        self.attempt(|state, site| {
            let layout = windows.layout;
            if let (WindowOperation::UnfoldByChannel, ImageLayout::Nhwc) = (operation, layout) {
                let first = "`unfold_by_channel` needs a tile with a row for each channel";
                return Err(ErrorKind::Misplaced(first).into());
            }
            state.backend.on_windows(&WindowStatement {
                site,
                operation,
                layout,
                axes: windows.axes.map(|axis| axis.map(|length| length.0)),
                pitch: windows.pitch.0,
                image,
                results,
                restart: restart.0,
            })
        });
    }
}
