//! The place of the largest value.

use std::marker::PhantomData;

use tilepipe_tile::expr::{Along, Axis, Comparison, Max, Min, PerCol, PerRow};
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;

use super::ReducePlan;
use super::loops::ReduceLoops;
use super::parts::PartialResults;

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
            Axis::Row => {
                search::<B, T, _>(pipe, ReduceLoops::declare(pipe, PerRow, plan)?, col_index())
            }
            Axis::Col => {
                search::<B, T, _>(pipe, ReduceLoops::declare(pipe, PerCol, plan)?, row_index())
            }
        }
    }
}

/// `offset` is each element's place along its line, within a piece.
fn search<B: Backend, T: Float, A: Along>(
    pipe: &Pipe<'_, B>,
    loops: ReduceLoops<B, T, i32, A>,
    offset: impl Expression<B, Value = i32> + Sync,
) -> Result<()> {
    let length = loops.length_as_i32(pipe)?;
    pipe.require("the length of the axis", length, Comparison::Greater, 0)?;
    let [peak, first] = ["peak", "first"].map(|name| loops.scratch::<f32>(pipe, name));
    let best = RunningArgmax {
        value: loops.scratch(pipe, "best"),
        index: loops.scratch(pipe, "winner"),
    };
    let scan = |core: Core<'_, B, Vector>, block: Block<B>, span| {
        best.reset(core, block);
        loops
            .band(block, span)
            .for_pieces(core, |core, piece, x, ()| {
                let span = [piece.cols(), piece.rows()][A::AXIS as usize];
                let peak = core.reduce(Max, loops.along, &peak, x);
                let is_peak = x.equals(peak.spread(loops.along)) | !x.equals(x);
                // Only floats can be reduced. They are exact here, as a piece is far below 2²⁴ long.
                let places = select(is_peak, offset.to_float(), f32::INFINITY);
                let first = core.reduce(Min, loops.along, &first, places);
                best.update(core, peak, first.to_int() + span.start());
            });
    };

    let Some(parts) = &loops.parts else {
        return loops.for_blocks(pipe, |core, block| {
            scan(core, block, loops.whole());
            loops
                .out
                .store(core, block, best.index.corner(block.shape()));
        });
    };
    let values = PartialResults::declare(pipe, parts, ["values", "values_out", "values_in"])?;
    let indices = PartialResults::declare(pipe, parts, ["indices", "indices_out", "indices_in"])?;
    loops.for_parts(pipe, parts, |core, block, part, span| {
        scan(core, block, span);
        values.save(core, block, part, &best.value);
        indices.save(core, block, part, &best.index);
    })?;
    loops.for_blocks(pipe, |core, block| {
        let (values, indices) = (values.fetch(core, block), indices.fetch(core, block));
        best.reset(core, block);
        core.for_each(parts.shape[1], |core, part| {
            best.update(core, values.row(part), indices.row(part));
        });
        core.free((values, indices));
        loops
            .out
            .store(core, block, best.index.corner(block.shape()));
    })
}

/// The largest value so far in each line of a block, and its index.
struct RunningArgmax<B: Backend> {
    value: Scratch<B, f32>,
    index: Scratch<B, i32>,
}

impl<B: Backend> RunningArgmax<B> {
    fn reset(&self, core: Core<'_, B, Vector>, block: Block<B>) {
        core.set(self.value.corner(block.shape()), f32::NEG_INFINITY);
        core.set(self.index.corner(block.shape()), 0);
    }

    /// Takes a later element of each line if it is larger, or the first NaN.
    fn update<P: InUb>(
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
