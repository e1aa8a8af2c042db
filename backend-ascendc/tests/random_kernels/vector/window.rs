//! The part of a block that a step works on.

use tilepipe_tile::prelude::*;

use super::author::Author;
use super::task::{At, Count};

/// Columns that make whole blocks of every element type.
const ALIGNED: usize = 32;

/// Part of a block. It is clipped to the block, so it may be empty.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    start: [usize; 2],
    most: [Option<usize>; 2],
    /// Whether it moves with the number of the enclosing loop's step.
    slides: bool,
    /// The axis along which it is shorter by a number that only the running kernel knows.
    shrinks: Option<(usize, Count)>,
}

/// A [`Window`] of one task's block.
pub struct Part<B: Backend> {
    pub block: Block<B>,
    pub rows: Span<B>,
    pub cols: Span<B>,
}

impl Window {
    pub fn random(author: &mut Author) -> Self {
        let (has_windows, block, count) = (author.has_windows, author.layout.block, author.count());
        let random = &mut author.random;
        let parts = block.map(|length| {
            (has_windows && random.bool())
                .then(|| (random.usize(..=length / 2), random.usize(1..=length)))
        });
        let [row, col] = parts.map(|part| part.map_or(0, |(start, _)| start));
        Self {
            start: [row, col / ALIGNED * ALIGNED],
            most: parts.map(|part| part.map(|(_, most)| most)),
            slides: has_windows && random.u8(..5) == 0,
            shrinks: (has_windows && random.u8(..5) == 0).then(|| (random.usize(..2), count)),
        }
    }

    pub fn within<B: Backend>(self, core: Core<'_, B, Vector>, at: &At<'_, B>) -> Part<B> {
        let block = at.part.block;
        let span = |axis: usize, unit: usize| {
            let length = block.shape()[axis];
            let start = match (self.slides, self.start[axis]) {
                (false, 0) => 0.into(),
                (false, start) => (length / unit * unit).min(start),
                (true, start) => (length / unit * unit).min(at.step * unit + start),
            };
            let mut rest = length - start;
            if let Some((_, count)) = self.shrinks.filter(|&(along, _)| along == axis) {
                rest = (rest - at.count(core, count).max(0)).max(0);
            }
            Span::new(start, self.most[axis].map_or(rest, |most| rest.min(most)))
        };
        let (rows, cols) = (span(0, 1), span(1, ALIGNED));
        Part { block, rows, cols }
    }
}

impl<B: Backend> Part<B> {
    pub fn whole(block: Block<B>) -> Self {
        let [rows, cols] = block.shape().map(|length| Span::new(0, length));
        Self { block, rows, cols }
    }

    pub fn shape(&self) -> [Int<B>; 2] {
        [self.rows.len(), self.cols.len()]
    }

    pub fn of<'a, X: Tile<'a, B>>(
        &self,
        tile: X,
    ) -> View<'a, B, X::Element, X::Position, X::Access> {
        tile.view().rows(self.rows).cols(self.cols)
    }
}
