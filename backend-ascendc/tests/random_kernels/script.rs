//! What a random kernel does, as data.

use fastrand::Rng;
use tilepipe_tile::expr::{Axis, Reduction};
use tilepipe_tile::prelude::*;

use crate::formula::{self, Operation};

/// The tiles of `f32` that a kernel works on.
pub const TILES: usize = 3;

/// Columns that make whole blocks of every element type.
pub const ALIGNED: usize = 32;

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

/// A kernel. Each task takes one block of the tensors into its tiles, runs the steps on them, and
/// stores them.
#[derive(Debug)]
pub struct Script {
    pub block: [usize; 2],
    /// Whether all blocks are whole, so that their shape is a constant.
    pub is_whole: bool,
    /// The columns that each tile has beyond a block's.
    pub margins: [usize; TILES],
    /// The type of the tensor that steps copy to and from.
    pub dtype: DType,
    pub buffers: usize,
    pub cores: usize,
    /// Whether it runs in the vector section of a mixed phase.
    pub is_mixed: bool,
    /// The bytes of UB that it leaves to temporaries, if it takes the rest.
    pub spare: Option<usize>,
    pub steps: Vec<Step>,
}

/// Part of a block. It is clipped to the block, so it may be empty.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub start: [usize; 2],
    pub most: [Option<usize>; 2],
    /// Whether it moves with the number of the enclosing loop's step.
    pub slides: bool,
}

#[derive(Debug)]
pub enum Step {
    /// Work on one window of the first tile, which may read the same window of the others.
    Work(Work, Window, [usize; 3]),
    Branch(Count, [Vec<Step>; 2]),
    Repeat(Count, Vec<Step>),
    /// Counts up in a `fold`, and gives the steps the total.
    Fold(Count, Vec<Step>),
    /// Adds the block of `x` to a tile, with this many loads in flight while the steps run.
    Prefetch(Count, usize, usize, Vec<Step>),
}

/// A small number that only the running kernel knows.
#[derive(Clone, Copy, Debug)]
pub enum Count {
    Constant(usize),
    OfTask,
    OfShape,
    FromMemory,
}

#[derive(Debug)]
pub enum Work {
    Compute(Operands, Vec<Operation>),
    /// Hides what lies above a diagonal.
    Triangle,
    /// Mirrors each row of another tile, or its first row.
    Gather {
        has_one_row: bool,
    },
    Reduce(Reduction, Axis),
    SetAndReduce(Axis),
    /// Computes from a tile of a queue, which is then free to be overwritten.
    Fetch(Vec<Operation>),
    Port(Transfer),
}

/// The arguments of a formula.
#[derive(Clone, Copy, Debug)]
pub enum Operands {
    TilesAndRows,
    TileColsAndScalar,
    RowsColsAndScalar,
    IndicesAndTile,
}

/// What happens to the tensor of [`Script::dtype`], and to a scratch tile of that type.
#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    /// From the tensor to the scratch tile, with these steps.
    Load([usize; 2]),
    /// The same, from a tensor that repeats one element in each row.
    LoadBroadcast,
    Store([usize; 2], Option<Atomic>),
    /// From the tensor back into it, through a queue that computes in place.
    Update,
    Fill,
    Narrow,
    Widen(Option<Axis>),
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Script {
    pub fn random(random: &mut Rng) -> Self {
        use DType::{Bf16, Bool, F16, F32, I32};
        let block = pick(random, &SHAPES);
        let mut author = Author {
            random: random.fork(),
            block,
            dtype: pick(random, &[F32, F16, Bf16, I32, Bool]),
            has_windows: random.u8(..4) > 0,
            buffers: random.usize(1..=2),
        };
        let margin = if block[0] < 100 { 24 } else { 8 };
        Self {
            block,
            is_whole: random.u8(..4) == 0,
            margins: [(); TILES].map(|()| pick(random, &[0, 0, 0, margin])),
            dtype: author.dtype,
            buffers: author.buffers,
            cores: pick(random, &[1, 2, 5]),
            is_mixed: random.u8(..5) == 0,
            spare: pick(random, &[None, Some(6 << 10), Some(14 << 10)]),
            steps: author.steps(0, true),
        }
    }
}

