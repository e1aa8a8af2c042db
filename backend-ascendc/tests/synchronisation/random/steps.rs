//! The shape of a random kernel, which is the same for both sides.

use fastrand::Rng;
use tilepipe_tile::prelude::*;

use super::{CHOICES, MATRICES, State};

pub type Block = Vec<Step>;

/// Numbers from which a side picks what to do, and with which tiles.
#[derive(Clone, Copy, Debug)]
pub struct Dice {
    pub action: usize,
    pub tiles: [usize; 3],
    matrix: usize,
    /// Whether the matrix in GM moves with the innermost loop.
    is_moving: bool,
}

#[derive(Clone, Debug)]
pub enum Step {
    Work(Dice),
    /// Fetches a tile, runs the block, and only then uses and frees the tile.
    Hold(Dice, Block),
    /// The number names a run-time choice.
    Branch(usize, Block, Block),
    Loop(usize, Block),
    /// Prefetches one tile ahead, with a block in each stage.
    Pipeline(usize, Dice, Block, Block),
}

/// Which constructs enclose a step. Each has a queue of its own, so none may enclose itself.
#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    is_holding: bool,
    is_prefetching: bool,
}

pub fn random_block(rng: &mut Rng) -> Block {
    block(rng, Nesting::default())
}

fn block(rng: &mut Rng, nesting: Nesting) -> Block {
    let length = rng.usize(if nesting.depth == 0 { 3..7 } else { 0..4 });
    (0..length).map(|_| step(rng, nesting)).collect()
}

fn step(rng: &mut Rng, mut nesting: Nesting) -> Step {
    let dice = Dice {
        action: rng.usize(..840),
        tiles: [(); 3].map(|()| rng.usize(..6)),
        matrix: rng.usize(..MATRICES / 2),
        is_moving: rng.bool(),
    };
    let choice = rng.usize(..CHOICES);
    nesting.depth += 1;
    match rng.usize(..3 + 3 * nesting.depth) {
        _ if nesting.depth > 3 => Step::Work(dice),
        0 => Step::Branch(choice, block(rng, nesting), block(rng, nesting)),
        1 => Step::Loop(choice, block(rng, nesting)),
        2 if !nesting.is_holding => {
            nesting.is_holding = true;
            Step::Hold(dice, block(rng, nesting))
        }
        3 if !nesting.is_prefetching => {
            nesting.is_prefetching = true;
            Step::Pipeline(choice, dice, block(rng, nesting), block(rng, nesting))
        }
        _ => Step::Work(dice),
    }
}

pub type Matrix<B> = View<'static, B, f32, Gm, ReadWrite>;

/// What the steps mean on one side.
pub trait Tiles<B: Backend, S>: Sync {
    fn work(&self, core: Core<'_, B, S>, dice: Dice, matrix: Matrix<B>);
    fn hold(&self, core: Core<'_, B, S>, dice: Dice, matrix: Matrix<B>, meanwhile: &dyn Fn());
    fn prefetch(&self, core: Core<'_, B, S>, matrix: Matrix<B>);
    fn receive(&self, core: Core<'_, B, S>, dice: Dice);
}

/// `index` is the step of the innermost loop, below 3.
pub fn run_block<B: Backend, S>(
    core: Core<'_, B, S>,
    (tiles, state): (&impl Tiles<B, S>, &State<B>),
    block: &Block,
    index: Int<B>,
) {
    let run = |core: Core<'_, B, S>, block, index| run_block(core, (tiles, state), block, index);
    let choose = |choice: usize| core.read(&state.choices, [choice.into()]).clamp(0, 3);
    let matrix = |dice: &Dice, index: Int<B>| {
        let moved = index * usize::from(dice.is_moving);
        state.matrices.matrix(moved + dice.matrix)
    };
    for step in block {
        match step {
            Step::Work(dice) => tiles.work(core, *dice, matrix(dice, index)),
            Step::Hold(dice, block) => {
                tiles.hold(core, *dice, matrix(dice, index), &|| {
                    run(core, block, index)
                });
            }
            Step::Branch(choice, then, otherwise) => core.branch(
                match choice % 2 {
                    0 => ((choose(*choice) + index) % 2).equals(0),
                    _ => choose(*choice).gt(1),
                },
                |core| run(core, then, index),
                |core| run(core, otherwise, index),
            ),
            Step::Loop(choice, body) => {
                core.for_each(choose(*choice), |core, index| run(core, body, index));
            }
            Step::Pipeline(choice, dice, first, second) => core.pipeline(
                choose(*choice),
                1,
                |core, index| {
                    tiles.prefetch(core, matrix(dice, index));
                    run(core, first, index);
                },
                |core, index| {
                    run(core, second, index);
                    tiles.receive(core, *dice);
                },
            ),
        }
    }
}
