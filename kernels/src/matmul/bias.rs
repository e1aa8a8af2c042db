//! A bias that the cube starts its sums from.

use tilepipe_tile::prelude::*;
use tilepipe_tile::{Dequeued, QueueTile};

/// The queues that bring a bias into the cube's bias table.
pub(super) struct CubeBias<B: Backend, T> {
    bias: Global<B, T>,
    staged: Queue<B, T, C1>,
    table: Queue<B, f32, C2>,
}

impl<B: Backend, T: Float> CubeBias<B, T> {
    pub fn new(pipe: &Pipe<B>, bias: Global<B, T>, cols: usize) -> Self {
        Self {
            bias,
            staged: pipe.queue("bias_l1", Buffers::single([1, cols])),
            table: pipe.queue("bias_table", Buffers::single([1, cols])),
        }
    }

    /// The bias of `block`. The caller frees the tile.
    pub fn fetch(&self, cube: Core<B, Cube>, block: Block<B>) -> QueueTile<B, f32, C2, Dequeued> {
        let staged = cube.fetch(
            &self.staged,
            self.bias.matrix(block.matrix()).cols(block.cols()),
        );
        let loaded = cube.fetch(&self.table, &staged);
        cube.free(staged);
        loaded
    }
}
