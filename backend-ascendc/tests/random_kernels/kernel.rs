//! Runs a script as a kernel.

use tilepipe_tile::expr::{Along, Axis, Max, Min, PerCol, PerRow, Reduction, Sum, call};
use tilepipe_tile::prelude::*;

use crate::formula::{Formula, Operation};
use crate::port::{self, Port};
use crate::script::{ALIGNED, Count, Operands, Script, Step, TILES, Transfer, Window, Work};

/// The matrices of `out`: the tiles, then the values for each row and for each column.
pub const OUTPUTS: usize = TILES + 2;

/// The length of `counts`.
pub const COUNTS: usize = 5;

type Floats<'a, B> = View<'a, B, f32, VecCalc>;

impl Kernel for Script {
    type Plan = ();

    fn name(&self) -> &str {
        "random"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let state = State::declare(self, pipe)?;
        let blocks = state.x.blocks(self.block);
        let tasks = |core: Core<'_, B, Vector>| {
            core.for_tiles(blocks.count(), |core, task| {
                state.task(core, task, blocks.get(task))
            });
        };
        match self.is_mixed {
            true => pipe.mixed_phase(self.cores, |core| core.vector(tasks)),
            false => pipe.vector_phase(self.cores, tasks),
        }
    }
}

/// A window of a task's block.
pub struct Part<B: Backend> {
    pub block: Block<B>,
    pub rows: Span<B>,
    pub cols: Span<B>,
}

impl<B: Backend> Part<B> {
    fn whole(block: Block<B>) -> Self {
        let [rows, cols] = block.shape().map(|length| Span::new(0, length));
        Self { block, rows, cols }
    }

    fn new(block: Block<B>, window: Window, step: Int<B>) -> Self {
        let span = |axis: usize, unit: usize| {
            let length = block.shape()[axis];
            let start = match (window.slides, window.start[axis]) {
                (false, 0) => 0.into(),
                (false, start) => (length / unit * unit).min(start),
                (true, start) => (length / unit * unit).min(step * unit + start),
            };
            let rest = length - start;
            Span::new(start, window.most[axis].map_or(rest, |most| rest.min(most)))
        };
        let (rows, cols) = (span(0, 1), span(1, ALIGNED));
        Self { block, rows, cols }
    }

    pub fn of<'a, X: Tile<'a, B>>(
        &self,
        tile: X,
    ) -> View<'a, B, X::Element, X::Position, X::Access> {
        tile.view().rows(self.rows).cols(self.cols)
    }
}

struct State<'a, B: Backend> {
    script: &'a Script,
    x: Global<B, f32>,
    counts: Global<B, i32>,
    out: Global<B, f32, Write>,
    input: Queue<B, f32, VecIn>,
    output: Queue<B, f32, VecOut>,
    tiles: [Scratch<B, f32>; TILES],
    /// By [`Axis`].
    lines: [Scratch<B, f32>; 2],
    port: Box<dyn Port<B> + 'a>,
}

/// Where in its loops a task stands.
struct Place<B: Backend> {
    task: Int<B>,
    block: Block<B>,
    step: Int<B>,
}

