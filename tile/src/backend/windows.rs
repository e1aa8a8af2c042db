//! A statement on the windows of an image, as a backend sees it.

use super::{Operand, Operation, Scalar};
use crate::Site;

/// Whether the channels of an image come before its pixels or after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ImageLayout {
    /// `[N, C, H, W]`. A tile has a row for each channel.
    #[default]
    Nchw,
    /// `[N, H, W, C]`, or channels-last. A tile has a row for each pixel.
    Nhwc,
}

impl ImageLayout {
    /// Turns `[channels, pixels]` into the `[rows, columns]` of a tile, and back.
    pub fn order<X>(self, [channels, pixels]: [X; 2]) -> [X; 2] {
        match self {
            Self::Nchw => [channels, pixels],
            Self::Nhwc => [pixels, channels],
        }
    }

    /// The axis of a batch of images that runs down them. The next runs across.
    pub fn height_axis(self) -> usize {
        self.order([2, 1])[0]
    }

    /// Puts the axes of a batch of images in this layout in the order `[N, C, H, W]`.
    pub fn to_nchw<X>(self, mut axes: [X; 4]) -> [X; 4] {
        axes[1..].rotate_right(2 - self.height_axis());
        axes
    }

    /// The inverse of [`to_nchw`](Self::to_nchw).
    pub fn arrange<X>(self, mut nchw: [X; 4]) -> [X; 4] {
        nchw[1..].rotate_left(2 - self.height_axis());
        nchw
    }
}

/// How a window slides along one axis of an image.
///
/// Tap `t` of position `p` reads input `first + p * stride + t * dilation`. Outside `0..inputs`,
/// that is padding.
#[derive(Clone, Copy, Debug)]
pub struct Slide<I> {
    /// The length of the image.
    pub inputs: I,
    /// The number of windows.
    pub positions: I,
    /// The length of a window.
    pub taps: I,
    /// What the first tap of the first window reads. It is negative where there is padding.
    pub first: I,
    /// The distance between neighbouring windows. It counts as at least 1.
    pub stride: usize,
    /// The distance between neighbouring taps. It counts as at least 1.
    pub dilation: usize,
}

impl<I> Slide<I> {
    /// The same slide, with another type of integer.
    pub fn map<J>(self, convert: impl Fn(I) -> J) -> Slide<J> {
        Slide {
            inputs: convert(self.inputs),
            positions: convert(self.positions),
            taps: convert(self.taps),
            first: convert(self.first),
            stride: self.stride.max(1),
            dilation: self.dilation.max(1),
        }
    }
}

/// What a [`WindowStatement`] makes of each window.
#[derive(Clone, Copy, Debug)]
pub enum WindowOperation<I> {
    /// Its largest element in each channel, as `f32`.
    Max,
    /// The sum in each channel, as `f32`, with these `taps × channels` weights.
    WeightedSum(Operand<I>),
    /// A copy, with zeros for padding: all channels of the first tap, then of the next.
    Unfold,
    /// A copy with all taps of the first channel, then of the next. The layout is `Nchw`.
    UnfoldByChannel,
}

/// One pass over the windows of an image in UB. No length in it may be negative.
#[derive(Clone, Copy, Debug)]
pub struct WindowStatement<I> {
    /// The kernel's line.
    pub site: Site,
    /// What it computes.
    pub operation: WindowOperation<I>,
    /// The layout of `image` and of `results`.
    pub layout: ImageLayout,
    /// Down and across.
    pub axes: [Slide<I>; 2],
    /// The pixels from one row of the image to the next. It is at least the image's width.
    pub pitch: I,
    /// Floats, from the image's first pixel to its last. The gaps between rows are not read.
    pub image: Operand<I>,
    /// A pixel for each window, row after row. It may not overlap what is read.
    pub results: Operand<I>,
    /// If 0, a maximum or a sum goes on from what `results` holds.
    pub restart: I,
}

impl<I: Scalar> WindowStatement<I> {
    /// The channels of the image.
    pub fn channels(&self) -> I {
        self.layout.order(self.image.region.shape)[0]
    }

    /// The shapes that the image, the results and any weights must have.
    pub fn shapes(&self) -> [[I; 2]; 3] {
        use Operation::{Add, Min, Mul, Sub};
        let ([down, across], channels) = (self.axes, self.channels());
        let above = I::apply(Sub, down.inputs, I::constant(1));
        let pixels = I::apply(Add, I::apply(Mul, above, self.pitch), across.inputs);
        let has_pixels = I::apply(Min, down.inputs, across.inputs);
        let pixels = I::select(has_pixels, pixels, I::constant(0));
        let taps = I::apply(Mul, down.taps, across.taps);
        let results = match self.operation {
            WindowOperation::Max | WindowOperation::WeightedSum(_) => channels,
            _ => I::apply(Mul, taps, channels),
        };
        let windows = I::apply(Mul, down.positions, across.positions);
        [
            self.layout.order([channels, pixels]),
            self.layout.order([results, windows]),
            [taps, channels],
        ]
    }

    /// The numbers that may not be negative, with their names.
    pub fn lengths(&self) -> [(&'static str, I); 7] {
        let [down, across] = self.axes;
        let gap = I::apply(Operation::Sub, self.pitch, across.inputs);
        [
            ("the image's height", down.inputs),
            ("the image's width", across.inputs),
            ("the rows of windows", down.positions),
            ("the columns of windows", across.positions),
            ("the windows' height", down.taps),
            ("the windows' width", across.taps),
            ("the image's pitch less its width", gap),
        ]
    }
}
