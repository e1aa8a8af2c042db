//! The steps on a vector core.

use tilepipe_tile::prelude::*;

use super::steps::{Dice, Matrix};
use super::{Block, Side, State, Tiles, run_block};

const TILE: [usize; 2] = [16, 16];

struct Ub<B: Backend> {
    scratch: [Scratch<B, f32>; 3],
    held: Queue<B, f32, VecIn>,
    ahead: Queue<B, f32, VecIn>,
    output: Queue<B, f32, VecOut>,
    through: Queue<B, f32, InPlace>,
}

impl Side for Vector {
    fn phases<B: Backend>(pipe: &Pipe<'_, B>, state: &State<B>, phases: &[Block]) -> Result<()> {
        let ub = Ub {
            scratch: ["a", "b", "c"].map(|name| pipe.scratch(name, TILE)),
            held: pipe.queue("held", Buffers::single(TILE)),
            ahead: pipe.queue("ahead", Buffers::leading_by(1, TILE)),
            output: pipe.queue("output", TILE),
            through: pipe.queue("through", TILE),
        };
        phases.iter().try_for_each(|block| {
            pipe.vector_phase(1, |core| {
                for (index, tile) in ub.scratch.iter().enumerate() {
                    core.copy(tile, state.matrices.matrix(index));
                }
                run_block(core, (&ub, state), block, 0.into());
            })
        })
    }
}

impl<B: Backend> Ub<B> {
    fn pick(&self, dice: Dice) -> [&Scratch<B, f32>; 3] {
        dice.tiles.map(|tile| &self.scratch[tile % 3])
    }
}

impl<B: Backend> Tiles<B, Vector> for Ub<B> {
    fn work(&self, core: Core<'_, B, Vector>, dice: Dice, matrix: Matrix<B>) {
        let [a, b, c] = self.pick(dice);
        let half = |index: usize| dice.tiles[index] / 3 * 8..dice.tiles[index] / 3 * 8 + 8;
        match dice.action % 10 {
            0 => core.copy(a, matrix),
            1 => core.copy(a.rows(half(0)), matrix.rows(half(1))),
            2 => core.copy(matrix, a),
            3 => core.copy(matrix.cols(half(0)), a.cols(half(1))),
            4 => _ = core.set(a, b - c),
            5 => _ = core.set(a.rows(half(0)), b.rows(half(0)).max(c.rows(half(0))) + 1.0),
            6 => _ = core.set(a, b + select(col_index().lt(5), 1.0, 0.0)),
            7 => core.store(&self.output, matrix, b - c),
            8 => {
                for mode in
                    [dice.tiles[0], dice.tiles[2]].map(|it| [Atomic::Max, Atomic::Min][it % 2])
                {
                    core.atomically(mode, |core| core.store(&self.output, matrix, b));
                }
            }
            _ => {
                let tile = core.fetch(&self.through, matrix);
                core.copy(matrix.rows(0..8), tile.rows(8..16));
                core.free(tile);
            }
        }
    }

    fn hold(&self, core: Core<'_, B, Vector>, dice: Dice, matrix: Matrix<B>, meanwhile: &dyn Fn()) {
        let (tile, [a, b, _]) = (core.fetch(&self.held, matrix), self.pick(dice));
        meanwhile();
        core.set(a, &tile - b);
        core.free(tile);
    }

    fn prefetch(&self, core: Core<'_, B, Vector>, matrix: Matrix<B>) {
        core.prefetch(&self.ahead, matrix);
    }

    fn receive(&self, core: Core<'_, B, Vector>, dice: Dice) {
        let (tile, [a, b, _]) = (core.deque_next(&self.ahead, TILE), self.pick(dice));
        core.set(a, &tile - b);
        core.free(tile);
    }
}
