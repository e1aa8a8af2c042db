//! Which queries a task takes, and which keys they can see.

use tilepipe_tile::Indices;
use tilepipe_tile::Spans;
use tilepipe_tile::expr::Comparison::{Equal, GreaterOrEqual};
use tilepipe_tile::prelude::*;

use super::tiling::AttentionPlan;
use super::{Attention, Causal};

/// Further than any key can be from a query, and small enough never to overflow.
const FURTHEST: usize = 1 << 48;

/// Multiply-adds that cost about as much as light vector work on one element.
const MULTIPLIES_PER_ELEMENT: usize = 16;

pub(super) struct Schedule<B: Backend> {
    /// `[B, Hq, Lq, Lk]`
    pub(super) shape: [Int<B>; 4],
    /// How far before and after its position a query sees.
    pub(super) reach: [Option<usize>; 2],
    kv_lens: Option<Indices<B>>,
    ends_at_last_key: bool,
    folds_heads: bool,
    keys_per_block: usize,
    group: Int<B>,
    /// Blocks of rows: of queries, or of one group's heads when they are folded.
    row_blocks: Spans<B>,
    /// The order of the row blocks is reversed after this many matrices, to even out the cores' loads.
    turn: Option<Int<B>>,
    pub(super) query_blocks: Int<B>,
    pub(super) splits: Int<B>,
    elements: Int<B>,
}

/// The rows of one task: consecutive queries of a head, or one query in consecutive heads of a
/// group, which share their keys.
pub(super) struct Queries<B: Backend> {
    batch: Int<B>,
    kv_head: Int<B>,
    head: Int<B>,
    query: Int<B>,
    pub(super) count: Int<B>,
    pub(super) are_heads: bool,
}

/// The blocks of keys that some of a task's queries can see.
pub(super) struct Keys<B: Backend> {
    matrix: [Int<B>; 2],
    blocks: Spans<B>,
    position: Int<B>,
}

/// One of [`Keys`].
pub(super) struct KeyBlock<B: Backend> {
    matrix: [Int<B>; 2],
    pub(super) step: Int<B>,
    pub(super) span: Span<B>,
    /// Where the task's first query stands among all keys.
    pub(super) position: Int<B>,
}

impl<B: Backend> Schedule<B> {
    pub(super) fn new<T: Float>(
        kernel: &Attention<T>,
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
        [q, k, v]: [&Global<B, T>; 3],
    ) -> Result<Self> {
        let ([batches, heads, queries, _], [_, kv_heads, keys, _]) = (q.shape()?, k.shape()?);
        pipe.require_shape(q, &[batches, heads, queries, plan.head_size.into()])?;
        pipe.require_shape(k, &[batches, kv_heads, keys, plan.head_size.into()])?;
        pipe.require_shape(v, &[batches, kv_heads, keys, plan.value_size.into()])?;
        pipe.require("the head size", plan.head_size.into(), GreaterOrEqual, 1)?;
        let group = pipe.named("group", heads / kv_heads.max(1));
        pipe.require(
            "the query heads left over by the key heads",
            heads - group * kv_heads,
            Equal,
            0,
        )?;
        let kv_lens = pipe.optional_indices("kv_lens")?;
        kv_lens
            .iter()
            .try_for_each(|lengths| lengths.require_shape(pipe, &[batches]))?;

        let (rows, others) = if plan.folds_heads {
            (group, kv_heads * queries)
        } else {
            (queries, heads)
        };
        let row_blocks = rows.tiles(plan.tiling.queries);
        pipe.named("row_blocks", row_blocks.count());
        let query_blocks = pipe.named("query_blocks", batches * others * row_blocks.count());
        let splits = plan.splitting.map_or(1.into(), |splitting| {
            let wanted = Int::from(splitting.tasks).div_ceil(query_blocks.max(1));
            pipe.named("splits", wanted.min(keys / splitting.keys).max(1))
        });
        let [left, right] = kernel
            .window
            .map(|side| side.filter(|&side| side < FURTHEST));
        let is_causal = kernel.causal != Causal::None;
        let is_uneven = is_causal && !plan.folds_heads && !pipe.chip().steals_tasks();
        // A row of keys costs its trip from memory even if few queries use it.
        let row_cost = (queries * group).max(8) * (plan.head_size + plan.value_size);
        Ok(Self {
            shape: [batches, heads, queries, keys],
            reach: [left, if is_causal { Some(0) } else { right }],
            kv_lens,
            ends_at_last_key: kernel.causal == Causal::BottomRight,
            folds_heads: plan.folds_heads,
            keys_per_block: plan.tiling.keys,
            group,
            row_blocks,
            turn: is_uneven.then(|| pipe.named("turn", period(pipe.chip(), row_blocks.count()))),
            query_blocks,
            splits,
            elements: batches * kv_heads * keys * row_cost / MULTIPLIES_PER_ELEMENT,
        })
    }

