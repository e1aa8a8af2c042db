//! The cube's part: a tile in L1 times a block of K or V, which it loads a piece at a time.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;

use super::tiling::AttentionPlan;

/// The right factor of a product.
pub(super) struct Factor<'a, B: Backend, C> {
    pub(super) stored: View<'a, B, C, Gm, Read>,
    pub(super) is_transposed: bool,
    pub(super) queue: &'a Queue<B, C, B1>,
}

pub(super) struct Products<B: Backend, L, C> {
    matmul: MatmulStage<B, L, C>,
    piece: usize,
}

impl<B: Backend, L: Float, C: Float> Products<B, L, C> {
    pub(super) fn declare(plan: &AttentionPlan, pipe: &Pipe<'_, B>) -> Self {
        let piece = plan.piece;
        let matmul = MatmulStage::new(pipe, [plan.tiling.queries, piece, piece]);
        Self { matmul, piece }
    }

    /// `product = left · right`. Sums stay in the cube until they are complete.
    pub(super) fn multiply(
        &self,
        cube: Core<'_, B, Cube>,
        product: View<'_, B, f32, CubeToVector>,
        left: View<'_, B, L, A1>,
        right: &Factor<'_, B, C>,
    ) {
        let [rows, inner] = left.shape();
        cube.for_each(product.shape()[1].tiles(self.piece), |cube, cols| {
            let sums = self.matmul.accumulator(cube, [rows, cols.len()]);
            cube.for_each(inner.tiles(self.piece), |cube, inner| {
                let stored = match right.is_transposed {
                    true => right.stored.rows(cols).cols(inner),
                    false => right.stored.rows(inner).cols(cols),
                };
                let piece = cube.fetch(right.queue, stored);
                let (left, right) = (left.cols(inner), piece.t_if(right.is_transposed));
                let start = Start::zero().when(inner.start().equals(0));
                self.matmul
                    .accumulate(cube, sums.view(), left, right, start);
                cube.free(piece)
            });
            let sums = cube.deque(cube.enque(sums));
            cube.copy(product.cols(cols), &sums);
            cube.free(sums)
        });
    }
}
