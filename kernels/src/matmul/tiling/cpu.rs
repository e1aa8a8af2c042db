//! Tile sizes for a CPU.

use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;

use super::{MatmulTiling, WeightLayout};

/// A tile of fewer columns reads `a` again too often.
pub const NARROWEST: usize = 64;
/// Multiply-adds below which another task costs a CPU more than it saves.
const TASK_WORK: usize = 1 << 21;
/// With this many rows or fewer, a product takes as long as reading `b`.
const MEMORY_BOUND_ROWS: usize = 16;
/// Rows are cut down to [`MEMORY_BOUND_ROWS`] only until there are this many tasks.
const FEWEST_TASKS: usize = 4;
/// With this many rows or fewer, a task waits for a plain `b` unless it reads long runs of it.
const LONG_RUN_ROWS: usize = 32;
/// Fewer rows than this do not repay packing `b`, so only a lack of tasks cuts them further.
const AMPLE_ROWS: usize = 128;
/// The most rows of a group that one task takes.
const GROUP_ROWS: usize = 256;

impl MatmulTiling {
    /// These tiles, which suit groups of one size, for any grouping of `rows` rows.
    pub(super) fn for_groups(self, chip: &Chip, rows: usize) -> Self {
        match chip.is_cpu() {
            true => Self::new([rows.min(GROUP_ROWS), self.inner, self.cols]),
            false => self,
        }
    }

    /// Tiles whose sums stay in cache, halved until the cores can share them evenly. They are at
    /// most `widest`, the width of a panel.
    pub(super) fn for_cpu(
        chip: &Chip,
        matrices: usize,
        [rows, inner, cols]: [usize; 3],
        layout: WeightLayout,
        widest: usize,
    ) -> Self {
        let sums = chip.capacity(Memory::L0C) / size_of::<f32>();
        let (cores, panel) = (chip.host_cores(), Self::panel_width(chip));
        let work = [matrices, inner, cols]
            .into_iter()
            .fold(rows.max(MEMORY_BOUND_ROWS), usize::saturating_mul);
        let needs_long_runs = layout == WeightLayout::Plain && rows <= LONG_RUN_ROWS;
        let most = if needs_long_runs {
            cores
        } else {
            chip.busy_tasks(SideKind::Cube)
        };
        let wanted = (work / TASK_WORK).clamp(1, most);
        let (mut down, mut across) = (1, 1);
        loop {
            let tile_rows = rows.div_ceil(down).max(1);
            let tile_cols = cols
                .div_ceil(across)
                .max(1)
                .next_multiple_of(panel)
                .min(widest);
            let tasks = matrices
                .saturating_mul(down)
                .saturating_mul(cols.div_ceil(tile_cols));
            // In the last round of tasks, the idle cores should lose under a twentieth of the time.
            let is_even = wanted == 1 || (cores - tasks % cores) % cores * 20 <= tasks;
            let is_enough = tasks >= wanted && tile_rows.saturating_mul(tile_cols) <= sums;
            let fewest_rows = if tasks < wanted.min(FEWEST_TASKS) {
                MEMORY_BOUND_ROWS
            } else {
                AMPLE_ROWS
            };
            // Each band of rows packs `b` again, while a strip of columns only reads `a` again.
            let can_narrow =
                tile_cols > panel && tile_cols > tile_rows / 2 && cols.div_ceil(across) <= widest;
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
