//! Rotary position embedding.

use std::marker::PhantomData;

use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::stages::{CastIn, CastOut};
use tilepipe_tile::{Blocks, Dequeued, Indices, QueueTile, TensorInfo};

/// Turns each pair `(a, b)` of a head into `(a cos - b sin, b cos + a sin)`.
///
/// | Tensor | Shape | |
/// |---|---|---|
/// | `x`, `out` | `[B, H, L, D]` | elements from `R` on are copied |
/// | `cos`, `sin` | `[P, R / 2]` | a row for each position, a column for each pair |
/// | `positions` | `[B, L]` or `[B, 1]` | optional `i32` or `i64` rows of the tables; by default `0..L` |
///
/// Each tensor may have any float type. Inputs are cast to `T`, so for a mix of types take `f32`.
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
        // Casts take at most as much again.
        let is_cast = |tensor: &TensorInfo| tensor.dtype().is_float() && tensor.dtype() != T::DTYPE;
        let queued = queued * (1 + usize::from(shapes.tensors().iter().any(is_cast)));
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
    x: CastIn<B, T>,
    out: CastOut<B, T>,
    heads: Int<B>,
    tables: [CastIn<B, T>; 2],
    positions: Option<Indices<B>>,
    shares_position: bool,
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
        core.for_each(half.tiles(table.capacity()[1]), |core, pairs| {
            let [cos, sin] = self
                .tables
                .map(|table| self.look_up(core, task, &table, pairs));
            let angles = [cos.view(), sin.view()];
            match &self.interleaving {
                None => self.turn_halves(core, task, pairs, half, angles),
                Some(scratch) => self.turn_neighbours(core, task, pairs, scratch, angles),
            }
            core.free((cos, sin))
        });
        let rest = Span::between(half * 2, head_size);
        core.for_each(rest.tiles(self.x.capacity()[1]), |core, cols| {
            self.for_heads(core, task, |core, head| {
                let x = self.x.fetch(core, head.with_cols(cols));
                self.out.store(core, head.with_cols(cols), x.expr());
                core.free(x)
            });
        });
    }

    /// The rows of `table` for the task's positions.
    fn look_up(
        &self,
        core: Core<'_, B, Vector>,
        task: Block<B>,
        table: &CastIn<B, T>,
        pairs: Span<B>,
    ) -> QueueTile<B, T, VecIn, Dequeued> {
        let Some(positions) = &self.positions else {
            return table.fetch(core, Block::new(0, task.cols(), pairs));
        };
        let height = task.cols().len();
        let tokens = match self.shares_position {
            true => Span::new(0, 1),
            false => task.cols(),
        };
        let tile = table.fetch_rows(core, [height, tokens.len()], pairs, &|core, row| {
            positions.read(core, [task.matrix(), tokens.start() + row])
        });
        if self.shares_position {
            core.set(tile.rows(Span::between(1, height)), tile.row(0).per_col());
        }
        tile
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
        self.for_heads(core, task, |core, head| {
            let [first, second] = [pairs, partners].map(|cols| head.with_cols(cols));
            let (a, b) = (self.x.fetch(core, first), self.x.fetch(core, second));
            self.out.store(core, first, &a * cos - &b * sin);
            self.out.store(core, second, &b * cos + &a * sin);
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
        self.for_heads(core, task, |core, head| {
            let x = self.x.fetch(core, head.with_cols(cols));
            let turned = &x * cos + x.gather(partner) * sin;
            self.out.store(core, head.with_cols(cols), turned);
            core.free(x)
        });
    }

    /// Runs `body` on the task's positions, head by head.
    fn for_heads(
        &self,
        core: Core<'_, B, Vector>,
        task: Block<B>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>) -> Freed + Sync,
    ) {
        core.for_each(task.rows().len(), |core, head| {
            let matrix = task.matrix() * self.heads + task.rows().start() + head;
            body(core, Block::new(matrix, task.cols(), Span::new(0, 0)))
        });
    }

    fn declare(pipe: &Pipe<'_, B>, plan: &RopePlan, is_interleaved: bool) -> Result<Self> {
        let (tile, shares_position) = (plan.tile, plan.shares_position);
        let both = [tile[0], 2 * tile[1]];
        let buffers = match is_interleaved {
            true => Buffers::double(both),
            false => Buffers::new(4, tile),
        };
        let (x, out) = (pipe.cast_in("x", buffers)?, pipe.cast_out("out", buffers)?);
        let cos = pipe.cast_in("cos", Buffers::single(tile))?;
        let sin = pipe.cast_in("sin", Buffers::single(tile))?;
        let positions = pipe.optional_indices("positions")?;
        let ([batch, heads, length, head_size], [rows, half]) = (x.shape()?, cos.shape()?);
        out.require_shape(pipe, x.extents())?;
        sin.require_shape(pipe, cos.extents())?;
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
        Ok(Self {
            x,
            out,
            heads,
            tables: [cos, sin],
            positions,
            shares_position,
            interleaving: is_interleaved.then(|| Interleaving {
                cos: pipe.scratch("cosines", both),
                sin: pipe.scratch("sines", both),
                partner: pipe.scratch("partner", [1, both[1]]),
            }),
        })
    }
}
