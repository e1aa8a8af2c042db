//! Where along the inner axis the blocks of a product begin, on a chip.

use tilepipe_tile::prelude::*;

use super::MatmulPlan;

/// The step of the inner axis at which each block begins. Blocks that run at the same time and share
/// an operand begin far apart, so that only one of them waits for each part of it to come from HBM.
pub(in crate::matmul) struct Stagger<B: Backend> {
    steps: Int<B>,
    tile: [usize; 2],
    /// How many tiles down and across the steps are spread over.
    spread: [Int<B>; 2],
}

impl<B: Backend> Clone for Stagger<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend> Copy for Stagger<B> {}

impl<B: Backend> Stagger<B> {
    pub fn first_step(self, block: Block<B>) -> Int<B> {
        let shift = |axis: usize, span: Span<B>| {
            span.start() / self.tile[axis] % self.spread[axis] * self.steps / self.spread[axis]
        };
        shift(0, block.rows()) + shift(1, block.cols())
    }
}

impl MatmulPlan {
    /// `None` without a shared cache.
    pub(in crate::matmul) fn stagger<B: Backend>(
        &self,
        pipe: &Pipe<B>,
        [rows, inner, cols]: [Int<B>; 3],
        groups: Option<Int<B>>,
    ) -> Option<Stagger<B>> {
        let (chip, tiling) = (pipe.chip(), self.tiling);
        (chip.shared_cache() > 0).then(|| {
            let (cores, steps) = (Int::from(chip.cube_cores()), inner.div_ceil(tiling.inner));
            let [down, across] = [rows.div_ceil(tiling.rows), cols.div_ceil(tiling.cols)];
            let together = match groups {
                // The first step sets the order of a sum. With packed weights, a row's result must
                // not depend on where the row is.
                _ if self.is_packed => 1.into(),
                Some(groups) => down.div_ceil(groups.max(1)),
                None => down.min(cores.div_ceil(across.max(1))),
            };
            let spread =
                |name, blocks: Int<B>| pipe.named(name, blocks.min(cores).min(steps).max(1));
            Stagger {
                steps,
                tile: [tiling.rows, tiling.cols],
                spread: [
                    spread("staggered_rows", together),
                    spread("staggered_cols", across),
                ],
            }
        })
    }
}
