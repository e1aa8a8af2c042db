//! What the steps of a kernel must agree on while they are chosen.

use fastrand::Rng;
use tilepipe_tile::expr::Axis;
use tilepipe_tile::prelude::*;

use super::Layout;
use super::steps::Placed;
use super::task::Count;
use crate::script::{Flaw, pick};

/// The bytes of UB that steps leave for temporaries.
const FOR_TEMPORARIES: usize = 8 << 10;

pub struct Author {
    pub random: Rng,
    pub layout: Layout,
    /// Whether steps work on parts of the block too.
    pub has_windows: bool,
    /// Whether the input queue has no tile in flight here.
    pub is_queue_idle: bool,
    pub flaw: Flaw,
    may_be_wrong: bool,
    /// The loops and branches around the next step.
    depth: usize,
    taken_bytes: usize,
}

impl Author {
    pub fn new(mut random: Rng, layout: Layout) -> Self {
        let (block @ [rows, cols], float) = (layout.block, size_of::<f32>());
        let tiles = layout
            .margins
            .map(|margin| bytes([rows, cols + margin], float));
        let lines = block.map(|length| bytes([1, length], float));
        let queues = (layout.buffers + 1) * bytes(block, float);
        let others = [
            queues,
            2 * bytes(block, layout.dtype.size()),
            bytes([1, 1], float),
        ];
        Self {
            layout,
            has_windows: random.u8(..4) > 0,
            is_queue_idle: true,
            flaw: Flaw::None,
            may_be_wrong: random.u8(..3) == 0,
            depth: 0,
            taken_bytes: tiles.iter().chain(&lines).chain(&others).sum(),
            random,
        }
    }

    pub fn steps(&mut self) -> Vec<Placed> {
        let count = self.random.usize(if self.depth == 0 { 2..8 } else { 1..3 });
        (0..count).map(|_| Placed::random(self)).collect()
    }

    /// The body of a loop or a branch, unless they are nested deeply enough.
    pub fn nested_steps(&mut self) -> Option<Vec<Placed>> {
        self.depth += 1;
        let steps = (self.depth <= 2).then(|| self.steps());
        self.depth -= 1;
        steps
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.random, choices)
    }

    pub fn axis(&mut self) -> Axis {
        self.pick(&[Axis::Row, Axis::Col])
    }

    pub fn count(&mut self) -> Count {
        use Count::{Constant, FromInput, FromWorkspace, OfShape, OfTask};
        let constant = Constant(self.random.usize(..3));
        self.pick(&[constant, OfTask, OfShape, FromInput, FromWorkspace])
    }

    /// Takes the room for a scratch tile of a step's own, if there is any.
    pub fn reserve<T: Element>(&mut self, shape: [usize; 2]) -> Option<()> {
        let bytes = bytes(shape, size_of::<T>());
        (bytes + FOR_TEMPORARIES <= self.free_bytes()).then(|| self.taken_bytes += bytes)
    }

    pub fn free_bytes(&self) -> usize {
        Chip::atlas_a2().capacity(Memory::Ub) - self.taken_bytes
    }

    /// Whether the kernel may have this flaw. It has at most one, so that none hides another.
    pub fn make_mistake(&mut self, flaw: Flaw) -> bool {
        let is_made = std::mem::take(&mut self.may_be_wrong);
        if is_made {
            self.flaw = flaw;
        }
        is_made
    }
}

fn bytes([rows, cols]: [usize; 2], size: usize) -> usize {
    rows * (cols * size).next_multiple_of(32)
}
