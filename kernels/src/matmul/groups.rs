//! Groups of rows that each have a matrix of their own, as the experts of a mixture do.

use tilepipe_tile::expr::Comparison::{Equal, Greater, GreaterOrEqual, LessOrEqual};
use tilepipe_tile::prelude::*;
use tilepipe_tile::{Blocks, Indices};

use super::tiling::MatmulPlan;
use crate::epilogue::Addends;

/// The input `starts`, and the blocks that it cuts the output into. Those are numbered group by
/// group, none is empty, and the matrix of each is its group.
pub(super) struct Groups<B: Backend> {
    starts: Indices<B>,
    pub count: Int<B>,
    /// That of the output.
    shape: [Int<B>; 2],
    block_shape: [Int<B>; 2],
    /// Whether the matrices lie side by side in panels. A block must then lie within one panel.
    is_packed: bool,
}

impl<B: Backend> Clone for Groups<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend> Copy for Groups<B> {}

impl<B: Backend> Groups<B> {
    pub fn declare<T: Float>(
        pipe: &Pipe<B>,
        plan: &MatmulPlan,
        out: &Global<B, T, Write>,
        is_packed: bool,
    ) -> Result<Self> {
        let starts = pipe.indices("starts")?;
        let ([length], shape @ [rows, cols]) = (starts.shape()?, out.shape()?);
        pipe.require("the length of `starts`", length, Greater, 0)?;
        let count = pipe.named("groups", length - 1);
        let busy = count.min(rows).max(1);
        let block_cols = plan.block_cols(pipe, busy, [rows.div_ceil(busy), cols]);
        Ok(Self {
            starts,
            count,
            shape,
            block_shape: [plan.tiling.shape()[0].into(), block_cols],
            is_packed,
        })
    }

    /// The optional bias, which has a matrix of one row for each group.
    pub fn addends<T: Float>(&self, pipe: &Pipe<B>) -> Result<Addends<B, T>> {
        let bias = pipe.optional_input("bias")?;
        if let Some(bias) = &bias {
            pipe.require_shape(bias, &[self.count, 1.into(), self.shape[1]])?;
        }
        let residual = None;
        Ok(Addends { bias, residual })
    }

    /// A phase that checks `starts`, and then sets the rows after the last group to 0.
    pub fn prepare<T: Float>(&self, pipe: &Pipe<B>, out: &Global<B, T, Write>) -> Result<()> {
        const TILE: [usize; 2] = [8, 512];
        /// Such rows are rare, so a core is started only for this many times the usual work.
        const RARITY: usize = 16;
        let zeros = pipe.queue::<T, VecOut>("zeros", Buffers::single(TILE));
        let cores = pipe.cores_for(out.blocks(TILE).count(), out.element_count() / RARITY);
        pipe.vector_phase(cores.max(1), |core| {
            let end = self.check_starts(core);
            let spare = Span::between(end, self.shape[0]);
            core.for_tiles(
                Blocks::new(1, [spare.len(), self.shape[1]], TILE),
                |core, block| {
                    core.store(
                        &zeros,
                        out.tile(block.with_rows(spare.slice(block.rows()))),
                        0.0,
                    )
                },
            )
        })
    }

    /// Returns the end of the last group.
    fn check_starts(&self, core: Core<B, Vector>) -> Int<B> {
        core.require(
            "the first of `starts`",
            self.starts.read(core, [Int::from(0)]),
            Equal,
            0,
        );
        let [end] = self.fold(core, [0.into()], |core, _, rows, _| {
            core.require(
                "the length of a group in `starts`",
                rows.len(),
                GreaterOrEqual,
                0,
            );
            [rows.end()]
        });
        core.require("the last of `starts`", end, LessOrEqual, self.shape[0]);
        end
    }

    /// Folds over the groups and their rows.
    fn fold<S, const N: usize>(
        &self,
        core: Core<B, S>,
        initial: [Int<B>; N],
        body: impl Fn(Core<B, S>, Int<B>, Span<B>, [Int<B>; N]) -> [Int<B>; N] + Sync,
    ) -> [Int<B>; N] {
        core.fold(self.count, initial, |core, group, carried| {
            body(core, group, self.rows(core, group), carried)
        })
    }

    fn rows<S>(&self, core: Core<B, S>, group: Int<B>) -> Span<B> {
        let [start, end] = [group, group + 1].map(|index| self.starts.read(core, [index]));
        Span::new(start, end - start)
    }

    /// How far into a block's width the columns of `group` start.
    fn skew(&self, group: Int<B>) -> Int<B> {
        match self.is_packed {
            true => group * self.shape[1] % self.block_shape[1],
            false => 0.into(),
        }
    }

    /// The blocks of a group, as if it were `skew` columns wider on the left. They are transposed,
    /// so that those which share a part of its matrix come one after another.
    fn blocks(&self, group: Int<B>, rows: Span<B>) -> Blocks<B> {
        let cols = self.skew(group) + self.shape[1];
        let [height, width] = self.block_shape;
        Blocks::new(1, [cols, rows.len()], [width, height])
    }

    /// About as many blocks as any `starts` can give.
    pub fn most_blocks(&self) -> Int<B> {
        let ([rows, cols], [height, width]) = (self.shape, self.block_shape);
        (rows / height + self.count).min(rows) * cols.div_ceil(width)
    }

    pub fn count_blocks<S>(&self, core: Core<B, S>) -> Int<B> {
        let [count] = self.fold(core, [0.into()], |_, group, rows, [count]| {
            [count + self.blocks(group, rows).count()]
        });
        count
    }

    pub fn find_block<S>(&self, core: Core<B, S>, index: Int<B>) -> Block<B> {
        // The last group whose first block is not after `index`, and that first block.
        let [group, first, _] = self.fold(
            core,
            [0.into(); 3],
            |_, group, rows, [found, first, next]| {
                let is_reached = next.le(index);
                let after = next + self.blocks(group, rows).count();
                [
                    is_reached.select(group, found),
                    is_reached.select(next, first),
                    after,
                ]
            },
        );
        let (rows, skew) = (self.rows(core, group), self.skew(group));
        let transposed = self.blocks(group, rows).get(index - first);
        let (band, skewed) = (transposed.cols(), transposed.rows());
        let cols = Span::between((skewed.start() - skew).max(0), skewed.end() - skew);
        Block::new(group, rows.slice(band), cols)
    }
}
