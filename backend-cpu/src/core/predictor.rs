//! Guessing the next tile of GM that a queue will touch, for the multiplies to prefetch.
//!
//! This is the cube's double buffering on the CPU: a multiply leaves the memory system idle.

use tilepipe_tile::backend::BufferId;

use crate::matrix::Matrix;

/// Smaller tiles are not worth a prefetch, and larger ones would evict the data in use.
const TILE_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=128 << 10;

/// For each queue, its last tile's address and the distance from the one before.
#[derive(Default)]
pub struct StridePredictor(Vec<(usize, usize)>);

impl StridePredictor {
    /// `queue` now shows `tile`. Predicts its next tile if it has moved twice by one distance, or
    /// if this tile directly follows the last.
    pub fn next(&mut self, queue: BufferId, tile: Matrix) -> Option<Matrix> {
        let bytes = (tile.rows.saturating_mul(tile.cols)).saturating_mul(tile.dtype.size());
        if !TILE_BYTES.contains(&bytes) {
            return None;
        }
        if self.0.len() <= queue.index() {
            self.0.resize(queue.index() + 1, (0, 0));
        }
        let (address, last_distance) = self.0[queue.index()];
        let distance = tile.pointer.addr().wrapping_sub(address);
        self.0[queue.index()] = (tile.pointer.addr(), distance);
        let is_steady = distance != 0 && (distance == last_distance || distance == bytes);
        is_steady.then_some(Matrix {
            pointer: tile.pointer.wrapping_add(distance),
            ..tile
        })
    }
}
