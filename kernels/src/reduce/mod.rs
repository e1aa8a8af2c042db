//! Kernels that turn each row or column into one value.

mod argmax;
mod loops;
mod parts;
mod plan;
mod small;

use std::marker::PhantomData;

pub use argmax::Argmax;
use loops::ReduceLoops;
use parts::PartialResults;
use plan::ReducePlan;
use small::SmallMatrices;
use tilepipe_tile::expr::{Along, Axis, Max, PerCol, PerRow, Reduction, Sum};
use tilepipe_tile::prelude::*;

/// The sum, maximum, minimum or mean of each row or each column of `x` `[.., R, C]`.
///
/// `out` is `[.., 1, R]` for [`Axis::Row`] and `[.., 1, C]` for [`Axis::Col`].
#[derive(Clone, Copy, Debug)]
pub struct Reduce<T> {
    reduction: Reduction,
    is_mean: bool,
    axis: Axis,
    element: PhantomData<T>,
}

impl<T: Float> Reduce<T> {
    /// Reducing nothing gives [`Reduction::identity`].
    pub fn new(reduction: Reduction, axis: Axis) -> Self {
        Self {
            reduction,
            is_mean: false,
            axis,
            element: PhantomData,
        }
    }

    /// The mean of nothing is NaN.
    pub fn mean(axis: Axis) -> Self {
        Self {
            is_mean: true,
            ..Self::new(Reduction::Sum, axis)
        }
    }

    /// A minimum is the maximum of the negated values, which spares a loop for each type.
    fn sign(&self) -> Option<f32> {
        (self.reduction == Reduction::Min).then_some(-1.0)
    }

    fn reduce<B: Backend, A: Along>(
        &self,
        pipe: &Pipe<'_, B>,
        loops: ReduceLoops<B, T, T, A>,
    ) -> Result<()> {
        let total = loops.scratch(pipe, "total");
        let length = self.is_mean.then(|| loops.length_as_i32(pipe));
        let divisor = length.transpose()?.unwrap_or(1.into());
        let (sign, is_sum) = (self.sign(), self.reduction == Reduction::Sum);

        let accumulate = |core: Core<'_, B, Vector>, block: Block<B>, span| {
            let band = loops.band(block, span);
            match is_sum {
                true => band.reduce(core, Sum, &total, |x, sum| sum.include(x)),
                false => band.reduce(core, Max, &total, |x, max| max.include(x.times_some(sign))),
            };
        };
        let finish = |core: Core<'_, B, Vector>, block: Block<B>| {
            let total = total.corner(block.shape());
            loops
                .out
                .store(core, block, total.times_some(sign) / divisor.to_float());
        };

        let Some(parts) = &loops.parts else {
            return loops.for_blocks(pipe, |core, block| {
                accumulate(core, block, loops.whole());
                finish(core, block);
            });
        };
        let totals = PartialResults::declare(pipe, parts, ["totals", "totals_out", "totals_in"])?;
        loops.for_parts(pipe, parts, |core, block, part, span| {
            accumulate(core, block, span);
            totals.save(core, block, part, &total);
        })?;
        loops.for_blocks(pipe, |core, block| {
            let totals = totals.fetch(core, block);
            match is_sum {
                true => core.col_sum(&total, &totals),
                false => core.col_max(&total, &totals),
            };
            core.free(totals);
            finish(core, block);
        })
    }
}

impl<T: Float> Kernel for Reduce<T> {
    type Plan = ReducePlan;

    fn name(&self) -> &str {
        match (self.is_mean, self.axis) {
            (false, Axis::Row) => "reduce",
            (false, Axis::Col) => "reduce_columns",
            (true, Axis::Row) => "mean",
            (true, Axis::Col) => "mean_columns",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<ReducePlan> {
        let mut plan = ReducePlan::new::<T>(self.axis, chip, shapes)?;
        if self.axis == Axis::Col {
            plan.small = SmallMatrices::new::<T>(chip, shapes.get("x")?.shape());
        }
        Ok(plan)
    }

    fn run<B: Backend>(&self, plan: &ReducePlan, pipe: &Pipe<'_, B>) -> Result<()> {
        if let Some(small) = plan.small {
            return self.reduce_small(small, pipe);
        }
        match self.axis {
            Axis::Row => self.reduce(pipe, ReduceLoops::declare(pipe, PerRow, plan)?),
            Axis::Col => self.reduce(pipe, ReduceLoops::declare(pipe, PerCol, plan)?),
        }
    }
}