    /// Each block of queries is one task for each split of its keys.
    pub(super) fn tasks(&self) -> Int<B> {
        self.query_blocks * self.splits
    }

    pub(super) fn cores(&self, pipe: &Pipe<'_, B>) -> Int<B> {
        pipe.cores_for(self.tasks(), self.elements)
    }

    pub(super) fn queries(&self, task: Int<B>) -> Queries<B> {
        self.query_block(task / self.splits)
    }

    pub(super) fn query_block(&self, index: Int<B>) -> Queries<B> {
        let [_, heads, queries, _] = self.shape;
        let count = self.row_blocks.count();
        let (place, rest) = (index % count, index / count);
        // Later queries see more keys. Starting with them leaves the short tasks for the end.
        let from_last = count - 1 - place;
        let block = (self.turn).map_or(from_last, |turn| {
            (rest / turn % 2).equals(0).select(from_last, place)
        });
        let rows = self.row_blocks.get(block);
        let (batch, head, query) = if self.folds_heads {
            let first_head = rest / queries * self.group;
            (
                first_head / heads,
                first_head % heads + rows.start(),
                rest % queries,
            )
        } else {
            (rest / heads, rest % heads, rows.start())
        };
        let kv_head = head / self.group;
        Queries {
            batch,
            kv_head,
            head,
            query,
            count: rows.len(),
            are_heads: self.folds_heads,
        }
    }

    /// Leaves out the keys that causality, the window or `kv_lens` hide from all of `queries`.
    pub(super) fn keys(
        &self,
        core: Core<'_, B, Mixed>,
        queries: &Queries<B>,
        task: Int<B>,
    ) -> Keys<B> {
        let [_, _, query_count, key_count] = self.shape;
        let length = self
            .kv_lens
            .map_or(key_count, |lengths| lengths.read(core, [queries.batch]));
        let position = if self.ends_at_last_key {
            queries.query + length - query_count
        } else {
            queries.query
        };
        let past_last = if queries.are_heads {
            position + 1
        } else {
            position + queries.count
        };
        let start = self.reach[0].map_or(0.into(), |left| (position - left).max(0));
        let end = self.reach[1].map_or(length, |right| (past_last + right).min(length));
        let mine = Span::between(start, end).piece(task % self.splits, self.splits);
        Keys {
            matrix: [queries.batch, queries.kv_head],
            blocks: mine.tiles(self.keys_per_block),
            position,
        }
    }
}

/// After how many matrices of `blocks` row blocks each core gets the same rows again, when tasks
/// are dealt in turn. Unless the order changes then, the same cores always get the long causal rows.
fn period<B: Backend>(chip: &Chip, blocks: Int<B>) -> Int<B> {
    let cores = chip.cube_cores();
    let divisors = (2..=cores).filter(|&divisor| cores.is_multiple_of(divisor));
    divisors.fold(cores.into(), |period, divisor| {
        (blocks % divisor).equals(0).select(cores / divisor, period)
    })
}

impl<B: Backend> Queries<B> {
    /// These queries' rows of a `[B, Hq, Lq, _]` tensor.
    pub(super) fn rows_of<T: Element, A>(
        &self,
        tensor: &Global<B, T, A>,
    ) -> View<'static, B, T, Gm, A> {
        if self.are_heads {
            tensor
                .across([1, 3], [self.batch, self.query])
                .rows(Span::new(self.head, self.count))
        } else {
            tensor
                .at([self.batch, self.head])
                .rows(Span::new(self.query, self.count))
        }
    }

    /// These queries' elements of a `[B, Hq, Lq]` tensor, as one row.
    pub(super) fn elements_of<T: Element, A>(
        &self,
        tensor: &Global<B, T, A>,
    ) -> View<'static, B, T, Gm, A> {
        if self.are_heads {
            tensor
                .across([2, 1], [self.batch])
                .row(self.query)
                .cols(Span::new(self.head, self.count))
        } else {
            tensor
                .at([self.batch])
                .row(self.head)
                .cols(Span::new(self.query, self.count))
        }
    }
}

impl<B: Backend> Clone for Keys<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend> Copy for Keys<B> {}

impl<B: Backend> Sequence<B> for Keys<B> {
    type Item = KeyBlock<B>;

    fn count(self) -> Int<B> {
        self.blocks.count()
    }

    fn get(self, step: Int<B>) -> KeyBlock<B> {
        KeyBlock {
            matrix: self.matrix,
            step,
            span: self.blocks.get(step),
            position: self.position,
        }
    }
}

impl<B: Backend> KeyBlock<B> {
    pub(super) fn count(&self) -> Int<B> {
        self.span.len()
    }

    /// These keys' rows of `k` or `v`.
    pub(super) fn rows_of<T: Element>(
        &self,
        tensor: &Global<B, T>,
    ) -> View<'static, B, T, Gm, Read> {
        tensor.at(self.matrix).rows(self.span)
    }
}
