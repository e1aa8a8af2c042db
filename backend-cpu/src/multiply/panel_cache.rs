//! A cache of packed blocks of a constant B.
//!
//! Packing into memory that is never read again is slower than reusing one warm buffer. So a new
//! block only gets an entry. It is packed into the cache when it is used again, or at once if
//! earlier blocks were.

use std::collections::VecDeque;

use super::panels::Panels;
use super::workspace::Buffer;
use crate::matrix::Matrix;

/// The room for packed blocks, in second-level caches: about a core's share of the third level.
const CACHES: usize = 4;
/// This bounds a search.
const MOST_ENTRIES: usize = 64;

/// The blocks lie one after another in a ring, oldest first, whether they are packed yet or not.
#[derive(Default)]
pub struct PanelCache {
    ring: Buffer,
    blocks: VecDeque<Entry>,
    /// Where the next block goes, in floats and without wrapping around.
    end: usize,
    /// How many new blocks may be packed at their first use. Each hit adds one.
    credit: usize,
}

struct Entry {
    b: Matrix,
    step: usize,
    start: usize,
    panels: Option<Panels>,
}

impl Entry {
    fn starts_with(&self, b: Matrix) -> bool {
        self.b.pointer == b.pointer
            && b.rows <= self.b.rows
            && b.cols <= self.b.cols
            && self.b.block(0..b.rows, 0..b.cols) == b
    }
}

impl PanelCache {
    pub fn forget(&mut self) {
        self.blocks.clear();
        (self.end, self.credit) = (0, 0);
    }

    /// Whether a kept block starts where `matrix` does.
    pub fn keeps(&self, matrix: Matrix) -> bool {
        let mut kept = self.blocks.iter().filter(|block| block.panels.is_some());
        kept.any(|block| block.b.pointer == matrix.pointer)
    }

    /// The panels of `b`, `step` rows to a word, if they are worth keeping. They are valid until
    /// the next call. `pack` lays out a block that starts with `b`, in the `floats` it asks for.
    pub fn panels(
        &mut self,
        b: Matrix,
        step: usize,
        floats: usize,
        pack: impl FnOnce(Matrix, *mut f32) -> Panels,
    ) -> Option<Panels> {
        let capacity = CACHES * crate::caches::second_level_bytes() / size_of::<f32>();
        let is_match = |block: &Entry| block.starts_with(b) && block.step == step;
        let index = match self.blocks.iter().rposition(is_match) {
            Some(index) => {
                self.credit = MOST_ENTRIES.min(self.credit + 1);
                index
            }
            None if floats > capacity => return None,
            None => {
                self.note(b, step, floats, capacity);
                self.credit = self.credit.checked_sub(1)?;
                self.blocks.len() - 1
            }
        };
        // The ring always has this size, so it never moves under a kept block.
        let ring = self.ring.reserve(capacity);
        let block = &mut self.blocks[index];
        let room = ring.wrapping_add(block.start % capacity);
        let panels = block.panels.get_or_insert_with(|| pack(block.b, room));
        Some(panels.corner(b.rows / step, b.cols))
    }

    fn note(&mut self, b: Matrix, step: usize, floats: usize, capacity: usize) {
        let wraps = self.end % capacity + floats > capacity;
        let start = self.end.next_multiple_of(if wraps { capacity } else { 1 });
        self.end = (start + floats).next_multiple_of(16);
        while let Some(oldest) = self.blocks.front()
            && (oldest.start + capacity < self.end || self.blocks.len() >= MOST_ENTRIES)
        {
            self.blocks.pop_front();
        }
        let panels = None;
        self.blocks.push_back(Entry {
            b,
            step,
            start,
            panels,
        });
    }
}

#[cfg(test)]
mod tests {
    use tilepipe_tile::DType;

    use super::super::{Product, Start, Workspace, multiply};
    use super::*;
    use crate::Isa;
    use crate::matrix::testing::{FLOATS, Layout, Owned, Random};

    /// Too many for B to be streamed unpacked.
    const ROWS: usize = 19;

    fn product(isa: Isa, workspace: &mut Workspace, a: Matrix, b: Matrix) -> Vec<f32> {
        let mut sums = vec![0.0; ROWS * b.cols];
        let c = Product {
            pointer: sums.as_mut_ptr(),
            pitch: b.cols,
        };
        let a = a.block(0..ROWS, 0..b.rows);
        // SAFETY: separate allocations of matching shapes.
        unsafe { multiply(isa, workspace, c, a, b, Start::Zero) };
        sums
    }

    #[test]
    fn kept_panels_and_their_corners_give_the_same_bits() {
        let mut random = Random::new(5);
        let layouts = [Layout::Rows, Layout::Columns];
        for (dtype, layout) in FLOATS.into_iter().flat_map(|it| layouts.map(|l| (it, l))) {
            let a = Owned::random(&mut random, dtype, ROWS, 40, Layout::Rows);
            let b = Owned::random(&mut random, dtype, 140, 150, layout);
            for isa in Isa::available() {
                let (mut keeping, mut plain) = Default::default();
                // SAFETY: `b` outlives the workspace, and is never written.
                unsafe { Workspace::set_b_constant(&mut keeping, true) };
                for _ in 0..40 {
                    let top = random.pick(&[0, 50, 100]);
                    let rows = random.pick(&[1, 7, 32, 40]);
                    let cols = random.pick(&[5, 64, 70, 128, 131, 150]);
                    let b = b.matrix.block(top..top + rows, 0..cols);
                    let kept = product(isa, &mut keeping, a.matrix, b);
                    assert_eq!(kept, product(isa, &mut plain, a.matrix, b), "{isa} {b:?}");
                }
                assert!(
                    keeping.panel_cache.keeps(b.matrix),
                    "{isa} {dtype} {layout:?}"
                );
            }
        }
    }

    #[test]
    fn noted_blocks_never_overlap_or_leave_the_ring() {
        let (mut random, mut panel_cache, capacity) = (Random::new(6), PanelCache::default(), 4096);
        for _ in 0..1000 {
            let floats = random.pick(&[1, 16, 100, 1000, 2048, 4096]);
            let b = Matrix::row_major(std::ptr::null(), DType::F32, 1, floats, floats);
            panel_cache.note(b, 1, floats, capacity);
            let place = |block: &Entry| (block.start % capacity, block.b.cols);
            let mut places: Vec<_> = panel_cache.blocks.iter().map(place).collect();
            places.push((capacity, 0));
            places.sort_unstable();
            assert!(places.windows(2).all(|two| two[0].0 + two[0].1 <= two[1].0));
        }
    }
}
