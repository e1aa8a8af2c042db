//! The steps on a cube core.

use tilepipe_tile::prelude::*;

use super::steps::{Dice, Matrix};
use super::{Block, Side, State, Tiles, run_block};

const TILE: [usize; 2] = [16, 16];

struct Operands<B: Backend> {
    left_l1: Scratch<B, f32, A1>,
    right_l1: Scratch<B, f32, B1>,
    left: Scratch<B, f32, A2>,
    right: Scratch<B, f32, B2>,
    sum: Scratch<B, f32, Co1>,
    held: Queue<B, f32, A1>,
    ahead: Queue<B, f32, B1>,
    rights: Queue<B, f32, B2>,
    sums: Queue<B, f32, Co1>,
    choices: Global<B, i32>,
}

impl Side for Cube {
    fn phases<B: Backend>(pipe: &Pipe<'_, B>, state: &State<B>, phases: &[Block]) -> Result<()> {
        let tiles = Operands {
            left_l1: pipe.scratch_at("left_l1", TILE),
            right_l1: pipe.scratch_at("right_l1", TILE),
            left: pipe.scratch_at("left", TILE),
            right: pipe.scratch_at("right", TILE),
            sum: pipe.scratch_at("sum", TILE),
            held: pipe.queue("held", Buffers::single(TILE)),
            ahead: pipe.queue("ahead", Buffers::leading_by(1, TILE)),
            rights: pipe.queue("rights", TILE),
            sums: pipe.queue("sums", TILE),
            choices: state.choices,
        };
        phases.iter().try_for_each(|block| {
            pipe.cube_phase(1, |core| {
                for action in 0..5 {
                    tiles.bare(core, action, state.matrices.matrix(action));
                }
                run_block(core, (&tiles, state), block, 0.into());
            })
        })
    }
}

impl<B: Backend> Operands<B> {
    /// The stages of a product in order, with no queue.
    fn bare(&self, core: Core<'_, B, Cube>, stage: usize, matrix: Matrix<B>) {
        match stage {
            0 => core.copy(&self.left_l1, matrix),
            1 => core.copy(&self.right_l1, matrix),
            2 => core.copy(&self.left, &self.left_l1),
            3 => core.copy(&self.right, self.right_l1.t()),
            4 => core.multiply(&self.sum, &self.left, &self.right, Start::zero()),
            _ => core.copy(matrix, &self.sum),
        }
    }
}

impl<B: Backend> Tiles<B, Cube> for Operands<B> {
    fn work(&self, core: Core<'_, B, Cube>, dice: Dice, matrix: Matrix<B>) {
        match dice.action % 8 {
            stage @ 0..6 => self.bare(core, stage, matrix),
            // Only the running kernel knows that this does not accumulate.
            6 => {
                let restart = Start::zero().when(core.read(&self.choices, [0.into()]).ge(0));
                core.multiply(&self.sum, &self.left, &self.right, restart);
            }
            _ => {
                let right = core.fetch(&self.rights, &self.right_l1);
                core.store_with(&self.sums, matrix, |sum| {
                    core.multiply(sum, &self.left, &right, Start::zero())
                });
                core.free(right);
            }
        }
    }

    fn hold(&self, core: Core<'_, B, Cube>, _: Dice, matrix: Matrix<B>, meanwhile: &dyn Fn()) {
        let tile = core.fetch(&self.held, matrix);
        meanwhile();
        core.copy(&self.left, &tile);
        core.free(tile);
    }

    fn prefetch(&self, core: Core<'_, B, Cube>, matrix: Matrix<B>) {
        core.prefetch(&self.ahead, matrix);
    }

    fn receive(&self, core: Core<'_, B, Cube>, _: Dice) {
        let tile = core.deque_next(&self.ahead, TILE);
        core.copy(&self.right, &tile);
        core.free(tile);
    }
}