struct Author {
    random: Rng,
    block: [usize; 2],
    dtype: DType,
    has_windows: bool,
    buffers: usize,
}

impl Author {
    fn steps(&mut self, depth: usize, is_queue_idle: bool) -> Vec<Step> {
        let count = self.random.usize(if depth == 0 { 4..14 } else { 1..4 });
        (0..count)
            .map(|_| self.step(depth, is_queue_idle))
            .collect()
    }

    fn step(&mut self, depth: usize, is_queue_idle: bool) -> Step {
        use Count::{Constant, FromMemory, OfShape, OfTask};
        let constant = Constant(self.random.usize(..3));
        let count = pick(&mut self.random, &[constant, OfTask, OfShape, FromMemory]);
        let tiles = [(); 3].map(|()| self.random.usize(..TILES));
        let (kind, lead) = (self.random.u8(..20), self.random.usize(..self.buffers));
        let mut inner = |is_queue_idle| self.steps(depth + 1, is_queue_idle);
        match (depth, kind) {
            (0..2, 0) => Step::Branch(count, [(); 2].map(|()| inner(is_queue_idle))),
            (0..2, 1) => Step::Repeat(count, inner(is_queue_idle)),
            (0..2, 2) => Step::Fold(count, inner(is_queue_idle)),
            (0..2, 3) if is_queue_idle => Step::Prefetch(count, lead, tiles[0], inner(false)),
            _ => Step::Work(self.work(is_queue_idle), self.window(), tiles),
        }
    }

    fn window(&mut self) -> Window {
        let random = &mut self.random;
        let is_part = [(); 2].map(|()| self.has_windows && random.bool());
        let mut part = |axis: usize| {
            let length = self.block[axis];
            is_part[axis].then(|| (random.usize(..=length / 2), random.usize(1..=length)))
        };
        let parts = [part(0), part(1)];
        let [row, col] = parts.map(|part| part.map_or(0, |(start, _)| start));
        Window {
            start: [row, col / ALIGNED * ALIGNED],
            most: parts.map(|part| part.map(|(_, most)| most)),
            slides: self.has_windows && random.u8(..5) == 0,
        }
    }

    fn work(&mut self, is_queue_idle: bool) -> Work {
        use Operands::*;
        let random = &mut self.random;
        let axis = pick(random, &[Axis::Row, Axis::Col]);
        let operands = [
            TilesAndRows,
            TileColsAndScalar,
            RowsColsAndScalar,
            IndicesAndTile,
        ];
        let reductions = [Reduction::Sum, Reduction::Max, Reduction::Min];
        match random.u8(..16) {
            0 => Work::Triangle,
            1 => Work::Gather {
                has_one_row: random.bool(),
            },
            2..4 => Work::Reduce(pick(random, &reductions), axis),
            4 => Work::SetAndReduce(axis),
            5 if is_queue_idle => Work::Fetch(formula::random(random)),
            5..10 => Work::Compute(pick(random, &operands), formula::random(random)),
            _ => Work::Port(self.transfer(axis)),
        }
    }

    fn transfer(&mut self, axis: Axis) -> Transfer {
        let random = &mut self.random;
        let steps = pick(random, &[[1, 1], [1, 1], [2, 1], [1, 2], [2, 2]]);
        let atomic = pick(random, &[None, None, Some(Atomic::Add), Some(Atomic::Max)]);
        match random.u8(..12) {
            0..2 => Transfer::Load(steps),
            2 => Transfer::LoadBroadcast,
            3..5 => Transfer::Store(steps, atomic.filter(|_| self.dtype != DType::Bool)),
            5 => Transfer::Update,
            6 => Transfer::Fill,
            7..9 => Transfer::Narrow,
            _ => Transfer::Widen(random.bool().then_some(axis)),
        }
    }
}
