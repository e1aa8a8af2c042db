//! Vector kernels. Each task takes one block of the tensors into its tiles, runs random steps on
//! them, and stores them.

mod author;
mod formula;
mod steps;
mod task;
mod window;

use fastrand::Rng;
use tilepipe_tile::ndarray::{Array1, Array2, Array3, s};
use tilepipe_tile::prelude::*;

use self::author::Author;
use self::steps::{Placed, port};
use self::task::{COUNTS, OUTPUTS, State};
use crate::script::{Flaw, Script, pick};
use crate::tensors::Tensors;

/// The tiles of `f32` that a kernel works on.
const TILES: usize = 3;

/// Shapes on both sides of each limit: a block, a repeat, 255 repeats, a pitch of 255 blocks.
const SHAPES: [[usize; 2]; 14] = [
    [1, 1],
    [1, 70],
    [1, 3000],
    [2, 2100],
    [3, 7],
    [5, 200],
    [8, 512],
    [16, 64],
    [17, 24],
    [24, 128],
    [40, 40],
    [64, 1],
    [70, 16],
    [300, 8],
];

#[derive(Debug)]
pub struct Steps {
    layout: Layout,
    /// Whether all blocks are whole, so that their shape is a constant.
    is_whole: bool,
    cores: usize,
    /// Whether it runs in the vector section of a mixed phase.
    is_mixed: bool,
    /// The bytes of UB that it takes only to leave few for temporaries.
    ballast: usize,
    /// The rows and columns that `out` lacks.
    shortfall: [usize; 2],
    flaw: Flaw,
    steps: Vec<Placed>,
}

/// The buffers that every kernel has.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    block: [usize; 2],
    /// The columns that each tile has beyond a block's.
    margins: [usize; TILES],
    /// The type of the tensor that steps copy to and from.
    dtype: DType,
    /// Of the input queue.
    buffers: usize,
}

impl Steps {
    pub fn random(random: &mut Rng) -> Self {
        let block = pick(random, &SHAPES);
        let margin = if block[0] < 100 { 24 } else { 8 };
        let layout = Layout {
            block,
            margins: [(); TILES].map(|()| pick(random, &[0, 0, 0, margin])),
            dtype: pick(random, port::DTYPES),
            buffers: random.usize(1..=2),
        };
        let mut author = Author::new(random.fork(), layout);
        let steps = author.steps();
        let shortfall = match random.u8(..20) == 0 && author.make_mistake(Flaw::Anywhere) {
            true => pick(random, &[[1, 0], [0, 1], [0, 40]]),
            false => [0; 2],
        };
        let spare = pick(random, &[usize::MAX, 6 << 10, 14 << 10]);
        Self {
            layout,
            is_whole: random.u8(..4) == 0,
            cores: pick(random, &[1, 2, 5]),
            is_mixed: random.u8(..5) == 0,
            ballast: author.free_bytes().saturating_sub(spare),
            shortfall,
            flaw: author.flaw,
            steps,
        }
    }
}

impl Script for Steps {
    fn run<B: Backend>(&self, pipe: &Pipe<'_, B>) -> Result<()> {
        let state = State::declare(self, pipe)?;
        let steps = steps::declare(&self.steps, pipe, &self.layout);
        if self.ballast > 0 {
            pipe.scratch::<bool>("ballast", [1, self.ballast]);
        }
        let blocks = state.x.blocks(self.layout.block);
        let tasks = |core: Core<'_, B, Vector>| {
            core.for_tiles(blocks.count(), |core, task| {
                state.task(core, task, blocks.get(task), &steps)
            });
        };
        match self.is_mixed {
            true => pipe.mixed_phase(self.cores, |core| core.vector(tasks)),
            false => pipe.vector_phase(self.cores, tasks),
        }
    }

    fn tensors(&self, random: &mut Rng) -> Tensors {
        let [rows, cols] = self.layout.block.map(|length| match self.is_whole {
            true => length * random.usize(1..=2),
            false => random.usize(1..=length * 5 / 2),
        });
        let counts = Array1::from_shape_fn(COUNTS, |_| random.i32(-1..4));
        let [block_rows, block_cols] = self.layout.block;
        let order = Array1::from_shape_fn(block_rows, |_| random.i32(0..block_rows as i32));
        let mut pages =
            Array3::from_shape_simple_fn([block_rows, random.usize(1..6), block_cols], || {
                f32::from(random.i8(..))
            });
        if random.bool() {
            pages.invert_axis(tilepipe_tile::ndarray::Axis(0));
        }
        let has_special_values = random.u8(..4) == 0;
        let mut numbers = |shape: [usize; 2]| {
            Array2::from_shape_simple_fn(shape, || match random.u16(..400) {
                0 if has_special_values => f32::NAN,
                1 if has_special_values => f32::NEG_INFINITY,
                _ => f32::from(random.i8(..)) / 16.0,
            })
        };
        // Its rows run backwards, and are not adjacent.
        let x = numbers([rows, cols + 3]).slice_move(s![..;-1, ..cols]);
        let out = [
            rows - self.shortfall[0],
            cols.saturating_sub(self.shortfall[1]),
        ];
        let tensors = (Tensors::default().input("x", x).input("counts", counts))
            .input("pages", pages)
            .input("order", order)
            .output("out", Array3::<f32>::zeros([OUTPUTS, out[0], out[1]]));
        let (column, board) = (numbers([rows, 1]), numbers([2 * rows, 2 * cols]));
        port::tensors(self.layout.dtype, tensors, column, board)
    }

    fn flaw(&self) -> Flaw {
        self.flaw
    }
}
