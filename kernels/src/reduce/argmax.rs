//! The place of the largest value.

use std::marker::PhantomData;

use tilepipe_tile::expr::{Along, Axis, Comparison, Max, Min, PerCol, PerRow};
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;

use super::ReducePlan;
use super::lines::Lines;
use super::parts::Results;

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
    type Plan = ReducePlan;

    fn name(&self) -> &str {
        match self.axis {
            Axis::Row => "argmax",
            Axis::Col => "argmax_columns",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<ReducePlan> {
        ReducePlan::new::<T>(self.axis, chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &ReducePlan, pipe: &Pipe<'_, B>) -> Result<()> {
        match self.axis {
            Axis::Row => search::<B, T, _>(pipe, Lines::declare(pipe, PerRow, plan)?, col_index()),
            Axis::Col => search::<B, T, _>(pipe, Lines::declare(pipe, PerCol, plan)?, row_index()),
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
    let [peak, first] = ["peak", "first"].map(|name| lines.scratch::<f32>(pipe, name));
    let leader = Leader {
        value: lines.scratch(pipe, "best"),
        index: lines.scratch(pipe, "winner"),
    };
    let scan = |core: Core<'_, B, Vector>, block: Block<B>, span| {
        leader.reset(core, block);
        lines
            .band(block, span)
            .for_pieces(core, |core, piece, x, ()| {
                let span = [piece.cols(), piece.rows()][A::AXIS as usize];
                let peak = core.reduce(Max, lines.along, &peak, x);
                let is_peak = x.equals(peak.spread(lines.along)) | !x.equals(x);
                // Only floats can be reduced. They are exact here, as a piece is far below 2²⁴ long.
                let places = select(is_peak, offset.to_float(), f32::INFINITY);
                let first = core.reduce(Min, lines.along, &first, places);
                leader.challenge(core, peak, first.to_int() + span.start());
            });
    };

    let Some(parts) = &lines.parts else {
        return lines.for_blocks(pipe, |core, block| {
            scan(core, block, lines.whole());
            lines.store(core, block, leader.index.corner(block.shape()));
        });
    };
    let values = Results::declare(pipe, parts, ["values", "values_out", "values_in"])?;
    let indices = Results::declare(pipe, parts, ["indices", "indices_out", "indices_in"])?;
    lines.for_parts(pipe, parts, |core, block, part, span| {
        scan(core, block, span);
        values.save(core, block, part, &leader.value);
        indices.save(core, block, part, &leader.index);
    })?;
    lines.for_blocks(pipe, |core, block| {
        let (values, indices) = (values.fetch(core, block), indices.fetch(core, block));
        leader.reset(core, block);
        core.for_each(parts.shape[1], |core, part| {
            leader.challenge(core, values.row(part), indices.row(part));
        });
        core.free(values);
        core.free(indices);
        lines.store(core, block, leader.index.corner(block.shape()));
    })
}

/// The largest value so far in each line of a block, and its index.
struct Leader<B: Backend> {
    value: Scratch<B, f32>,
    index: Scratch<B, i32>,
}

impl<B: Backend> Leader<B> {
    fn reset(&self, core: Core<'_, B, Vector>, block: Block<B>) {
        core.set(self.value.corner(block.shape()), f32::NEG_INFINITY);
        core.set(self.index.corner(block.shape()), 0);
    }

    /// Offers a later element of each line. It wins if it is larger, or the first NaN.
    fn challenge<P: InUb>(
        &self,
        core: Core<'_, B, Vector>,
        value: View<'_, B, f32, P>,
        index: impl Expression<B, Value = i32>,
    ) {
        let (best, winner) = (
            self.value.corner(value.shape()),
            self.index.corner(value.shape()),
        );
        let is_better = !value.le(best) & best.equals(best);
        core.set(winner, select(is_better, index, winner));
        core.set(best, best.max(value));
    }
}
