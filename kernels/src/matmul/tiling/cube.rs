//! Tile sizes for an Ascend cube, and the order of the blocks.

use tilepipe_tile::Blocks;
use tilepipe_tile::prelude::*;

use super::{MatmulPlan, MatmulTiling};

/// The side of a fractal, to which a chip's cube pads every length.
const FRACTAL: usize = 16;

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
    /// The schedule: the blocks of `out`. A small output, such as one row, is cut into narrower
    /// blocks until that would leave more of them than cores.
    pub(in crate::matmul) fn blocks<B: Backend, T: Float, A>(
        &self,
        pipe: &Pipe<B>,
        out: &Global<B, T, A>,
    ) -> Blocks<B> {
        let MatmulTiling { rows, cols, .. } = self.tiling;
        let (matrices, shape) = (out.matrix_count(), out.matrix_shape());
        let mut width = Int::from(cols);
        if self.is_elastic {
            let bands = matrices * shape[0].div_ceil(rows);
            let halves = std::iter::successors(Some(cols), |&cols| {
                cols.is_multiple_of(4 * FRACTAL).then_some(cols / 2)
            });
            for narrower in halves.skip(1) {
                let tasks = bands * shape[1].div_ceil(narrower);
                width = tasks.le(pipe.chip().cube_cores()).select(narrower, width);
            }
            width = pipe.named("block_cols", width);
        }
        Blocks::new(matrices, shape, (rows, width))
    }
}
