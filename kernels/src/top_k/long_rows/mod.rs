//! Rows too long for one sort.
//!
//! The best so far lie in a workspace, as sorted blocks. Each piece of the row rises through them
//! from the last to the first: it is sorted together with a block, the worse half stays behind, and
//! the better half goes on. A block always stands before the piece, so ties go to the lower index.
//!
//! If one block holds all `k`, cores can share a row. Each finds the best of its part, and a second
//! phase takes those blocks as the pieces of a shorter row. A long part is first thinned out by
//! its [`groups`].

mod groups;

use tilepipe_tile::expr::{Comparison, PerRow};
use tilepipe_tile::prelude::*;
use tilepipe_tile::{Blocks, Readable};

use self::groups::Groups;
use super::{LONGEST, Tensors};

/// The sizes for long rows.
#[derive(Clone, Copy, Debug)]
pub struct LongRows {
    /// The length of a block.
    width: usize,
    /// Whether `k` is at most `width`. Nothing then stays behind, so a piece can be longer.
    is_one_block: bool,
    /// The most cores that share a row.
    parts: usize,
}

impl LongRows {
    /// For rows of `length`, and a `k` that rounds up to the power of two `kept`.
    pub(super) fn new(length: usize, kept: usize) -> Self {
        let width = kept.min(LONGEST / 4);
        let is_one_block = kept == width;
        // With this many, the two phases take about equally long.
        let balanced = 1 << (length / width).isqrt().ilog2();
        let parts = if is_one_block { balanced } else { 1 };
        Self {
            width,
            is_one_block,
            parts,
        }
    }

    fn piece(self) -> usize {
        if self.is_one_block {
            LONGEST - self.width
        } else {
            self.width
        }
    }
}

impl<B: Backend, T: Float> Tensors<B, T> {
    pub(super) fn long_rows(&self, pipe: &Pipe<'_, B>, plan: LongRows) -> Result<()> {
        let (x, width) = (&self.x, plan.width);
        let ([rows, length], [_, k]) = (x.matrix_shape(), self.out.matrix_shape());
        pipe.require("the length of a row", length, Comparison::Greater, LONGEST)?;
        let blocks = if plan.is_one_block {
            1.into()
        } else {
            k.div_ceil(width).max(1)
        };
        pipe.require("k", k, Comparison::LessOrEqual, blocks * width)?;
        let spare = Int::from(pipe.chip().vector_cores()) / (x.matrix_count() * rows).max(1);
        let parts = pipe.named("parts", spare.min(length / LONGEST).clamp(1, plan.parts));
        let shape = [x.matrix_count(), rows, parts * blocks * width];
        let best = Best {
            values: Track::<B, T>::declare(pipe, "best_values", &shape, plan, 2)?,
            indices: Track::declare(pipe, "best_indices", &shape, plan, 1)?,
            blocks,
            plan,
        };
        let Best {
            values, indices, ..
        } = &best;

        let groups = plan.is_one_block.then(|| Groups::declare(pipe, &best));

        let tasks = Blocks::new(x.matrix_count(), [rows, parts], [1, 1]);
        pipe.vector_phase(tasks.count(), |core| {
            core.for_tiles(tasks, |core, task| {
                let part = task.cols().start();
                let [start, end] = [part, part + 1].map(|edge| length * edge / parts);
                let first = task.with_cols(Span::new(part * width, width));
                let line = x.tile(task.with_cols(Span::new(start, end - start)));
                let elements = |core: Core<'_, B, Vector>, span: Span<B>| {
                    values.load(core, width, line.cols(span));
                    let places = indices.pair.cols(best.piece(span.len()));
                    core.set(places, col_index() + (start + span.start()));
                };
                let begin = |core: Core<'_, B, Vector>| best.begin(core, first, &elements);
                let taken = match &groups {
                    Some(groups) => groups.take_if_long(core, first, (line, start), &begin),
                    None => {
                        begin(core);
                        width.into()
                    }
                };
                best.extend(core, first, Span::between(taken, end - start), &elements)
            })
        })?;

        let rows = x.row_blocks(1);
        pipe.vector_phase(rows.count(), |core| {
            core.for_tiles(rows, |core, row| {
                let others = Span::new(width, (parts - 1) * width);
                core.for_each(others.tiles(plan.piece()), |core, span| {
                    best.load(core, width, row.with_cols(span));
                    best.absorb(core, row.with_cols((0..width).into()), 1.into(), span.len());
                });
                core.for_each(k.tiles(width), |core, span| {
                    values.deliver(core, &self.out, row.with_cols(span));
                    indices.deliver(core, &self.indices, row.with_cols(span));
                })
            })
        })
    }
}

/// The best so far of each row, or of each part of it.
struct Best<B: Backend, T> {
    values: Track<B, T>,
    indices: Track<B, i32>,
    /// How many blocks hold `k`.
    blocks: Int<B>,
    plan: LongRows,
}

