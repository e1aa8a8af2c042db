//! How a softmax's lines are cut into tiles, and shared among cores.

use tilepipe_tile::expr::Axis;
use tilepipe_tile::prelude::*;

use super::Softmax;
use crate::reduce::SmallMatrices;

/// A part of fewer elements than this does not repay the second phase.
pub(super) const LEAST_PART: usize = 16 << 10;

/// The plan of [`Softmax`].
#[derive(Clone, Copy, Debug)]
pub struct SoftmaxPlan(pub(super) Tasks);

/// What each task takes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Tasks {
    /// As many lines as this tile has, from end to end.
    Lines([usize; 2]),
    /// One of at most so many parts of those lines, which are too few for the cores.
    Parts([usize; 2], usize),
    /// The columns of several small matrices.
    Matrices(SmallMatrices),
}

impl<T: Float> Softmax<T> {
    pub(super) fn plan_tasks(&self, chip: &Chip, shapes: &Shapes) -> Result<SoftmaxPlan> {
        let x = shapes.get("x")?;
        // A chip makes a pass for each matrix anyway, so there one source serves every length.
        if self.axis == Axis::Col
            && chip.is_cpu()
            && let Some(small) = SmallMatrices::new::<T>(chip, x.shape())
        {
            return Ok(SoftmaxPlan(Tasks::Matrices(small)));
        }
        let fit = Fit::Lines("x", self.axis);
        let plan = fit.plan_with(self, chip, shapes, |tile| SoftmaxPlan(Tasks::Lines(tile)))?;
        let Tasks::Lines(tile) = plan.0 else {
            unreachable!("the plan was made of a tile")
        };
        let (across, along) = (self.axis as usize, 1 - self.axis as usize);
        let (lines, length) = (x.matrix()[across], x.matrix()[along]);
        let matrices = x.shape().iter().rev().skip(2);
        let bands = matrices.fold(lines.div_ceil(tile[across]), |all, &len| {
            all.saturating_mul(len)
        });
        let worthwhile = length.saturating_mul(lines.min(tile[across])) / LEAST_PART;
        // Every part reads the results of all the others, which must stay a small share of its work.
        let parts = (chip.vector_cores() / bands.max(1)).min(worthwhile.min(length.isqrt() / 2));
        // Parts take two `exp`s for each element, as pieces do, and whole lines only one.
        let is_alone = chip.is_cpu() && bands == 1 && length >= 4 * LEAST_PART;
        if length <= tile[along] && !is_alone || parts < 2 {
            return Ok(plan);
        }
        fit.plan_with(self, chip, shapes, |tile| {
            SoftmaxPlan(Tasks::Parts(tile, parts))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_long_row_has_a_task_for_each_of_64_cores_and_the_same_on_two() {
        let shape = [1, 1 << 20];
        let shapes = Shapes::new().input("x", DType::F32, &shape);
        let shapes = shapes.output("out", DType::F32, &shape);
        let [many, few] = [64, 2].map(|cores| {
            let chip = Chip::cpu(32 << 10, 1 << 20).with_host_cores(cores);
            match Softmax::<f32>::of_rows().plan(&chip, &shapes).unwrap().0 {
                Tasks::Parts(tile, parts) => (tile, parts),
                other => panic!("the row is not split: {other:?}"),
            }
        });
        assert!(many.1 >= 64, "{many:?}");
        assert_eq!(many, few);
    }
}
