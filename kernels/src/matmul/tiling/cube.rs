//! Tile sizes for an Ascend cube, and the order of the blocks.

use tilepipe_tile::Blocks;
use tilepipe_tile::prelude::*;

use super::{MatmulPlan, MatmulTiling};

impl MatmulTiling {
    /// The largest tiles for operands of `dtype`: they fill L0C, and L1 twice over.
    pub(crate) fn for_cube(chip: &Chip, dtype: DType) -> Self {
        let sums = chip.capacity(Memory::L0C) / size_of::<f32>();
        let rows = floor_power_of_two(sums.isqrt());
        let cols = sums / rows;
        let inner =
            floor_power_of_two(chip.capacity(Memory::L1) / 2 / (rows + cols) / dtype.size());
        Self::new([rows, inner, cols])
    }
}

fn floor_power_of_two(value: usize) -> usize {
    1 << value.max(1).ilog2()
}

impl MatmulPlan {
    /// The schedule: the blocks of `out`.
    pub(in crate::matmul) fn blocks<B: Backend, T: Float, A>(
        &self,
        pipe: &Pipe<B>,
        out: &Global<B, T, A>,
        inner: Int<B>,
    ) -> Strips<B> {
        let MatmulTiling { rows, cols, .. } = self.tiling;
        let (matrices, shape) = (out.matrix_count(), out.matrix_shape());
        let width = self.block_cols(pipe, matrices, shape);
        // The part of `b` that can stay in L2 while `a` and the output pass through.
        let resident = pipe.chip().shared_cache() / 3 * 2;
        let strip = || {
            let fitting = Int::from(resident / self.dtype.size() / cols) / inner.max(1);
            let [down, across] = [shape[0].div_ceil(rows), shape[1].div_ceil(width)];
            [
                down,
                across,
                pipe.named("strip_blocks", fitting.max(4).min(across)),
            ]
        };
        Strips {
            blocks: Blocks::new(matrices, shape, (rows, width)),
            counts: (resident > 0).then(strip),
        }
    }

    /// The width of the blocks of `matrices` results of `shape`.
    pub(in crate::matmul) fn block_cols<B: Backend>(
        &self,
        pipe: &Pipe<B>,
        matrices: Int<B>,
        shape: [Int<B>; 2],
    ) -> Int<B> {
        match self.narrowing {
            Narrowing::Never => self.tiling.cols.into(),
            _ => pipe.named("block_cols", self.width(pipe.chip(), matrices, shape)),
        }
    }

    /// The width at which the busiest core loads least. Few blocks, as of one row, thus get
    /// narrower until all cores have one, and a last round that few take part in is avoided.
    fn width<B: Backend>(&self, chip: &Chip, matrices: Int<B>, shape: [Int<B>; 2]) -> Int<B> {
        let MatmulTiling { rows, cols, .. } = self.tiling;
        let halves = std::iter::successors(Some(cols), |&cols| {
            cols.is_multiple_of(4 * chip.fractal_side())
                .then_some(cols / 2)
        });
        let between = (self.narrowing == Narrowing::Freely).then_some(cols / 4 * 3);
        let (bands, height) = (matrices * shape[0].div_ceil(rows), shape[0].min(rows));
        let with_cost = |width: usize| {
            let rounds = (bands * shape[1].div_ceil(width)).div_ceil(chip.cube_cores());
            // Each block also has costs of its own, about those of one more fractal.
            (
                Int::from(width),
                rounds * (height + width + chip.fractal_side()),
            )
        };
        let narrower = between.into_iter().chain(halves.skip(1)).map(with_cost);
        let cheapest = narrower.fold(with_cost(cols), |(width, least), (other, cost)| {
            (cost.lt(least).select(other, width), cost.min(least))
        });
        cheapest.0
    }
}

/// How the schedule may make tiles narrower than the plan's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Narrowing {
    Never,
    /// A block must lie within one panel.
    ByHalves,
    Freely,
}

/// Blocks in the order of strips of columns, and within a strip by rows. Every row of blocks reads
/// the strip's part of `b` again, and then finds it in L2.
pub(in crate::matmul) struct Strips<B: Backend> {
    blocks: Blocks<B>,
    /// The blocks down and across a matrix, and across a strip. Strips need a shared cache.
    counts: Option<[Int<B>; 3]>,
}

impl<B: Backend> Clone for Strips<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend> Copy for Strips<B> {}

impl<B: Backend> Sequence<B> for Strips<B> {
    type Item = Block<B>;

    fn count(self) -> Int<B> {
        self.blocks.count()
    }

    fn get(self, index: Int<B>) -> Block<B> {
        let Some([down, across, widest]) = self.counts else {
            return self.blocks.get(index);
        };
        let [per_matrix, per_strip] = [down * across, down * widest];
        let (matrix, place) = (index / per_matrix, index % per_matrix);
        let (first, place) = (place / per_strip * widest, place % per_strip);
        let width = widest.min(across - first);
        let (row, col) = (place / width, first + place % width);
        self.blocks.get(matrix * per_matrix + row * across + col)
    }
}
