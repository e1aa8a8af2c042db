//! The loops over the windows of an image: reducing them, and copying them out.
#![allow(unsafe_code)]

mod lines;
mod reduce;
mod unfold;

use std::ops::Range;

pub use reduce::Reduce;
use tilepipe_tile::ImageLayout;
use tilepipe_tile::backend::Slide;
pub use unfold::Unfold;

use crate::matrix::Matrix;

/// A [`Slide`] whose arithmetic cannot overflow.
#[derive(Clone, Copy)]
pub struct Axis {
    inputs: usize,
    positions: usize,
    taps: usize,
    first: isize,
    stride: usize,
    dilation: usize,
}

impl Axis {
    /// `None` if a length is negative, or the windows reach beyond an `isize`.
    pub fn new(slide: Slide<i64>) -> Option<Self> {
        let length = |length| usize::try_from(length).ok();
        let axis = Self {
            inputs: length(slide.inputs)?,
            positions: length(slide.positions)?,
            taps: length(slide.taps)?,
            first: slide.first.try_into().ok()?,
            stride: slide.stride,
            dilation: slide.dilation,
        };
        let reach = [
            axis.inputs,
            axis.first.unsigned_abs(),
            axis.positions.checked_mul(axis.stride)?,
            axis.taps.checked_mul(axis.dilation)?,
        ];
        isize::try_from(reach.into_iter().try_fold(0, usize::checked_add)?).ok()?;
        Some(axis)
    }

    /// Each position reads the input of its own number, and nothing else.
    pub fn is_identity(self) -> bool {
        (self.taps, self.first, self.stride, self.positions) == (1, 0, 1, self.inputs)
    }

    #[inline(always)]
    fn input(self, position: usize, tap: usize) -> isize {
        self.first + (position * self.stride + tap * self.dilation) as isize
    }

    /// Which of `count` steps from `origin` fall on the input.
    #[inline(always)]
    fn hits(self, origin: isize, step: usize, count: usize) -> Range<usize> {
        let before = |input: isize| match (input - origin).max(0) as usize {
            0 => 0,
            distance if distance >= count * step => count,
            distance => distance.div_ceil(step),
        };
        before(0)..before(self.inputs as isize)
    }

    /// The taps of a position that fall on the input.
    #[inline(always)]
    fn taps_inside(self, position: usize) -> Range<usize> {
        self.hits(self.input(position, 0), self.dilation, self.taps)
    }

    /// The positions at which a tap falls on the input.
    #[inline(always)]
    fn positions_inside(self, tap: usize) -> Range<usize> {
        self.hits(self.input(0, tap), self.stride, self.positions)
    }

    /// The positions that meet no padding.
    #[inline(always)]
    fn interior(self) -> Range<usize> {
        let start = self.positions_inside(0).start;
        start..start.max(self.positions_inside(self.taps.saturating_sub(1)).end)
    }
}

/// An image and the windows on it.
#[derive(Clone, Copy)]
pub struct Image {
    /// `channels × pixels`, whatever the layout. The tile's rows are contiguous.
    pub matrix: Matrix,
    pub layout: ImageLayout,
    pub axes: [Axis; 2],
    /// The pixels from one row of the image to the next.
    pub pitch: usize,
}

impl Image {
    /// The address of an element. Nothing is checked.
    #[inline(always)]
    fn at(&self, channel: usize, [row, col]: [isize; 2]) -> *const u8 {
        let pixel = row.wrapping_mul(self.pitch as isize).wrapping_add(col);
        self.matrix.at(channel, pixel as usize)
    }

    /// What a tap of a window reads in one channel.
    #[inline(always)]
    fn sample(&self, channel: usize, position: [usize; 2], tap: [usize; 2]) -> *const u8 {
        let row = self.axes[0].input(position[0], tap[0]);
        self.at(channel, [row, self.axes[1].input(position[1], tap[1])])
    }
}
