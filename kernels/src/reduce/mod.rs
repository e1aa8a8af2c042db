//! Kernels that turn each row or column into one value.

mod argmax;
mod loops;
mod parts;
mod plan;
mod small;

use std::marker::PhantomData;

pub use argmax::Argmax;
use loops::ReduceLoops;
pub(crate) use parts::{PartialResults, Parts, part_of};
use plan::ReducePlan;
pub(crate) use small::SmallMatrices;
use tilepipe_tile::expr::{Along, Axis, Max, PerCol, PerRow, Reduction, Sum};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{CopyOut, Statistic};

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

    /// Stores the results that `totals` stand for. A mean has the `length` of a line.
    fn finish<B: Backend>(
        &self,
        core: Core<'_, B, Vector>,
        (out, block): (CopyOut<B, T>, Block<B>),
        totals: Statistic<'_, B>,
        length: Option<Int<B>>,
    ) {
        match length {
            Some(length) => out.store(core, block, totals / length.to_float()),
            None => out.store(core, block, totals.times_some(self.sign())),
        }
    }

    /// For `f32` lines that fit a tile: the results need no pass of their own to reach the output.
    fn reduce_whole<B: Backend, A: Along>(
        &self,
        pipe: &Pipe<'_, B>,
        loops: ReduceLoops<B, f32, f32, A>,
    ) -> Result<()> {
        let length = self
            .is_mean
            .then(|| loops.length_as_i32(pipe))
            .transpose()?;
        let (out, along, sign) = (loops.out, loops.along, self.sign());
        loops.for_blocks(pipe, |core, block| {
            let x = loops.x.fetch(core, part_of::<B, A>(block, loops.whole()));
            core.store_with(&out.queue, out.tile(block), |out| {
                let totals = match self.reduction {
                    Reduction::Sum => core.reduce(Sum, along, out, &x),
                    _ => core.reduce(Max, along, out, (&x).times_some(sign)),
                };
                match length {
                    Some(length) => _ = core.set(totals, totals / length.to_float()),
                    None if sign.is_some() => _ = core.set(totals, totals.times_some(sign)),
                    None => {}
                }
            });
            core.free(x);
        })
    }

    fn reduce<B: Backend, A: Along>(
        &self,
        pipe: &Pipe<'_, B>,
        loops: ReduceLoops<B, T, T, A>,
    ) -> Result<()> {
        let total = loops.scratch(pipe, "total");
        let length = self.is_mean.then(|| loops.length_as_i32(pipe));
        let length = length.transpose()?;
        let (sign, is_sum) = (self.sign(), self.reduction == Reduction::Sum);

        let accumulate = |core: Core<'_, B, Vector>, block: Block<B>, span| {
            let band = loops.band(block, span);
            match is_sum {
                true => band.reduce(core, Sum, &total, |x, sum| sum.include(x)),
                false => band.reduce(core, Max, &total, |x, max| max.include(x.times_some(sign))),
            };
        };
        let finish = |core: Core<'_, B, Vector>, block: Block<B>| {
            self.finish(
                core,
                (loops.out, block),
                total.corner(block.shape()),
                length,
            );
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
        if const { size_of::<T>() == size_of::<f32>() } && plan.are_whole {
            return match self.axis {
                Axis::Row => self.reduce_whole(pipe, ReduceLoops::declare(pipe, PerRow, plan)?),
                Axis::Col => self.reduce_whole(pipe, ReduceLoops::declare(pipe, PerCol, plan)?),
            };
        }
        match self.axis {
            Axis::Row => self.reduce(pipe, ReduceLoops::declare(pipe, PerRow, plan)?),
            Axis::Col => self.reduce(pipe, ReduceLoops::declare(pipe, PerCol, plan)?),
        }
    }
}
