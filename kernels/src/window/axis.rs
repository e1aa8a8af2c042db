//! One axis of a window: which input each tap of each position reads.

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

/// Where one tap of some positions falls on the input, and not on its padding.
pub struct TapRange<B: Backend> {
    /// The positions for which it does, counted from the first that was asked about.
    pub hits: Span<B>,
    /// From the first input that they read to the last.
    pub inputs: Span<B>,
}

impl WindowAxis {
    /// From the first tap to the last.
    pub fn extent(self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    pub fn positions(self, len: usize) -> Option<usize> {
        let padded = len.checked_add(self.padding[0] + self.padding[1])?;
        let slack = padded.checked_sub(self.extent());
        slack
            .map(|slack| slack / self.stride + 1)
            .or((len == 0).then_some(0))
    }

    /// The most inputs in the [`TapRange`] of this many positions.
    pub fn inputs_of(self, positions: usize) -> usize {
        positions
            .saturating_sub(1)
            .saturating_mul(self.stride)
            .saturating_add(1)
    }

    /// The most positions whose [`TapRange`] has no more inputs than this.
    pub fn positions_within(self, inputs: usize) -> usize {
        inputs.saturating_sub(1) / self.stride + 1
    }

    pub fn input<B: Backend>(self, position: Int<B>, tap: Int<B>) -> Int<B> {
        position * self.stride + tap * self.dilation - self.padding[0]
    }

    /// The taps beyond which `positions`, not empty, read only the padding of an input of `len`.
    pub fn useful_taps<B: Backend>(self, positions: Span<B>, len: Int<B>) -> Span<B> {
        let before = |input: Int<B>, position| {
            let distance = input - self.input(position, 0.into());
            distance.max(0).div_ceil(self.dilation).min(self.taps)
        };
        Span::between(
            before(0.into(), positions.end() - 1),
            before(len, positions.start()),
        )
    }

    /// The reach of `tap` from `positions`, on an input of `len`.
    pub fn reach<B: Backend>(self, positions: Span<B>, tap: Int<B>, len: Int<B>) -> TapRange<B> {
        let origin = self.input(positions.start(), tap);
        let before = |input: Int<B>| {
            (input - origin)
                .max(0)
                .div_ceil(self.stride)
                .min(positions.len())
        };
        let hits = Span::between(before(0.into()), before(len));
        let inputs = ((hits.len() - 1) * self.stride + 1).max(0);
        TapRange {
            hits,
            inputs: Span::new(origin + hits.start() * self.stride, inputs),
        }
    }
}