impl<'a, B: Backend + 'a> State<'a, B> {
    fn declare(script: &'a Script, pipe: &Pipe<'_, B>) -> Result<Self> {
        let [rows, cols] = script.block;
        let buffers = Buffers::new(script.buffers, script.block).depth(script.buffers);
        let state = Self {
            script,
            x: pipe.input("x")?,
            counts: pipe.input("counts")?,
            out: pipe.output("out")?,
            input: pipe.queue("input", buffers),
            output: pipe.queue("output", Buffers::single(script.block)),
            tiles: (script.margins).map(|margin| pipe.scratch("tile", [rows, cols + margin])),
            lines: script.block.map(|length| pipe.scratch("line", [1, length])),
            port: port::declare(script, pipe)?,
        };
        if let Some(spare) = script.spare {
            let bytes = Chip::atlas_a2().capacity(Memory::Ub) - declared_bytes(script);
            pipe.scratch::<bool>("ballast", [1, bytes.saturating_sub(spare).max(1)]);
        }
        Ok(state)
    }

    fn task(&self, core: Core<'_, B, Vector>, task: Int<B>, mut block: Block<B>) {
        if self.script.is_whole {
            let [rows, cols] = self.script.block;
            block = block.with_rows(Span::new(block.rows().start(), rows));
            block = block.with_cols(Span::new(block.cols().start(), cols));
        }
        let whole = Part::whole(block);
        let [rows, cols] = [Axis::Row, Axis::Col].map(|axis| self.line(&whole, axis));
        for (index, tile) in self.tiles.iter().enumerate() {
            core.copy(whole.of(tile), self.x.tile(block));
            core.set(whole.of(tile), whole.of(tile) * (1.0 - 1.5 * index as f32));
        }
        let first = whole.of(&self.tiles[0]);
        core.row_max(rows, first);
        core.col_min(cols, first);
        self.port.run(core, Transfer::Load([1, 1]), &whole, first);
        let step = 0.into();
        self.steps(core, &self.script.steps, &Place { task, block, step });
        self.port
            .run(core, Transfer::Store([2, 1], None), &whole, first);
        let out = |index: usize| self.out.matrix(index).rows(block.rows()).cols(block.cols());
        for (index, tile) in self.tiles.iter().enumerate() {
            core.copy(out(index), whole.of(tile));
        }
        core.store(&self.output, out(TILES), rows.per_row());
        core.store(&self.output, out(TILES + 1), cols.per_col());
    }

    fn line(&self, part: &Part<B>, axis: Axis) -> Floats<'_, B> {
        match axis {
            Axis::Row => self.lines[0].corner((1, part.rows.len())),
            Axis::Col => self.lines[1].cols(part.cols),
        }
    }

    fn count(&self, core: Core<'_, B, Vector>, count: Count, at: &Place<B>) -> Int<B> {
        match count {
            Count::Constant(count) => count.into(),
            Count::OfTask => (at.task + at.step) % 3,
            Count::OfShape => self.x.matrix_shape()[1] % 3,
            Count::FromMemory => core.read(&self.counts, [(at.task + at.step) % COUNTS]),
        }
    }

    fn steps(&self, core: Core<'_, B, Vector>, steps: &[Step], at: &Place<B>) {
        let nested = |core: Core<'_, B, Vector>, steps: &[Step], step| {
            self.steps(core, steps, &Place { step, ..*at });
        };
        for step in steps {
            match step {
                Step::Work(work, window, tiles) => {
                    self.work(
                        core,
                        work,
                        &Part::new(at.block, *window, at.step),
                        *tiles,
                        at,
                    );
                }
                Step::Branch(count, [then, otherwise]) => core.branch(
                    self.count(core, *count, at).gt(0),
                    |core| nested(core, then, at.step),
                    |core| nested(core, otherwise, at.step),
                ),
                Step::Repeat(count, steps) => {
                    let count = self.count(core, *count, at);
                    core.for_each(count, |core, step| nested(core, steps, step));
                }
                Step::Fold(count, steps) => {
                    let count = self.count(core, *count, at);
                    let [total, _] =
                        core.fold(count, [at.step, 1.into()], |_, step, [a, b]| [b, a + step]);
                    nested(core, steps, total);
                }
                Step::Prefetch(count, lead, tile, steps) => core.pipeline(
                    self.count(core, *count, at),
                    *lead,
                    |core, _| core.prefetch(&self.input, self.x.tile(at.block)),
                    |core, step| {
                        let x = core.deque_next(&self.input, at.block.shape());
                        nested(core, steps, step);
                        let tile = self.tiles[*tile].corner(at.block.shape());
                        core.set(tile, tile + &x);
                        core.free(x)
                    },
                ),
            }
        }
    }

    fn work(
        &self,
        core: Core<'_, B, Vector>,
        work: &Work,
        part: &Part<B>,
        tiles: [usize; 3],
        at: &Place<B>,
    ) {
        let [to, a, b] = tiles.map(|tile| part.of(&self.tiles[tile]));
        let [rows, cols] = [Axis::Row, Axis::Col].map(|axis| self.line(part, axis));
        let scalar = at.task + at.step - 2;
        match *work {
            Work::Compute(operands, ref operations) => {
                compute(core, to, operands, operations, [a, b, rows, cols], scalar);
            }
            Work::Triangle => {
                core.set(to, select((col_index() - row_index()).le(scalar), a, -3.0));
            }
            Work::Gather { has_one_row } => {
                let table = part.of(&self.tiles[(tiles[0] + 1) % TILES]);
                let count = part.rows.len();
                let table =
                    table.rows(Span::new(0, if has_one_row { count.min(1) } else { count }));
                core.set(to, table.gather((part.cols.len() - 1).expr() - col_index()));
            }
            Work::Reduce(reduction, Axis::Row) => reduce(core, reduction, PerRow, rows, a),
            Work::Reduce(reduction, Axis::Col) => reduce(core, reduction, PerCol, cols, a),
            Work::SetAndReduce(Axis::Row) => {
                core.set_and_reduce(to, Max, PerRow, rows, a - cols.per_col());
            }
            Work::SetAndReduce(Axis::Col) => {
                core.set_and_reduce(to, Min, PerCol, cols, a - rows.per_row());
            }
            Work::Fetch(ref operations) => {
                let x = core.fetch(&self.input, part.of(self.x.tile(part.block)));
                core.set(to, call(Formula(operations), (&x, a, rows.per_row())));
                core.free(x);
            }
            Work::Port(transfer) => self.port.run(core, transfer, part, to),
        }
    }
}

