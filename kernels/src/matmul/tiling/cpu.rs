//! Tile sizes for a CPU.

use tilepipe_tile::prelude::*;

use super::{MatmulTiling, WeightLayout};

/// Columns that fill a CPU's widest register block.
pub const PANEL: usize = 64;
/// Multiply-adds below which another task costs a CPU more than it saves.
const TASK_WORK: usize = 1 << 21;
/// With this many rows or fewer, a product takes as long as reading `b`.
const MEMORY_BOUND_ROWS: usize = 16;
/// The tasks that each core gets even if that makes tiles smaller than its caches.
const TASKS_PER_CORE: usize = 4;
/// With this many rows or fewer, a task waits for a plain `b` unless it reads long runs of it.
const LONG_RUN_ROWS: usize = 32;
/// Fewer rows than this do not repay packing `b`, so only a lack of tasks cuts them further.
const AMPLE_ROWS: usize = 128;

impl MatmulTiling {
    /// Tiles whose sums stay in cache, halved until the cores can share them evenly. They are at
    /// most `widest`, the width of a panel.
    pub(in crate::matmul) fn for_cpu(
        chip: &Chip,
        matrices: usize,
        [rows, inner, cols]: [usize; 3],
        (layout, widest): (WeightLayout, usize),
    ) -> Self {
        let (sums, cores) = (
            chip.capacity(Memory::L0C) / size_of::<f32>(),
            chip.host_cores(),
        );
        let work = [matrices, inner, cols]
            .into_iter()
            .fold(rows.max(MEMORY_BOUND_ROWS), usize::saturating_mul);
        let needs_long_runs = layout == WeightLayout::Plain && rows <= LONG_RUN_ROWS;
        let wanted = (work / TASK_WORK).clamp(
            1,
            if needs_long_runs {
                cores
            } else {
                TASKS_PER_CORE * cores
            },
        );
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
            // In the last round of tasks, the idle cores should lose under a twentieth of the time.
            let is_even = wanted == 1 || (cores - tasks % cores) % cores * 20 <= tasks;
            let is_enough = tasks >= wanted && tile_rows.saturating_mul(tile_cols) <= sums;
            let fewest_rows = if tasks < wanted.min(TASKS_PER_CORE) {
                MEMORY_BOUND_ROWS
            } else {
                AMPLE_ROWS
            };
            // Each band of rows packs `b` again, while a strip of columns only reads `a` again.
            let can_narrow =
                tile_cols > PANEL && tile_cols > tile_rows / 2 && cols.div_ceil(across) <= widest;
            if !is_enough && can_narrow {
                across *= 2;
            } else if !(is_enough && is_even) && tile_rows > fewest_rows {
                down *= 2;
            } else {
                return Self::new([tile_rows, inner, tile_cols]);
            }
        }
    }
}
