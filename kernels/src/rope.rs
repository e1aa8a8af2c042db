//! Rotary position embedding.

use std::marker::PhantomData;

use tilepipe_tile::Blocks;
use tilepipe_tile::Indices;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::stages::CopyIn;

/// Turns each pair `(a, b)` of a head into `(a cos - b sin, b cos + a sin)`.
///
/// | Tensor | Shape | |
/// |---|---|---|
/// | `x`, `out` | `[B, H, L, D]` | elements from `R` on are copied |
/// | `cos`, `sin` | `[P, R / 2]` | a row for each position, a column for each pair |
/// | `positions` | `[B, L]` or `[B, 1]` | optional `i32` or `i64` rows of the tables; by default `0..L` |
#[derive(Clone, Copy, Debug, Default)]
pub struct Rope<T> {
    is_interleaved: bool,
    element: PhantomData<T>,
}

impl<T: Float> Rope<T> {
    /// Pair `i` is elements `i` and `i + R / 2`, as in Llama.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes pair `i` elements `2i` and `2i + 1`, as in GPT-J.
    #[must_use]
    pub fn interleaved(self, is_interleaved: bool) -> Self {
        Self {
            is_interleaved,
            ..self
        }
    }
}

/// More positions in a tile would leave cores idle on a short prompt.
const MOST_POSITIONS: usize = 64;

/// Tasks for each core if they are dealt in turn, so that the last round leaves few cores idle.
const ROUNDS: usize = 4;

/// The plan of [`Rope`].
#[derive(Clone, Copy, Debug)]
pub struct RopePlan {
    /// The positions and pairs of a tile.
    tile: [usize; 2],
    /// Whether all the rows of a matrix are at one position.
    shares_position: bool,
}

impl<T: Float> Kernel for Rope<T> {
    type Plan = RopePlan;

    fn name(&self) -> &str {
        "rope"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<RopePlan> {
        let [.., length, head_size] = shapes.of::<4>("x")?;
        // A pair has two elements in two double-buffered queues, a cosine and a sine.
        let queued = (2 * 2 * 2 + 2) * size_of::<T>();
        let spread = usize::from(self.is_interleaved) * 2 * 3 * size_of::<f32>();
        let [rows, pairs] = chip.row_tile(head_size.div_ceil(2), queued + spread);
        let positions = shapes.find("positions").map(|tensor| tensor.matrix()[1]);
        Ok(RopePlan {
            tile: [rows.min(MOST_POSITIONS), pairs],
            shares_position: positions == Some(1) && length > 1,
        })
    }

    fn run<B: Backend>(&self, plan: &RopePlan, pipe: &Pipe<'_, B>) -> Result<()> {
        let rotation = Rotation::<B, T>::declare(pipe, plan, self.is_interleaved)?;
        let ([batch, heads, length, _], tile) = (rotation.x.shape()?, plan.tile);
        let bands = batch * length.div_ceil(tile[0]);
        let cores = pipe.cores_for(bands * heads, rotation.x.element_count());
        // A task's heads share its angles, which are slow to fetch if they are looked up row by row.
        let is_one_round = pipe.chip().steals_tasks() || rotation.positions.is_some();
        let wanted =
            pipe.chip().busy_tasks(SideKind::Vector) * if is_one_round { 1 } else { ROUNDS };
        let group = heads.div_ceil((cores.min(wanted) / bands.max(1)).max(1));
        let tasks = Blocks::new(
            batch,
            [heads, length],
            (pipe.named("group", group), tile[0]),
        );
        pipe.vector_phase(cores.min(tasks.count()), |core| {
            core.for_tiles(tasks, |core, task| rotation.run(core, task))
        })
    }
}

/// The kernel's tensors and buffers. A task is a block of `[B, H, L]`: its rows are heads, and its
/// columns are positions.
struct Rotation<B: Backend, T> {
    x: Global<B, T>,
    out: Global<B, T, Write>,
    tables: [CopyIn<B, T>; 2],
    positions: Option<Indices<B>>,
    shares_position: bool,
    x_queue: Queue<B, T, VecIn>,
    out_queue: Queue<B, T, VecOut>,
    interleaving: Option<Interleaving<B>>,
}

/// For each element of interleaved pairs: its cosine, its signed sine and its partner's column.
struct Interleaving<B: Backend> {
    cos: Scratch<B, f32>,
    sin: Scratch<B, f32>,
    partner: Scratch<B, i32>,
}

type Angles<'a, B, T> = [View<'a, B, T, VecIn>; 2];

impl<B: Backend, T: Float> Rotation<B, T> {
    fn run(&self, core: Core<'_, B, Vector>, task: Block<B>) {
        let table = &self.tables[0];
        let ([_, half], [_, head_size]) = (table.matrix_shape(), self.x.matrix_shape());
        core.for_each(half.tiles(table.queue.capacity()[1]), |core, pairs| {
            let [cos, sin] = self.tables.map(|table| {
                let tile = core.alloc(&table.queue, [task.cols().len(), pairs.len()]);
                self.look_up(core, task, tile.view(), table.cols(pairs));
                let tile = core.deque(core.enque(tile));
                if self.shares_position {
                    let others = tile.rows(Span::between(1, task.cols().len()));
                    core.set(others, tile.row(0).per_col());
                }
                tile
            });
            let angles = [cos.view(), sin.view()];
            match &self.interleaving {
                None => self.turn_halves(core, task, pairs, half, angles),
                Some(scratch) => self.turn_neighbours(core, task, pairs, scratch, angles),
            }
            core.free((cos, sin))
        });
        let rest = Span::between(half * 2, head_size);
        core.for_each(rest.tiles(self.x_queue.capacity()[1]), |core, cols| {
            self.for_heads(core, task, |core, x, out| {
                let x = core.fetch(&self.x_queue, x.cols(cols));
                core.store(&self.out_queue, out.cols(cols), &x);
                core.free(x)
            });
        });
    }

