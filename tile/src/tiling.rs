//! Tile sizes that suit a chip, for plans.

use crate::{Chip, Memory};

/// UB that a plan should leave to the temporaries of its expressions.
const TEMPORARIES: usize = 32 * 1024;

/// Elements of light vector work that are worth one more CPU thread.
const CPU_GRAIN: usize = 32 * 1024;

impl Chip {
    /// The bytes of UB that a plan can give to its queues and scratch tiles.
    pub fn vector_budget(&self) -> usize {
        self.limit(Memory::Ub)
            .map_or(self.capacity(Memory::Ub), |bytes| bytes - TEMPORARIES)
    }

    /// A tile for element-wise work on matrices with `cols` columns.
    ///
    /// `bytes` is what one element of the tile takes in all of the kernel's buffers together.
    pub fn elementwise_tile(&self, cols: usize, bytes: usize) -> [usize; 2] {
        if self.is_cpu() {
            // Tiles are views here, so only the cost of each task and the balance matter.
            let cols = cols.clamp(1, CPU_GRAIN);
            return [CPU_GRAIN / cols, cols];
        }
        self.row_tile(cols, bytes)
    }

    /// A tile of as many whole rows of `cols` columns as fit. If not even one does, it is one row
    /// of fewer columns, and the kernel needs a path for long rows.
    ///
    /// `bytes` is what one element of the tile takes in all of the kernel's buffers together.
    pub fn row_tile(&self, cols: usize, bytes: usize) -> [usize; 2] {
        let (cols, bytes) = (cols.max(1), bytes.max(1));
        if self.is_cpu() {
            // Tiles that fit the first-level cache would spend half their time on bookkeeping. Most
            // buffers are views here, so these take about half of the second level, with the next
            // tile on its way in.
            let elements = (self.core_cache() / bytes).max(1);
            let cols = cols.min(elements);
            return [
                ((elements + elements / 2).min(2 * CPU_GRAIN) / cols).max(1),
                cols,
            ];
        }
        // Whole repeats, and few distinct sizes, so that similar shapes share one emitted source.
        const REPEAT: usize = 128;
        let elements = (self.vector_budget() / bytes / REPEAT).max(1) * REPEAT;
        let cols = cols
            .clamp(REPEAT / 2, elements)
            .next_power_of_two()
            .min(elements);
        [elements / cols, cols]
    }

    /// How many elements of light vector work make one more core worth starting.
    pub(crate) fn grain(&self) -> usize {
        if self.is_cpu() { CPU_GRAIN } else { 1 }
    }
}
