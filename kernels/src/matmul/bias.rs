//! The cube's side of a product: from GM, through L1 and L0, to an accumulator.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;
use tilepipe_tile::{Dequeued, QueueTile, Readable};

use super::MatmulTiling;
use super::factors::{Factors, swapped_if};

pub(super) struct KLoop<B: Backend, L, R, A> {
    factors: Factors<B, L, R, A>,
    step: usize,
    lead: usize,
    left: Queue<B, L, A1>,
    right: Queue<B, R, B1>,
    stage: MatmulStage<B, L, R>,
}

impl<B: Backend, L: Float, R: Float, A: Readable> KLoop<B, L, R, A> {
    pub fn new(pipe: &Pipe<B>, factors: Factors<B, L, R, A>, tiling: MatmulTiling) -> Self {
        let [rows, step, cols] = tiling.shape();
        // A second buffer is not enough on a chip: one step's instructions fill MTE1's queue, so
        // the next loads would be issued only when that step is nearly done.
        let lead = usize::from(pipe.chip().overlaps_copies());
        let buffers =
            |is_transposed, shape| Buffers::leading_by(lead, swapped_if(is_transposed, shape));
        Self {
            factors,
            step,
            lead,
            left: pipe.queue("a_l1", buffers(factors.transpose_a, [rows, step])),
            right: pipe.queue("b_l1", buffers(factors.transposes_b(), [step, cols])),
            stage: MatmulStage::new(pipe, tiling.shape()),
        }
    }

    /// `start` plus what `inner`, which is not empty, contributes to `block`. The caller frees it.
    pub fn of(
        &self,
        cube: Core<B, Cube>,
        block: Block<B>,
        inner: Span<B>,
        start: Start<B>,
    ) -> QueueTile<B, f32, Co1, Dequeued> {
        let sums = self.stage.accumulator(cube, block.shape());
        let operands = |step| {
            (
                self.factors.left(block, step),
                self.factors.right(block, step),
            )
        };
        let load = |cube: Core<B, Cube>, step| {
            let (a, b) = operands(step);
            cube.prefetch(&self.left, a);
            cube.prefetch(&self.right, b);
        };
        let multiply = |cube: Core<B, Cube>, step: Span<B>| {
            let (a, b) = operands(step);
            let a = cube.deque_next(&self.left, a.shape());
            let b = cube.deque_next(&self.right, b.shape());
            let (left, right) = (
                a.t_if(self.factors.transpose_a),
                b.t_if(self.factors.transposes_b()),
            );
            let start = start.when(step.start().equals(inner.start()));
            self.stage.accumulate(cube, sums.view(), left, right, start);
            cube.free(a);
            cube.free(b)
        };
        cube.pipeline(inner.tiles(self.step), self.lead, load, multiply);
        cube.deque(cube.enque(sums))
    }
}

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

    /// The caller frees the tile.
    pub fn fetch(&self, cube: Core<B, Cube>, cols: Span<B>) -> QueueTile<B, f32, C2, Dequeued> {
        let staged = cube.fetch(&self.staged, self.bias.matrix(0).cols(cols));
        let loaded = cube.fetch(&self.table, &staged);
        cube.free(staged);
        loaded
    }
}