    /// Fills `tile` with the rows of `table` for the task's positions, or its first row for a
    /// shared one.
    fn look_up(
        &self,
        core: Core<'_, B, Vector>,
        task: Block<B>,
        tile: View<'_, B, T, VecIn>,
        table: View<'_, B, T, Gm, Read>,
    ) {
        let Some(positions) = &self.positions else {
            return core.copy(tile, table.rows(task.cols()));
        };
        let tokens = if self.shares_position {
            Span::new(0, 1)
        } else {
            task.cols()
        };
        core.for_each(tokens.len(), |core, row| {
            let position = positions.read(core, [task.matrix(), tokens.start() + row]);
            core.copy(tile.row(row), table.row(position));
        });
    }

    /// Each half is a tile of its own, since the second need not start on a 32-byte boundary.
    fn turn_halves(
        &self,
        core: Core<'_, B, Vector>,
        task: Block<B>,
        pairs: Span<B>,
        half: Int<B>,
        [cos, sin]: Angles<'_, B, T>,
    ) {
        let partners = Span::new(pairs.start() + half, pairs.len());
        self.for_heads(core, task, |core, x, out| {
            let a = core.fetch(&self.x_queue, x.cols(pairs));
            let b = core.fetch(&self.x_queue, x.cols(partners));
            core.store(&self.out_queue, out.cols(pairs), &a * cos - &b * sin);
            core.store(&self.out_queue, out.cols(partners), &b * cos + &a * sin);
            core.free((a, b))
        });
    }

    fn turn_neighbours(
        &self,
        core: Core<'_, B, Vector>,
        task: Block<B>,
        pairs: Span<B>,
        scratch: &Interleaving<B>,
        [cos, sin]: Angles<'_, B, T>,
    ) {
        let cols = Span::new(pairs.start() * 2, pairs.len() * 2);
        let shape = [task.cols().len(), cols.len()];
        let pair = (col_index().to_float() * 0.5).to_int();
        // -1 for the first of a pair, and 1 for the second.
        let side = col_index() * 2 - pair * 4 - 1;
        let cos = core.set(scratch.cos.corner(shape), cos.gather(pair));
        let sin = core.set(
            scratch.sin.corner(shape),
            sin.gather(pair) * side.to_float(),
        );
        let partner = core.set(scratch.partner.corner((1, cols.len())), col_index() - side);
        // The clamp changes no index, but spares the chip a slower check that all are in range.
        let partner = partner.per_col().max(0).min(cols.len() - 1);
        self.for_heads(core, task, |core, x, out| {
            let x = core.fetch(&self.x_queue, x.cols(cols));
            let turned = &x * cos + x.gather(partner) * sin;
            core.store(&self.out_queue, out.cols(cols), turned);
            core.free(x)
        });
    }

    /// Runs `body` on the task's positions of `x` and `out`, head by head.
    fn for_heads(
        &self,
        core: Core<'_, B, Vector>,
        task: Block<B>,
        body: impl Fn(Core<'_, B, Vector>, View<B, T, Gm, Read>, View<B, T, Gm, Write>) -> Freed + Sync,
    ) {
        core.for_each(task.rows().len(), |core, head| {
            let at = [task.matrix(), task.rows().start() + head];
            body(
                core,
                self.x.at(at).rows(task.cols()),
                self.out.at(at).rows(task.cols()),
            )
        });
    }

    fn declare(pipe: &Pipe<'_, B>, plan: &RopePlan, is_interleaved: bool) -> Result<Self> {
        let (tile, shares_position) = (plan.tile, plan.shares_position);
        let (x, out) = (pipe.input("x")?, pipe.output("out")?);
        let (cos, sin) = (pipe.input("cos")?, pipe.input("sin")?);
        let positions = pipe.optional_indices("positions")?;
        let ([batch, _, length, head_size], [rows, half]) = (x.shape()?, cos.shape()?);
        pipe.require_shape(&out, x.extents())?;
        pipe.require_shape(&sin, cos.extents())?;
        pipe.require(
            "the rotary size",
            half * 2,
            Comparison::LessOrEqual,
            head_size,
        )?;
        match &positions {
            Some(positions) if shares_position => {
                positions.require_shape(pipe, &[batch, 1.into()])?
            }
            Some(positions) => positions.require_shape(pipe, &[batch, length])?,
            None => pipe.require("the sequence length", length, Comparison::LessOrEqual, rows)?,
        }
        let both = [tile[0], 2 * tile[1]];
        let buffers = match is_interleaved {
            true => Buffers::double(both),
            false => Buffers::new(4, tile),
        };
        Ok(Self {
            x,
            out,
            tables: [cos, sin].map(|tensor| CopyIn {
                tensor,
                queue: pipe.queue(tensor.name(), Buffers::single(tile)),
            }),
            positions,
            shares_position,
            x_queue: pipe.queue("x_queue", buffers),
            out_queue: pipe.queue("out_queue", buffers),
            interleaving: is_interleaved.then(|| Interleaving {
                cos: pipe.scratch("cosines", both),
                sin: pipe.scratch("sines", both),
                partner: pipe.scratch("partner", [1, both[1]]),
            }),
        })
    }
}
