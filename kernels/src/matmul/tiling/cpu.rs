//! Tile sizes for a CPU.

use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;

use super::{MatmulTiling, WeightLayout};

/// A tile of fewer columns reads `a` again too often.
pub const NARROWEST: usize = 64;
/// Multiply-adds below which another task costs a CPU more than it saves.
const TASK_WORK: usize = 1 << 20;
/// With this many rows or fewer, a product takes as long as reading `b`.
const MEMORY_BOUND_ROWS: usize = 16;
/// A CPU may sum a tile of at most these rows or columns as dot products, in another order than
/// other tiles. So no tile is that thin unless the product is, and the cores never change a result.
const THIN: [usize; 2] = [16, 8];
/// With this many rows or fewer, a task waits for a plain `b` unless it reads long runs of it.
const LONG_RUN_ROWS: usize = 32;
/// Fewer rows than this do not repay packing `b`, so only a lack of tasks cuts them further.
const AMPLE_ROWS: usize = 128;
/// The most rows of a group that one task takes.
const GROUP_ROWS: usize = 256;
/// Up to this many rows, a tile may span panels.
pub const SPANNING_ROWS: usize = 18;

impl MatmulTiling {
    /// Tiles of all the rows, by as many panels of `width` as leave each core a few tasks.
    pub(super) fn for_panels(
        chip: &Chip,
        matrices: usize,
        [rows, inner, cols]: [usize; 3],
        width: usize,
    ) -> Self {
        /// More would only push the sums out of the first-level cache.
        const MOST_PANELS: usize = 16;
        let (panels, cores) = (cols.div_ceil(width).max(1), chip.host_cores());
        let rounds = |span: usize| {
            matrices
                .saturating_mul(panels.div_ceil(span))
                .div_ceil(cores)
        };
        // The busiest core's time, in half panels: a task costs about one more. A thread may start
        // late, so a long task also counts for a little more than its share.
        let time = |&span: &usize| {
            rounds(span)
                .saturating_mul(2 * span + 1)
                .saturating_add(span / 2)
        };
        let span = (1..=panels.min(MOST_PANELS)).min_by_key(time).unwrap_or(1);
        let is_tiny =
            panels.saturating_mul(width).saturating_mul(inner) < TASK_WORK / MEMORY_BOUND_ROWS;
        Self::new([rows, inner, if is_tiny { panels } else { span } * width])
    }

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
        let [_, block] = chip.multiply_block();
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
            let (even_rows, even_cols) = (rows.div_ceil(down), cols.div_ceil(across));
            let tile_rows = without_thin_tiles(rows, even_rows.max(1), THIN[0], 1);
            let panels = even_cols.max(1).next_multiple_of(panel);
            let tile_cols = match layout {
                WeightLayout::Transposed => without_thin_tiles(cols, panels, THIN[1], block),
                _ => panels.min(widest),
            };
            let tasks = matrices
                .saturating_mul(rows.div_ceil(tile_rows))
                .saturating_mul(cols.div_ceil(tile_cols));
            // In the last round of tasks, the idle cores should lose under a twentieth of the time.
            let is_even = wanted == 1 || (cores - tasks % cores) % cores * 20 <= tasks;
            let is_enough = tasks >= wanted && tile_rows.saturating_mul(tile_cols) <= sums;
            let fewest_rows = if tasks < wanted.min(cores) {
                MEMORY_BOUND_ROWS
            } else {
                AMPLE_ROWS
            };
            // Each band of rows packs `b` again, while a strip of columns only reads `a` again.
            let can_narrow = even_cols > panel.max(tile_rows / 2) && even_cols <= widest;
            if !is_enough && can_narrow {
                across *= 2;
            } else if !(is_enough && is_even) && even_rows > fewest_rows {
                down *= 2;
            } else {
                return Self::new([tile_rows, inner, tile_cols]);
            }
        }
    }
}

/// `size`, grown by `step` until it cuts `length` into one tile, or into none of at most `thin`.
fn without_thin_tiles(length: usize, mut size: usize, thin: usize, step: usize) -> usize {
    while size < length && (size <= thin || (1..=thin).contains(&(length % size))) {
        size += step;
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks([rows, _, cols]: [usize; 3], tiling: MatmulTiling) -> usize {
        rows.div_ceil(tiling.rows) * cols.div_ceil(tiling.cols)
    }

    #[test]
    fn every_one_of_64_cores_gets_a_task() {
        for block in [[6, 16], [6, 64]] {
            let chip = Chip::cpu(32 << 10, 1 << 20).with_host_cores(64);
            let (chip, shape) = (chip.with_multiply_block(block), [128, 768, 768]);
            for (layout, widest) in [
                (WeightLayout::Plain, usize::MAX),
                (WeightLayout::Transposed, usize::MAX),
                (WeightLayout::Panels, 64),
            ] {
                let tiling = MatmulTiling::for_cpu(&chip, 1, shape, layout, widest);
                assert!(tasks(shape, tiling) >= 64, "{layout:?}: {tiling:?}");
            }
            let row = [1, 4096, 4096];
            assert_eq!(tasks(row, MatmulTiling::for_panels(&chip, 1, row, 64)), 64);
        }
    }
}
