//! Fetching the next tile of an input while this one is computed on.
//!
//! This is the CPU's double buffering. A kernel that makes several passes over a tile would
//! otherwise wait for memory in the first and leave it idle in the rest.

use tilepipe_tile::backend::BufferId;

use crate::matrix::Matrix;
use crate::simd::Simd;

/// Smaller tiles are statistics or weights, and larger ones would not stay in cache.
const TILE_BYTES: std::ops::RangeInclusive<usize> = 2048..=512 << 10;

/// What one statement asks for: a line every so many steps of two registers.
#[derive(Clone, Copy)]
pub struct Prefetch {
    next: *const u8,
    /// Bytes per step.
    pace: usize,
}

impl Prefetch {
    /// An address that is always in cache: asking for an unmapped one costs a page walk each time.
    pub const NONE: Self = Self {
        next: &0_u8,
        pace: 0,
    };

    #[inline(always)]
    pub fn step<S: Simd>(&mut self, simd: S) {
        simd.prefetch_far(self.next);
        self.next = self.next.wrapping_add(self.pace);
    }
}

/// Follows the first queue that is loaded with one run of memory after another.
#[derive(Default)]
pub struct Lookahead {
    /// Whether the launch's tensors fit a cache from which prefetching gains nothing.
    is_idle: bool,
    queue: Option<BufferId>,
    /// Where the tile after the current one starts, and its size.
    expected: (usize, usize),
    /// Bytes of that tile that have been asked for.
    asked: usize,
    /// Steps taken since the current tile was loaded, and for the tile before.
    steps: usize,
    steps_per_tile: usize,
}

impl Lookahead {
    /// For a launch whose tensors have these sizes in bytes.
    pub fn new(tensors: impl Iterator<Item = usize>) -> Self {
        Self {
            is_idle: tensors.fold(0, usize::saturating_add) <= crate::caches::near_bytes(),
            ..Self::default()
        }
    }

    /// Whether the launch's tensors fit a cache that is near the cores.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    /// `queue` now shows `tile` of an input.
    pub fn observe(&mut self, queue: BufferId, tile: Matrix) {
        let (start, bytes) = (
            tile.pointer.addr(),
            (tile.rows * tile.cols).saturating_mul(tile.dtype.size()),
        );
        let is_one_run = tile.rows == 1 || tile.row_stride == tile.cols as isize;
        if self.is_idle || !is_one_run || !TILE_BYTES.contains(&bytes) {
            return;
        }
        // A queue that was loaded once, or with the same weights again, gives way to the next.
        let is_following = self.queue.is_some() && self.steps_per_tile > 0;
        if self.queue != Some(queue)
            && (is_following || self.queue.is_some() && self.steps == 0 && bytes <= self.expected.1)
        {
            return;
        }
        let continues = self.queue == Some(queue) && start == self.expected.0;
        let repeats = self.queue == Some(queue) && start.wrapping_add(bytes) == self.expected.0;
        let steps_per_tile = if continues { self.steps } else { 0 };
        let queue = (!repeats).then_some(queue);
        *self = Self {
            is_idle: false,
            queue,
            expected: (start.wrapping_add(bytes), bytes),
            asked: 0,
            steps: 0,
            steps_per_tile,
        };
    }

    /// The share of the next tile that a statement of `shape` should ask for.
    #[inline]
    pub fn advance(&mut self, [rows, cols]: [usize; 2], lanes: usize) -> Prefetch {
        if self.is_idle {
            return Prefetch::NONE;
        }
        let steps = rows.saturating_mul(cols / (2 * lanes));
        self.steps = self.steps.saturating_add(steps);
        let (start, bytes) = self.expected;
        if self.steps_per_tile == 0 || self.asked >= bytes {
            return Prefetch::NONE;
        }
        let pace = bytes
            .div_ceil(self.steps_per_tile)
            .min(crate::pool::CACHE_LINE);
        let next = std::ptr::without_provenance(start.wrapping_add(self.asked));
        self.asked = self.asked.saturating_add(pace.saturating_mul(steps));
        Prefetch { next, pace }
    }
}
