//! Tile sizes for a CPU.

use tilepipe_tile::prelude::*;

use super::MatmulTiling;

/// Columns that fill a CPU's widest register block.
pub const PANEL: usize = 64;
/// Multiply-adds below which another task costs a CPU more than it saves.
const TASK_WORK: usize = 1 << 21;
/// With this many rows or fewer, a product takes as long as reading `b`.
const MEMORY_BOUND_ROWS: usize = 16;
/// The tasks that each core gets even if that makes tiles smaller than its caches.
const TASKS_PER_CORE: usize = 4;

impl MatmulTiling {
    /// Tiles whose sums stay in cache, halved until there are enough of them to share.
    pub(in crate::matmul) fn for_cpu(
        chip: &Chip,
        matrices: usize,
        [rows, inner, cols]: [usize; 3],
        widest: usize,
    ) -> Self {
        let sums = chip.capacity(Memory::L0C) / size_of::<f32>();
        let work = [matrices, inner, cols]
            .into_iter()
            .fold(rows.max(MEMORY_BOUND_ROWS), usize::saturating_mul);
        let wanted = (work / TASK_WORK).clamp(1, TASKS_PER_CORE * chip.host_cores());
        let (mut down, mut across) = (1, 1);
        loop {
            let tile_rows = rows.div_ceil(down).max(1);
            let tile_cols = cols
                .div_ceil(across)
                .max(1)
                .next_multiple_of(PANEL)
                .min(widest);
            let tasks = matrices
                .saturating_mul(down)
                .saturating_mul(cols.div_ceil(tile_cols));
            let is_enough = tasks >= wanted && tile_rows.saturating_mul(tile_cols) <= sums;
            // Each band of rows packs `b` again, while a strip of columns only reads `a` again.
            if !is_enough
                && tile_cols > PANEL
                && tile_cols > tile_rows / 2
                && cols.div_ceil(across) <= widest
            {
                across *= 2;
            } else if !is_enough && tile_rows > MEMORY_BOUND_ROWS {
                down *= 2;
            } else {
                return Self::new([tile_rows, inner, tile_cols]);
            }
        }
    }
}
