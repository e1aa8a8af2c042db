//! Tile sizes that suit a chip, for plans.

use crate::{Chip, Memory};

/// UB that a plan should leave to the temporaries of its expressions.
const TEMPORARIES: usize = 32 * 1024;

/// Elements of light vector work that are worth one more CPU thread.
const CPU_GRAIN: usize = 32 * 1024;

/// Pieces of a CPU's row are multiples of this: whole cache lines, and whole steps of any loop.
const UNIT: usize = 32;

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

    /// The elements of a CPU's tile, for one light pass over a tensor that has `elements`.
    ///
    /// Such a pass evicts the code that starts the next tile, which then costs as much as ten
    /// thousand elements do. So tiles grow with the tensor, once there are a few.
    pub fn streaming_elements(&self, elements: usize) -> usize {
        (elements / 4).clamp(CPU_GRAIN, 4 * CPU_GRAIN)
    }

    /// A CPU's tile of at most about `elements`, for work along the rows of matrices of `shape`. It
    /// has whole rows if one fits, and all tiles of a matrix are about equal.
    pub fn even_tile(&self, [rows, cols]: [usize; 2], elements: usize) -> [usize; 2] {
        match cols.max(1) {
            cols if cols <= elements => [even_cut(rows, elements / cols), cols],
            cols => [1, even_cut(cols, elements).next_multiple_of(UNIT)],
        }
    }

    /// A CPU's tile of about `elements`, for work down the columns of matrices of `shape`. It has
    /// whole columns, unless that would leave it fewer than `least_cols` of them.
    pub fn column_tile(&self, shape: [usize; 2], elements: usize, least_cols: usize) -> [usize; 2] {
        /// A tile's column is summed in order, a few rows at a time, so a taller one would lose
        /// accuracy.
        const MOST_ROWS: usize = 4096;
        let [rows, cols] = shape.map(|length| length.max(1));
        let width = even_cut(cols, (elements / rows).max(least_cols));
        let width = width.next_multiple_of(UNIT).min(cols);
        let tallest = (elements / width).max(1);
        match rows <= MOST_ROWS.min(2 * tallest) {
            true => [rows, width],
            false => [even_cut(rows, tallest.min(MOST_ROWS)), width],
        }
    }

    /// How many elements of light vector work make one more core worth starting.
    pub(crate) fn grain(&self) -> usize {
        if self.is_cpu() { CPU_GRAIN } else { 1 }
    }
}

/// The length of equal pieces of `length` that have at most `most`. Their number is a power of two
/// or a multiple of 8, so that no core of a CPU is left waiting for one piece more.
pub(crate) fn even_cut(length: usize, most: usize) -> usize {
    let count = match length.div_ceil(most.max(1)) {
        few @ 0..8 => few.next_power_of_two(),
        many => many.saturating_add(7) / 8 * 8,
    };
    length.div_ceil(count).max(1)
}
