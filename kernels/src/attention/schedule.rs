//! Which queries a task takes, and which keys they can see.
//!
//! How a sequence is cut into tasks and blocks follows from its own lengths alone, so its result
//! does not depend on the rest of the batch.

use tilepipe_tile::expr::Comparison::{Equal, GreaterOrEqual, LessOrEqual};
use tilepipe_tile::prelude::*;
use tilepipe_tile::{Indices, Spans};

use super::Causal;
use super::hidden_blocks::HiddenBlocks;
use super::queries::Queries;
use super::tiling::{AttentionPlan, Splitting};

/// Splits are multiples of this many keys, so that they cut no page of the usual sizes short.
const SPLIT_UNIT: usize = 16;

pub(super) struct Schedule<'p, B: Backend> {
    pub(super) plan: &'p AttentionPlan,
    /// `[B, Hq, Lq, Lk]`. On a paged cache, `Lq` counts the queries of all sequences.
    pub(super) shape: [Int<B>; 4],
    pub(super) kv_heads: Int<B>,
    pub(super) group: Int<B>,
    pub(super) kv_lens: Option<Indices<B>>,
    pub(super) q_starts: Option<Indices<B>>,
    pub(super) hidden: Option<HiddenBlocks<B>>,
    /// The most keys of any sequence.
    pub(super) longest: Int<B>,
    /// The cores that tasks are dealt to in turn, unless they steal them.
    pub(super) dealt_cores: Option<usize>,
}

/// One sequence of the batch, cut into blocks of queries.
pub(super) struct Member<B: Backend> {
    index: Int<B>,
    queries: Span<B>,
    keys: Int<B>,
    pub(super) folds_heads: RuntimeBool<B>,
    /// The rows of each matrix: its queries, or one group's heads if those are folded.
    row_blocks: Spans<B>,
    matrices: Int<B>,
}

/// A block of queries, with the keys that some of them can see or one split of those.
pub(super) struct Task<B: Backend> {
    /// None, if the keys have too few splits to need this task.
    pub(super) queries: Queries<B>,
    pub(super) keys: Span<B>,
    /// Its number among the batch's blocks of queries that may be split.
    pub(super) block: Int<B>,
    pub(super) split: Int<B>,
    pub(super) splits: Int<B>,
}

type Outputs<B, T> = (Global<B, T, Write>, Option<Global<B, f32, Write>>);

impl<'p, B: Backend> Schedule<'p, B> {
    pub(super) fn new<T: Float>(
        plan: &'p AttentionPlan,
        pipe: &Pipe<'_, B>,
        q: &Global<B, T>,
        [sequences, kv_heads, keys]: [Int<B>; 3],
    ) -> Result<Self> {
        let (heads, queries, q_starts, kv_lens) = if plan.options.is_paged {
            let ([queries, heads, _], starts) = (q.shape()?, pipe.indices("q_starts")?);
            starts.require_shape(pipe, &[sequences + 1])?;
            pipe.require(
                "the queries without a sequence",
                sequences.equals(0).select(queries, 0),
                Equal,
                0,
            )?;
            (heads, queries, Some(starts), Some(pipe.indices("kv_lens")?))
        } else {
            let [_, heads, queries, _] = q.shape()?;
            (heads, queries, None, pipe.optional_indices("kv_lens")?)
        };
        (kv_lens.iter()).try_for_each(|lengths| lengths.require_shape(pipe, &[sequences]))?;
        pipe.require("the head size", plan.head_size.into(), GreaterOrEqual, 1)?;
        let group = pipe.named("group", heads / kv_heads.max(1));
        let left_over = heads - group * kv_heads;
        pipe.require(
            "the query heads left over by the key heads",
            left_over,
            Equal,
            0,
        )?;
        let chip = pipe.chip();
        let schedule = Self {
            plan,
            shape: [sequences, heads, queries, keys],
            kv_heads,
            group,
            kv_lens,
            q_starts,
            hidden: None,
            longest: plan.longest.map_or(keys, |longest| keys.min(longest)),
            dealt_cores: (!chip.steals_tasks()).then(|| chip.cube_cores()),
        };
        schedule.require_rows(pipe, q, Some(plan.head_size))?;
        Ok(schedule)
    }

    /// Declares `out` and `lse`.
    pub(super) fn outputs<T: Float>(&self, pipe: &Pipe<'_, B>) -> Result<Outputs<B, T>> {
        let (out, lse) = (pipe.output("out")?, pipe.optional_output("lse")?);
        self.require_rows(pipe, &out, Some(self.plan.value_size))?;
        (lse.iter()).try_for_each(|lse| self.require_rows(pipe, lse, None))?;
        Ok((out, lse))
    }

