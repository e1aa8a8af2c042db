//! The tensors and tiles of a vector kernel, and what each task does around its steps.

use tilepipe_tile::expr::Axis;
use tilepipe_tile::prelude::*;

use super::steps::Action;
use super::steps::port::{self, Port, Transfer};
use super::window::Part;
use super::{Steps, TILES};

/// The matrices of `out`: the tiles, then the values for each row and for each column.
pub const OUTPUTS: usize = TILES + 2;

/// The length of `counts`.
pub const COUNTS: usize = 5;

pub type Floats<'a, B> = View<'a, B, f32, VecCalc>;

/// A number from -1 to 3 that only the running kernel knows.
#[derive(Clone, Copy, Debug)]
pub enum Count {
    Constant(usize),
    OfTask,
    OfShape,
    FromInput,
    /// The core stores it in its own slot of a workspace, and reads it back.
    FromWorkspace,
}

pub struct State<'a, B: Backend> {
    script: &'a Steps,
    pub x: Global<B, f32>,
    counts: Global<B, i32>,
    /// Small matrices as wide as a block, and an index of one for each row of a block.
    pub pages: Global<B, f32>,
    pub order: Global<B, i32>,
    out: Global<B, f32, Write>,
    /// A block for each core.
    pub stash: Global<B, f32, ReadWrite>,
    /// A number for each core.
    slots: Global<B, i32, ReadWrite>,
    slot: Scratch<B, i32>,
    pub input: Queue<B, f32, VecIn>,
    pub output: Queue<B, f32, VecOut>,
    pub tiles: [Scratch<B, f32>; TILES],
    /// By [`Axis`].
    lines: [Scratch<B, f32>; 2],
    pub port: Box<dyn Port<B> + 'a>,
}

/// Where a step stands, and what it works on.
pub struct At<'a, B: Backend> {
    pub state: &'a State<'a, B>,
    pub task: Int<B>,
    /// Of the innermost loop.
    pub step: Int<B>,
    pub part: &'a Part<B>,
    /// The numbers of the tile to write, and of two to read. They may be the same.
    pub tiles: [usize; 3],
}

impl<'a, B: Backend + 'a> State<'a, B> {
    pub fn declare(script: &'a Steps, pipe: &Pipe<'_, B>) -> Result<Self> {
        let layout = script.layout;
        let (block @ [rows, cols], cores) = (layout.block, 2 * script.cores);
        Ok(Self {
            script,
            x: pipe.input("x")?,
            counts: pipe.input("counts")?,
            pages: pipe.input("pages")?,
            order: pipe.input("order")?,
            out: pipe.output("out")?,
            stash: pipe.workspace("stash", &[cores, rows, cols].map(Into::into))?,
            slots: pipe.workspace("slots", &[cores.into()])?,
            slot: pipe.scratch("slot", [1, 1]),
            input: pipe.queue(
                "input",
                Buffers::new(layout.buffers, block).depth(layout.buffers),
            ),
            output: pipe.queue("output", Buffers::single(block)),
            tiles: (layout.margins).map(|margin| pipe.scratch("tile", [rows, cols + margin])),
            lines: block.map(|length| pipe.scratch("line", [1, length])),
            port: port::declare(&layout, pipe)?,
        })
    }

    pub fn task(
        &self,
        core: Core<'_, B, Vector>,
        task: Int<B>,
        mut block: Block<B>,
        steps: &Action<'_, B>,
    ) {
        if self.script.is_whole {
            let [rows, cols] = self.script.layout.block;
            block = block.with_rows(Span::new(block.rows().start(), rows));
            block = block.with_cols(Span::new(block.cols().start(), cols));
        }
        let whole = &Part::whole(block);
        let at = At {
            state: self,
            task,
            step: 0.into(),
            part: whole,
            tiles: [0, 1, 2],
        };
        let (tiles @ [first, ..], [rows, cols]) = (at.tiles(), at.lines());
        core.copy(first, self.x.tile(block));
        core.set(tiles[1], first * -0.5);
        core.set(tiles[2], first * -2.0);
        core.row_max(rows, first);
        core.col_min(cols, first);
        self.port.run(core, Transfer::Load([1, 1]), whole, first);
        steps(core, &at);
        self.port
            .run(core, Transfer::Store([2, 1], None), whole, first);
        let out = |index: usize| self.out.matrix(index).rows(block.rows()).cols(block.cols());
        for (index, tile) in tiles.into_iter().enumerate() {
            core.copy(out(index), tile);
        }
        core.store(&self.output, out(TILES), rows.per_row());
        core.store(&self.output, out(TILES + 1), cols.per_col());
    }
}

impl<'a, B: Backend> At<'a, B> {
    /// The window of the tile to write, and of two to read.
    pub fn tiles(&self) -> [Floats<'a, B>; 3] {
        self.tiles.map(|tile| self.part.of(&self.state.tiles[tile]))
    }

    /// The window of a tile other than the one to write.
    pub fn other_tile(&self) -> Floats<'a, B> {
        self.part.of(&self.state.tiles[(self.tiles[0] + 1) % TILES])
    }

    /// A value for each row of the window, and one for each column.
    pub fn lines(&self) -> [Floats<'a, B>; 2] {
        let [rows, cols] = &self.state.lines;
        [
            rows.corner((1, self.part.rows.len())),
            cols.cols(self.part.cols),
        ]
    }

    pub fn line(&self, axis: Axis) -> Floats<'a, B> {
        self.lines()[axis as usize]
    }

    /// A small number of either sign.
    pub fn scalar(&self) -> Int<B> {
        self.task + self.step - 2
    }

    pub fn count(&self, core: Core<'_, B, Vector>, count: Count) -> Int<B> {
        let (state, turn) = (self.state, self.task + self.step);
        match count {
            Count::Constant(count) => count.into(),
            Count::OfTask => turn % 3,
            Count::OfShape => state.x.matrix_shape()[1] % 3,
            Count::FromInput => core.read(&state.counts, [turn % COUNTS]),
            Count::FromWorkspace => {
                let (own, slot) = ([core.block_index()], state.slot.corner([1, 1]));
                core.set(slot, (turn % 4).expr());
                core.copy(state.slots.element(own), slot);
                core.read(&state.slots, own)
            }
        }
    }
}
