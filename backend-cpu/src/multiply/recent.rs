//! Blocks of a constant B that stay packed, because the multiplies keep coming back to them.
//!
//! Packing into memory that is never read again is slower than reusing one warm buffer. So a block
//! is only noted at first, and is kept when it returns or when the blocks before it did.

use std::collections::VecDeque;

use super::panels::Panels;
use super::workspace::Buffer;
use crate::matrix::Matrix;

/// The room for packed blocks, in second-level caches: about a core's share of the third level.
const CACHES: usize = 4;
/// The most blocks that are noted, which bounds a search.
const NOTED: usize = 64;

/// The blocks lie one after another in a ring, oldest first, whether they are kept or only noted.
#[derive(Default)]
pub struct Recent {
    ring: Buffer,
    blocks: VecDeque<Noted>,
    /// Where the next block goes, in floats and without wrapping around.
    end: usize,
    /// How many new blocks may be kept on trust. Each reuse earns one.
    credit: usize,
}

struct Noted {
    b: Matrix,
    step: usize,
    start: usize,
    panels: Option<Panels>,
}

impl Noted {
    fn starts_with(&self, b: Matrix) -> bool {
        self.b.pointer == b.pointer
            && b.rows <= self.b.rows
            && b.cols <= self.b.cols
            && self.b.block(0..b.rows, 0..b.cols) == b
    }
}

impl Recent {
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
        (b, step): (Matrix, usize),
        floats: usize,
        pack: impl FnOnce(Matrix, *mut f32) -> Panels,
    ) -> Option<Panels> {
        let capacity = CACHES * super::cache::second_level_bytes() / size_of::<f32>();
        let is_match = |block: &Noted| block.starts_with(b) && block.step == step;
        let index = match self.blocks.iter().rposition(is_match) {
            Some(index) => {
                self.credit = NOTED.min(self.credit + 1);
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
            && (oldest.start + capacity < self.end || self.blocks.len() >= NOTED)
        {
            self.blocks.pop_front();
        }
        let panels = None;
        self.blocks.push_back(Noted {
            b,
            step,
            start,
            panels,
        });
    }
}