    /// Refuses a tensor unless it has a row of `width` for each query, or else one element.
    fn require_rows<T: Element, A>(
        &self,
        pipe: &Pipe<'_, B>,
        tensor: &Global<B, T, A>,
        width: Option<usize>,
    ) -> Result<()> {
        let ([sequences, heads, queries, _], last) = (self.shape, width.unwrap_or(0).into());
        let shape = match self.q_starts {
            Some(_) => &[queries, heads, last][..],
            None => &[sequences, heads, queries, last],
        };
        pipe.require_shape(tensor, &shape[..shape.len() - usize::from(width.is_none())])
    }

    pub(super) fn member<S>(&self, core: Core<'_, B, S>, index: Int<B>) -> Member<B> {
        let queries = self.shape[2];
        let queries = self.q_starts.map_or(Span::new(0, queries), |starts| {
            let [start, end] = [index, index + 1].map(|entry| starts.read(core, [entry]));
            core.require("an entry of `q_starts`", end, GreaterOrEqual, start);
            core.require("an entry of `q_starts`", end, LessOrEqual, queries);
            Span::new(start, end - start)
        });
        self.cut(index, queries, self.length(core, index))
    }

    /// The keys that a sequence has.
    pub(super) fn length<S>(&self, core: Core<'_, B, S>, sequence: Int<B>) -> Int<B> {
        let capacity = self.shape[3];
        self.kv_lens.map_or(capacity, |lengths| {
            let length = lengths.read(core, [sequence]);
            core.require("an entry of `kv_lens`", length, GreaterOrEqual, 0);
            core.require("an entry of `kv_lens`", length, LessOrEqual, capacity);
            length
        })
    }

    /// Where a sequence's `query` stands among its keys.
    pub(super) fn position(&self, query: Int<B>, [queries, keys]: [Int<B>; 2]) -> Int<B> {
        match self.plan.options.causal {
            Causal::BottomRight => query + keys - queries,
            Causal::None | Causal::TopLeft => query,
        }
    }

    /// Those of a sequence's `keys` that one of `queries` can reach.
    pub(super) fn visible(&self, queries: &Queries<B>, keys: Int<B>) -> Span<B> {
        let past_last = queries.position + queries.are_heads.select(1, queries.count);
        let [left, right] = self.plan.reach;
        let start = left.map_or(0.into(), |left| (queries.position - left).max(0));
        let end = right.map_or(keys, |right| (past_last + right).min(keys));
        Span::between(start.called("first_visible"), end.called("visible_end"))
    }

    fn cut(&self, index: Int<B>, queries: Span<B>, keys: Int<B>) -> Member<B> {
        let count = queries.len();
        let folds_heads = (self.plan.folds_heads).map_or(count.lt(self.group.max(2)), Into::into);
        Member {
            index,
            queries,
            keys,
            folds_heads,
            row_blocks: folds_heads
                .select(self.group, count)
                .tiles(self.plan.tiling.queries),
            matrices: folds_heads.select(self.kv_heads * count, self.shape[1]),
        }
    }

    /// The longest sequence whose keys may be split. On a paged cache that is one which is decoding.
    pub(super) fn splittable(&self) -> Member<B> {
        let queries = self.q_starts.map_or(self.shape[2], |_| 1.into());
        self.cut(0.into(), Span::new(0, queries), self.longest)
    }

    /// A bound on the keys that one of `member`'s blocks of queries sees.
    pub(super) fn most_visible(&self, member: &Member<B>) -> Int<B> {
        let [Some(left), Some(right)] = self.plan.reach else {
            return member.keys;
        };
        let positions = member.folds_heads.select(1, member.rows());
        member.keys.min(positions + left + right)
    }

    /// Among how many tasks a block of `member`'s queries shares `visible` keys.
    fn splits(&self, member: &Member<B>, visible: Int<B>) -> Int<B> {
        let Some(splitting) = self.plan.splitting else {
            return 1.into();
        };
        let longest = self.splittable();
        let visible = || visible.min(self.most_visible(&longest));
        let splits = match splitting {
            Splitting::Evenly {
                tasks,
                keys,
                keys_per_row,
            } => {
                let wanted = Int::from(tasks).div_ceil(longest.blocks().max(1));
                let shortest = (longest.rows() * keys_per_row).max(keys);
                wanted.min(visible() / shortest)
            }
            Splitting::ByBlock(keys) => visible().div_ceil(keys),
        };
        let splits = splits.max(1);
        member
            .queries
            .len()
            .equals(longest.queries.len())
            .select(splits, 1)
    }

    pub(super) fn most_splits(&self, member: &Member<B>) -> Int<B> {
        self.splits(member, member.keys)
    }

