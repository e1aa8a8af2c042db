//! One axis of a window: which input each tap of each position reads.

use tilepipe_tile::Slide;
use tilepipe_tile::prelude::*;

/// Tap `t` of position `p` reads input `p * stride + t * dilation - padding[0]`.
#[derive(Clone, Copy, Debug)]
pub struct WindowAxis {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before and after the input.
    pub padding: [usize; 2],
}

impl WindowAxis {
    /// From the first tap to the last.
    pub fn extent(self) -> usize {
        self.extent_of(self.taps)
    }

    pub fn positions(self, len: usize) -> Option<usize> {
        let padded = len.checked_add(self.padding[0] + self.padding[1])?;
        let slack = padded.checked_sub(self.extent());
        slack
            .map(|slack| slack / self.stride + 1)
            .or((len == 0).then_some(0))
    }

    /// From the first of this many taps to the last.
    pub fn extent_of(self, taps: usize) -> usize {
        (taps - 1) * self.dilation + 1
    }

    /// The most taps whose extent is within `inputs`, but at least one.
    pub fn taps_within(self, inputs: usize) -> usize {
        inputs.saturating_sub(1) / self.dilation + 1
    }

    fn input<B: Backend>(self, position: Int<B>, tap: Int<B>) -> Int<B> {
        position * self.stride + tap * self.dilation - self.padding[0]
    }

    /// The taps beyond which `positions` read only the padding of an input of `len`. Neither span
    /// is empty.
    pub fn useful_taps<B: Backend>(self, positions: Span<B>, len: Int<B>) -> Span<B> {
        let before = |input: Int<B>, position| {
            let distance = input - self.input(position, 0.into());
            distance.max(0).div_ceil(self.dilation)
        };
        let first = before(0.into(), positions.end() - 1).min(self.taps - 1);
        let end = before(len, positions.start()).min(self.taps);
        Span::new(first, (end - first).max(1))
    }

    /// The part of an input of `len` that `taps` read from `positions`, and their slide along it.
    pub fn slide<B: Backend>(
        self,
        positions: Span<B>,
        taps: Span<B>,
        len: Int<B>,
    ) -> (Span<B>, Slide<Int<B>>) {
        let first = self.input(positions.start(), taps.start());
        let last = self.input(positions.end() - 1, taps.end() - 1);
        let inputs = Span::between(first.clamp(0, len), (last + 1).min(len));
        let slide = Slide {
            inputs: inputs.len(),
            positions: positions.len(),
            taps: taps.len(),
            first: first - inputs.start(),
            stride: self.stride,
            dilation: self.dilation,
        };
        (inputs, slide)
    }
}
