//! Tile sizes for weights that are stored as codes.

use tilepipe_tile::prelude::*;

use super::MatmulTiling;

impl MatmulTiling {
    /// The `given` tiles, or else the best. A CPU always takes the whole inner length.
    pub(in crate::matmul) fn for_codes(
        given: Option<Self>,
        chip: &Chip,
        dtype: DType,
        matrices: usize,
        [rows, inner, cols]: [usize; 3],
    ) -> Self {
        let [height, step, width] = match given {
            Some(tiling) => tiling.shape(),
            None if chip.is_cpu() => cpu_tile(chip, matrices, [rows, inner, cols]),
            None => chip_tile(chip, dtype, matrices, [rows, cols]),
        };
        Self::new([height, if chip.is_cpu() { inner } else { step }, width])
    }

    /// The part of a tile that the epilogue takes at a time.
    pub(in crate::matmul) fn band_beside_widening(self, chip: &Chip) -> [usize; 2] {
        /// Most of UB goes to widening the weights. The epilogue's few buffers each get one of this
        /// many parts.
        const PARTS: usize = 40;
        let fitting = |ub: usize| ub / PARTS / size_of::<f32>() / self.cols;
        let rows = chip.limit(Memory::Ub).map_or(self.rows, fitting);
        [rows.clamp(1, self.rows), self.cols]
    }
}

/// Wide tiles of few rows, so that each row is rounded by one task and then stays in cache.
fn cpu_tile(chip: &Chip, matrices: usize, [rows, inner, cols]: [usize; 3]) -> [usize; 3] {
    /// Enough arithmetic to hide the time that fetching the weights takes.
    const ROWS: usize = 24;
    /// A multiple of the columns that any instruction set takes at a time.
    const COLS: usize = 64;
    /// Multiply-adds, with at least four rows counted, that are worth a thread.
    const THREAD_WORK: usize = 1 << 19;
    /// Those that are worth a further task on a thread.
    const TASK_WORK: usize = 1 << 23;
    let height = if rows <= 2 * ROWS { rows.max(1) } else { ROWS };
    let work = [inner, cols]
        .into_iter()
        .fold(rows.max(4 * matrices), usize::saturating_mul);
    let cores = chip.host_cores().min(work / THREAD_WORK).max(1);
    let tasks = cores * (work / cores / TASK_WORK).clamp(1, 8);
    let fitting = (chip.core_cache() / 4 / size_of::<f32>() / height).max(COLS);
    let bands = rows.div_ceil(height).max(matrices);
    let across = match bands {
        1 => tasks.max(cols.div_ceil(fitting)).next_multiple_of(cores),
        _ => tasks.div_ceil(bands).max(cols.div_ceil(fitting)),
    };
    [
        height,
        inner,
        cols.div_ceil(across).max(1).next_multiple_of(COLS),
    ]
}

/// The cube's largest tile, but narrower if that gives more cores a share of the widening.
fn chip_tile(chip: &Chip, dtype: DType, matrices: usize, [rows, cols]: [usize; 2]) -> [usize; 3] {
    let [height, step, widest] = MatmulTiling::for_cube(chip, dtype).shape();
    let across = (chip.cube_cores() / rows.div_ceil(height).max(matrices)).max(1);
    let width = cols
        .div_ceil(across)
        .max(1)
        .next_multiple_of(chip.fractal_side());
    [height, step, width.min(widest)]
}
