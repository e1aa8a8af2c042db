//! Attention's plan: block sizes from the shapes and the chip's memories.

mod chip;
mod cpu;

use tilepipe_tile::prelude::*;

use super::{Causal, Options};

/// The block sizes of [`Attention`](super::Attention), to override its own choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttentionTiling {
    pub(super) queries: usize,
    pub(super) keys: usize,
    pub(super) lead: usize,
    pub(super) vector_buffers: usize,
}

impl AttentionTiling {
    /// Blocks of `queries × keys` scores, with no overlap between blocks.
    pub fn new(queries: usize, keys: usize) -> Self {
        Self {
            queries,
            keys,
            lead: 0,
            vector_buffers: 1,
        }
    }

    /// How many blocks of keys are scored ahead of the one being accumulated. At most 14 count,
    /// because a cross-core flag counts to 15.
    #[must_use]
    pub fn lead(self, lead: usize) -> Self {
        Self {
            lead: lead.min(14),
            ..self
        }
    }

    /// The number of UB buffers for scores, and for weights.
    #[must_use]
    pub fn vector_buffers(self, vector_buffers: usize) -> Self {
        Self {
            vector_buffers,
            ..self
        }
    }
}

/// Further than any key can be from a query, and small enough never to overflow.
const FURTHEST: usize = 1 << 48;

/// All that attention fixes before it runs.
#[derive(Clone, Copy, Debug)]
pub struct AttentionPlan {
    pub(super) options: Options,
    pub(super) tiling: AttentionTiling,
    pub(super) head_size: usize,
    pub(super) value_size: usize,
    /// The typical `Lk`.
    pub(super) keys: usize,
    /// How far before and after its position a query sees.
    pub(super) reach: [Option<usize>; 2],
    /// Whether a task's rows are the heads of a group, unless each sequence decides that itself.
    pub(super) folds_heads: Option<bool>,
    /// The keys in a block, when heads are folded.
    pub(super) folded_keys: usize,
    /// The side of the squares in which the cube takes K and V.
    pub(super) piece: usize,
    /// The rows that a vector core takes at a time.
    pub(super) strip: usize,
    pub(super) q_buffers: usize,
    pub(super) product_buffers: usize,
    /// The keys that the slow path takes at a time.
    pub(super) repaired_keys: usize,
    pub(super) splitting: Option<Splitting>,
    pub(super) skips_hidden_blocks: bool,
    /// The most keys of any sequence, if the plan is for one launch.
    pub(super) longest: Option<usize>,
    /// Set for sequences that are too short for a task each.
    pub(super) lanes: Option<Lanes>,
}

/// A tile has the queries of `count` sequences (`axis` 0) or groups of heads (`axis` 1).
#[derive(Clone, Copy, Debug)]
pub(super) struct Lanes {
    pub(super) axis: usize,
    pub(super) count: usize,
    /// The most rows of a tile.
    pub(super) rows: usize,
    /// Whether each head of K serves a single query.
    pub(super) has_one_row: bool,
}

/// When a sequence's queries are too few to occupy the cores, its keys are split too.
#[derive(Clone, Copy, Debug)]
pub(super) enum Splitting {
    Evenly {
        /// Split until the sequence has this many tasks,
        tasks: usize,
        /// but leave each at least this many keys,
        keys: usize,
        /// and this many for each of its rows, whose results must be merged.
        keys_per_row: usize,
    },
    /// Each block of this many keys is a task. Merging those repeats the steps of one task that takes
    /// all blocks, so the result keeps its bits.
    ByBlock(usize),
}

/// The typical shapes that a plan is made for.
struct AttentionSizes {
    options: Options,
    sequences: usize,
    heads: usize,
    group: usize,
    /// In each sequence, unless they differ.
    queries: Option<usize>,
    keys: usize,
    head_size: usize,
    value_size: usize,
    /// The bytes of an element of `out`, of K and V, and of the mask.
    element: usize,
    cached_element: usize,
    mask_element: usize,
    has_sinks: bool,
}

impl AttentionPlan {
    pub(super) fn new(
        options: &Options,
        [dtype, cached]: [DType; 2],
        chip: &Chip,
        shapes: &Shapes,
    ) -> Result<Self> {
        let (sequences, heads, queries, head_size, [kv_heads, keys, value_size]);
        if options.is_paged {
            let (page, cached_heads, width, pages);
            [_, heads, head_size] = shapes.of("q")?;
            [_, page, cached_heads, width] = shapes.of("v_cache")?;
            [sequences, pages] = shapes.of("block_table")?;
            [kv_heads, keys, value_size] = [cached_heads, page.saturating_mul(pages), width];
            queries = None;
        } else {
            let length;
            [sequences, heads, length, head_size] = shapes.of("q")?;
            [_, kv_heads, keys, value_size] = shapes.of("v")?;
            queries = Some(length);
        }
        let sizes = AttentionSizes {
            options: *options,
            sequences,
            heads,
            group: (heads / kv_heads.max(1)).max(1),
            queries,
            keys,
            head_size,
            value_size,
            has_sinks: shapes.find("sinks").is_some(),
            element: dtype.size(),
            cached_element: cached.size(),
            mask_element: shapes.find("mask").map_or(0, |mask| mask.dtype().size()),
        };
        Ok(if chip.is_cpu() {
            sizes.for_cpu(chip)
        } else {
            sizes.for_chip(chip)
        })
    }

    pub(super) fn scale(&self) -> f32 {
        (self.options.scale).unwrap_or((self.head_size as f64).sqrt().recip() as f32)
    }

    /// The most keys in a block.
    pub(super) fn most_keys(&self) -> usize {
        self.tiling.keys.max(self.folded_keys)
    }

    /// The most rows of a task that one vector core has.
    pub(super) fn share<B: Backend>(&self, pipe: &Pipe<'_, B>) -> usize {
        self.tiling.queries.div_ceil(pipe.sub_cores())
    }
}

impl AttentionSizes {
    /// A plan that takes each block whole, and never splits the keys.
    fn plan(&self, tiling: AttentionTiling) -> AttentionPlan {
        let Options { causal, window, .. } = self.options;
        let [left, right] = window.map(|side| side.filter(|&side| side < FURTHEST));
        AttentionPlan {
            options: self.options,
            tiling,
            head_size: self.head_size,
            value_size: self.value_size,
            keys: self.keys,
            reach: [
                left,
                if causal == Causal::None {
                    right
                } else {
                    Some(0)
                },
            ],
            folds_heads: None,
            folded_keys: tiling.keys,
            piece: tiling.keys.max(self.width()),
            strip: tiling.queries,
            q_buffers: 1,
            product_buffers: 1,
            repaired_keys: tiling.keys,
            splitting: None,
            skips_hidden_blocks: false,
            longest: None,
            lanes: None,
        }
    }

    fn width(&self) -> usize {
        self.head_size.max(self.value_size).max(1)
    }
}