    pub(super) fn split_size(&self, keys: Int<B>, splits: Int<B>) -> Int<B> {
        let unit = match self.plan.splitting {
            Some(Splitting::ByBlock(keys)) => keys,
            _ => SPLIT_UNIT,
        };
        keys.div_ceil(splits).div_ceil(unit) * unit
    }

    /// The blocks of queries that may be split, their most splits, and their most rows.
    pub(super) fn split_shape(&self) -> [Int<B>; 3] {
        let longest = self.splittable();
        let splits = self.most_splits(&longest);
        let blocks = splits.gt(1).select(self.shape[0] * longest.blocks(), 0);
        [blocks, splits, longest.rows()]
    }

    /// The first task of one of those blocks.
    pub(super) fn first_split<S>(&self, core: Core<'_, B, S>, block: Int<B>) -> Task<B> {
        let each = self.splittable().blocks();
        let member = self.member(core, block / each);
        let splits = self.most_splits(&member);
        self.task(core, &member, splits, block % each)
    }

    /// Task `number` of `member`, which has `slots` tasks for each block of queries.
    pub(super) fn task<S>(
        &self,
        core: Core<'_, B, S>,
        member: &Member<B>,
        slots: Int<B>,
        number: Int<B>,
    ) -> Task<B> {
        // Neighbouring tasks take the same keys of neighbouring heads, which may share their pages.
        let (block, split) = match self.plan.splitting {
            Some(_) => (
                number % member.blocks().max(1),
                number / member.blocks().max(1),
            ),
            None => (number, 0.into()),
        };
        let queries = self.queries(member, block);
        let mut visible = self.visible(&queries, member.keys);
        if let Some(hidden) = &self.hidden {
            visible = hidden.trim(core, &queries, visible);
        }
        // Where `slots` was fixed for a whole buffer, the keys that are there may need fewer.
        let is_fixed_for_buffer = self.q_starts.is_none() && self.kv_lens.is_some();
        let splits = match is_fixed_for_buffer || self.hidden.is_some() {
            true => self.splits(member, visible.len()).min(slots),
            false => slots,
        };
        let keys = match self.plan.splitting {
            Some(_) => part(visible, split, self.split_size(visible.len(), splits)),
            None => visible,
        };
        Task {
            queries: Queries {
                count: split.lt(splits).select(queries.count, 0),
                ..queries
            },
            keys,
            block: member.index * member.blocks() + block,
            split,
            splits,
        }
    }

    fn queries(&self, member: &Member<B>, block: Int<B>) -> Queries<B> {
        let (count, queries) = (member.row_blocks.count().max(1), member.queries.len());
        let (place, matrix) = (block % count, block / count);
        // Later queries see more keys. Starting with them leaves the short tasks for the end.
        let mut row_block = count - 1 - place;
        if let Some(cores) = self
            .dealt_cores
            .filter(|_| self.plan.options.causal != Causal::None)
        {
            let turn = (member.index * member.matrices + matrix) / period(cores, count);
            row_block = (turn % 2).equals(0).select(row_block, place);
        }
        let (rows, folds) = (
            member.row_blocks.get(row_block.called("row_block")),
            member.folds_heads,
        );
        let head = folds.select(matrix / queries.max(1) * self.group + rows.start(), matrix);
        let query = folds.select(matrix % queries.max(1), rows.start());
        Queries {
            sequence: member.index,
            kv_head: (head / self.group).called("kv_head"),
            head: head.called("head"),
            query: member.queries.start() + query,
            position: self.position(query, [queries, member.keys]),
            count: rows.len().called("query_count"),
            are_heads: folds,
            is_packed: self.q_starts.is_some(),
        }
    }
}

impl<B: Backend> Member<B> {
    pub(super) fn blocks(&self) -> Int<B> {
        self.matrices * self.row_blocks.count()
    }

    /// The rows of its tallest block.
    fn rows(&self) -> Int<B> {
        self.row_blocks.get(0.into()).len()
    }
}

/// Part number `index` of `span`, cut into parts of `size`. It is empty beyond the end.
pub(super) fn part<B: Backend>(span: Span<B>, index: Int<B>, size: Int<B>) -> Span<B> {
    let skipped = (index * size).min(span.len());
    Span::new(span.start() + skipped, (span.len() - skipped).min(size))
}

/// After how many matrices of `blocks` row blocks each core gets the same rows again, when tasks
/// are dealt in turn. Unless the order changes then, the same cores always get the long causal rows.
fn period<B: Backend>(cores: usize, blocks: Int<B>) -> Int<B> {
    let divisors = (2..=cores).filter(|&divisor| cores.is_multiple_of(divisor));
    divisors.fold(cores.into(), |period, divisor| {
        (blocks % divisor).equals(0).select(cores / divisor, period)
    })
}
