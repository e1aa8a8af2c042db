//! Attention's plan: block sizes from the shapes and the chip's memories.

mod chip;

use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;

use super::{Attention, Causal};
use crate::MatmulTiling;

/// The block sizes of [`Attention`], to override its own choice.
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

/// All that attention fixes before it runs.
#[derive(Clone, Copy, Debug)]
pub struct AttentionPlan {
    pub(super) tiling: AttentionTiling,
    pub(super) head_size: usize,
    pub(super) value_size: usize,
    /// Whether a task's rows are the heads of a group, so that decoding reads K and V once.
    pub(super) folds_heads: bool,
    pub(super) splitting: Option<Splitting>,
}

/// When queries are too few to occupy the cores, their keys are split too.
#[derive(Clone, Copy, Debug)]
pub(super) struct Splitting {
    /// Split until there are this many tasks,
    pub(super) tasks: usize,
    /// but leave each at least this many keys.
    pub(super) keys: usize,
}

/// The typical shapes that a plan is made for.
struct AttentionSizes {
    matrices: usize,
    group: usize,
    queries: usize,
    keys: usize,
    head_size: usize,
    value_size: usize,
    element: usize,
    mask_element: usize,
    /// How many keys a query sees, if causality or a window makes a band of them.
    band: Option<usize>,
}

impl AttentionPlan {
    pub(super) fn new<T: Float>(
        kernel: &Attention<T>,
        chip: &Chip,
        shapes: &Shapes,
    ) -> Result<Self> {
        let [batches, heads, queries, head_size] = shapes.of("q")?;
        let [_, kv_heads, keys, value_size] = shapes.of("v")?;
        let is_banded = kernel.causal != Causal::None || kernel.window != [None; 2];
        let sizes = AttentionSizes {
            matrices: batches.saturating_mul(kv_heads),
            group: (heads / kv_heads.max(1)).max(1),
            queries,
            keys,
            head_size,
            value_size,
            element: size_of::<T>(),
            mask_element: shapes.find("mask").map_or(0, |mask| mask.dtype().size()),
            band: is_banded
                .then(|| kernel.window[0].map_or(keys, |left| left.saturating_mul(2).min(keys))),
        };
        let plan = if chip.is_cpu() {
            sizes.for_cpu(chip)
        } else {
            sizes.for_chip(chip)
        };
        Ok(Self {
            tiling: kernel.tiling.unwrap_or(plan.tiling),
            ..plan
        })
    }
}

impl AttentionSizes {
    fn for_cpu(&self, chip: &Chip) -> AttentionPlan {
        let folds_heads = self.queries < self.group;
        let (rows, others) = if folds_heads {
            (self.group, self.queries)
        } else {
            (self.queries, self.group)
        };
        // Short blocks waste less beyond the diagonal. Tall ones spread the cost of packing K and V,
        // which only matters once those are too large for the device to keep packed.
        let cache = chip.core_cache();
        let per_row =
            size_of::<f32>().saturating_mul(self.head_size.saturating_add(self.value_size));
        let stay_packed = self.keys.saturating_mul(per_row) <= 3 * cache;
        let tallest = match self.band {
            Some(band) if stay_packed && band == self.keys => (band / 10).clamp(48, 96),
            Some(band) => (band / 10).clamp(48, 192),
            None => 192,
        };
        let blocks = rows.div_ceil(tallest).max(1);
        let queries = rows
            .div_ceil(blocks)
            .next_multiple_of(chip.multiply_block()[0])
            .min(rows.max(1));
        // The scores, the weights and a block each of K and V fit the second-level cache.
        let per_key = per_row.saturating_add(2 * size_of::<f32>() * queries);
        let panel = MatmulTiling::panel_width(chip);
        let keys = (cache * 7 / 8 / per_key / panel).clamp(1, 8) * panel;
        let splitting = Splitting {
            tasks: chip.reduction_tasks(SideKind::Mixed),
            keys: 512,
        };
        let tasks = self.matrices.saturating_mul(others).saturating_mul(blocks);
        let splits = tasks < splitting.tasks && self.keys >= 2 * splitting.keys;
        AttentionPlan {
            tiling: AttentionTiling::new(queries.max(1), keys),
            head_size: self.head_size,
            value_size: self.value_size,
            folds_heads,
            splitting: splits.then_some(splitting),
        }
    }
}