fn compute<B: Backend>(
    core: Core<'_, B, Vector>,
    to: Floats<'_, B>,
    operands: Operands,
    operations: &[Operation],
    [a, b, rows, cols]: [Floats<'_, B>; 4],
    scalar: Int<B>,
) {
    let (formula, scalar) = (Formula(operations), scalar.to_float());
    let (rows, cols) = (rows.per_row(), cols.per_col());
    let (row, col) = (row_index().to_float(), col_index().to_float());
    match operands {
        Operands::TilesAndRows => core.set(to, call(formula, (a, b, rows))),
        Operands::TileColsAndScalar => core.set(to, call(formula, (a, cols, scalar))),
        Operands::RowsColsAndScalar => core.set(to, call(formula, (scalar, rows, cols))),
        Operands::IndicesAndTile => core.set(to, call(formula, (row, a, col))),
    };
}

fn reduce<B: Backend>(
    core: Core<'_, B, Vector>,
    reduction: Reduction,
    along: impl Along,
    results: Floats<'_, B>,
    values: Floats<'_, B>,
) {
    let whole_numbers = values.to_int().max(-99).min(99).to_float();
    match reduction {
        Reduction::Sum => core.reduce(Sum, along, results, whole_numbers),
        Reduction::Max => core.reduce(Max, along, results, values),
        _ => core.reduce(Min, along, results, values),
    };
}

/// The UB that [`State::declare`] takes, apart from its ballast.
fn declared_bytes(script: &Script) -> usize {
    let bytes = |[rows, cols]: [usize; 2], size: usize| rows * (cols * size).next_multiple_of(32);
    let [rows, cols] = script.block;
    let tiles = (script.margins.iter()).map(|margin| bytes([rows, cols + margin], 4));
    let lines = script.block.map(|length| bytes([1, length], 4));
    tiles.chain(lines).sum::<usize>()
        + (script.buffers + 1) * bytes(script.block, 4)
        + 2 * bytes(script.block, script.dtype.size())
}
