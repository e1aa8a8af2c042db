//! The place of the largest value.

use std::marker::PhantomData;

use tilepipe_tile::expr::{Along, Axis, Comparison, Max, Min, PerCol, PerRow};
use tilepipe_tile::prelude::*;

use super::lines::{self, Lines};

/// The index of the first largest value in each row or each column of `x` `[.., R, C]`. NaN counts
/// as larger than any number.
///
/// `out` holds `i32`, and is `[.., 1, R]` for [`Axis::Row`] and `[.., 1, C]` for [`Axis::Col`].
#[derive(Clone, Copy, Debug)]
pub struct Argmax<T> {
    axis: Axis,
    element: PhantomData<T>,
}

impl<T: Float> Argmax<T> {
    /// The kernel with one result for each of `axis`.
    pub fn new(axis: Axis) -> Self {
        Self {
            axis,
            element: PhantomData,
        }
    }
}

impl<T: Float> Kernel for Argmax<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "argmax"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        lines::plan::<T>(self.axis, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        match self.axis {
            Axis::Row => search::<B, T, _>(pipe, Lines::declare(pipe, PerRow, tile)?, col_index()),
            Axis::Col => search::<B, T, _>(pipe, Lines::declare(pipe, PerCol, tile)?, row_index()),
        }
    }
}

/// `offset` is each element's place along its line, within a piece.
fn search<B: Backend, T: Float, A: Along>(
    pipe: &Pipe<'_, B>,
    lines: Lines<B, T, i32, A>,
    offset: impl Expression<B, Value = i32> + Sync,
) -> Result<()> {
    let length = lines.length_as_i32(pipe)?;
    pipe.require("the length of the axis", length, Comparison::Greater, 0)?;
    let [best, peak, first] =
        ["best", "peak", "first"].map(|name| lines.scratch::<f32>(pipe, name));
    let winner = lines.scratch::<i32>(pipe, "winner");

    lines.for_blocks(pipe, |core, block| {
        let best = core.set(best.corner(block.shape()), f32::NEG_INFINITY);
        let winner = core.set(winner.corner(block.shape()), 0);
        lines.for_pieces(core, block, |core, span, x| {
            let peak = core.reduce(Max, lines.along, &peak, x);
            let is_peak = x.equals(peak.spread(lines.along)) | !x.equals(x);
            // Only floats can be reduced. They are exact here, as a piece is far below 2²⁴ long.
            let places = select(is_peak, offset.to_float(), f32::INFINITY);
            let first = core.reduce(Min, lines.along, &first, places);
            let is_better = !peak.le(best) & best.equals(best);
            core.set(
                winner,
                select(is_better, first.to_int() + span.start(), winner),
            );
            core.set(best, best.max(peak));
        });
        lines.store(core, block, winner);
    })
}