/// Puts a span of some line of candidates into the pair, after the block.
type Fill<'a, B> = &'a (dyn Fn(Core<'_, B, Vector>, Span<B>) + Sync);

impl<B: Backend, T: Float> Best<B, T> {
    /// Makes the first candidates the block `first`.
    fn begin(&self, core: Core<'_, B, Vector>, first: Block<B>, fill: Fill<'_, B>) {
        fill(core, (0..self.plan.width).into());
        self.values.save_piece(core, first);
        self.indices.save_piece(core, first);
    }

    /// Takes in the candidates of `span`, which follow those so far.
    fn extend(&self, core: Core<'_, B, Vector>, first: Block<B>, span: Span<B>, fill: Fill<'_, B>) {
        core.for_each(span.tiles(self.plan.piece()), |core, piece| {
            fill(core, piece);
            let filled = (piece.start() / self.plan.width).clamp(1, self.blocks);
            self.absorb(core, first, filled, piece.len());
        });
    }

    /// The columns of the pair that take a piece of `len`.
    fn piece(&self, len: Int<B>) -> Span<B> {
        Span::new(self.plan.width, len)
    }

    /// Copies `part` of the workspace into the pair, from column `start` on.
    fn load(&self, core: Core<'_, B, Vector>, start: usize, part: Block<B>) {
        self.values.load(core, start, self.values.best.tile(part));
        self.indices.load(core, start, self.indices.best.tile(part));
    }

    /// Lets the piece in the pair, of `len`, rise through the `filled` blocks that start at `first`.
    fn absorb(&self, core: Core<'_, B, Vector>, first: Block<B>, filled: Int<B>, len: Int<B>) {
        let (
            Self {
                values, indices, ..
            },
            width,
        ) = (self, self.plan.width);
        let block = |number: Int<B>, len| {
            first.with_cols(Span::new(first.cols().start() + number * width, len))
        };
        core.for_each(filled, |core, step| {
            let (number, len) = (filled - 1 - step, step.gt(0).select(width, len));
            self.load(core, 0, block(number, width.into()));
            let behind = match self.plan.is_one_block {
                true => 0.into(),
                false => (number + 1).lt(self.blocks).select(len, 0),
            };
            let (both, results) = (Span::new(0, len + width), (&values.sorted, &indices.sorted));
            let (_, order) = core.top_k(PerRow, behind + width, results, values.pair.cols(both));
            // The clamp changes nothing, but spares the chip a check of every index.
            let places = order.expr().max(0).min(both.len() - 1);
            core.set(order, indices.pair.cols(both).gather(places));
            if !self.plan.is_one_block {
                values.separate(core, width, block(number + 1, behind));
                indices.separate(core, width, block(number + 1, behind));
            }
        });
        values.save(core, 0, first);
        indices.save(core, 0, first);
    }
}

/// The values, or the indices that go with them.
struct Track<B: Backend, V> {
    best: Global<B, V, ReadWrite>,
    /// A block, and after it the piece that is rising.
    pair: Scratch<B, V>,
    sorted: Scratch<B, V>,
    incoming: Queue<B, V, VecIn>,
    outgoing: Queue<B, V, VecOut>,
}

impl<B: Backend, V: Element> Track<B, V> {
    /// With buffers for this many `loads` at once.
    fn declare(
        pipe: &Pipe<'_, B>,
        name: &'static str,
        shape: &[Int<B>],
        plan: LongRows,
        loads: usize,
    ) -> Result<Self> {
        let (width, piece) = (plan.width, plan.piece());
        let kept = if plan.is_one_block { width } else { 2 * width };
        Ok(Self {
            best: pipe.workspace(name, shape)?,
            pair: pipe.scratch(format!("{name}_pair"), [1, width + piece]),
            sorted: pipe.scratch(format!("{name}_sorted"), [1, kept]),
            incoming: pipe.queue(format!("{name}_in"), Buffers::new(loads, [1, piece])),
            outgoing: pipe.queue(format!("{name}_out"), Buffers::single([1, width])),
        })
    }

    /// Copies `source` into the pair, from column `start` on.
    fn load<A: Readable>(
        &self,
        core: Core<'_, B, Vector>,
        start: usize,
        source: View<'_, B, V, Gm, A>,
    ) {
        let tile = core.fetch(&self.incoming, source);
        core.set(self.pair.cols(Span::new(start, source.shape()[1])), &tile);
        core.free(tile);
    }

    /// Copies the sorted pair, from column `start` on, to `part` of the workspace.
    fn save(&self, core: Core<'_, B, Vector>, start: usize, part: Block<B>) {
        let sorted = self.sorted.cols(Span::new(start, part.cols().len()));
        core.store(&self.outgoing, self.best.tile(part), sorted);
    }

    /// Copies the start of the piece to `part` of the workspace.
    fn save_piece(&self, core: Core<'_, B, Vector>, part: Block<B>) {
        let len = part.cols().len();
        core.store(
            &self.outgoing,
            self.best.tile(part),
            self.pair.cols(Span::new(len, len)),
        );
    }

    /// Makes the better half of the sorted pair the rising piece, and leaves the rest at `behind`.
    fn separate(&self, core: Core<'_, B, Vector>, width: usize, behind: Block<B>) {
        self.save(core, width, behind);
        core.set(self.pair.cols(width..2 * width), self.sorted.cols(0..width));
    }

    fn deliver(&self, core: Core<'_, B, Vector>, out: &Global<B, V, Write>, part: Block<B>) {
        let best = core.fetch(&self.incoming, self.best.tile(part));
        core.store(&self.outgoing, out.tile(part), &best);
        core.free(best);
    }
}
