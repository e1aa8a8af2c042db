//! Attention's block sizes on a CPU.

use tilepipe_tile::prelude::*;

use super::{AttentionPlan, AttentionSizes, AttentionTiling, Causal, Lanes, Splitting};
use crate::MatmulTiling;
use crate::window::even_part;

/// Few rows make few scores, so their blocks can be long.
const FOLDED_KEYS: usize = 2048;

/// With fewer rows a product is computed another way, and would be rounded differently.
const SHORTEST_BLOCK: usize = 24;

/// With this many tasks each, the cores lose little by an uneven share.
const TASKS_PER_CORE: usize = 4;

/// Up to this many multiply-adds for each head of K, a task of the flash kernel costs too much.
const SHORT_PRODUCTS: usize = 1 << 20;

/// The elements that a task on short sequences touches.
const SHORT_ELEMENTS: usize = 64 << 10;

/// This many short heads repay a task, and lie closer together than sequences do.
const AMPLE_HEADS: usize = 16;

/// Searching a mask pays from the first of these numbers of keys, and is exact up to the second.
const SEARCHED_KEYS: std::ops::Range<usize> = 256..1 << 24;

impl AttentionSizes {
    pub(super) fn for_cpu(&self, chip: &Chip) -> AttentionPlan {
        let longest = (self.options.longest).map_or(self.keys, |longest| longest.min(self.keys));
        if let Some(lanes) = self.lanes(longest) {
            return AttentionPlan {
                longest: Some(longest),
                lanes: Some(lanes),
                ..self.plan(AttentionTiling::new(lanes.rows, self.keys))
            };
        }
        let folds_heads = self.queries.map(|queries| queries < self.group.max(2));
        let rows = match folds_heads {
            Some(true) => Some(self.group),
            _ => self.queries,
        };
        let tallest = self.tallest_block(chip);
        let even = |rows: usize, blocks: usize| {
            let height = rows.div_ceil(blocks.max(1));
            (height.next_multiple_of(chip.multiply_block()[0])).clamp(1, rows.max(1))
        };
        let height = rows.map_or(tallest, |rows| even(rows, rows.div_ceil(tallest)));
        // The scores, the weights and a block each of K and V fit the second-level cache.
        let per_key = self
            .bytes_per_key()
            .saturating_add(2 * size_of::<f32>() * height);
        let panel = MatmulTiling::panel_width(chip);
        let keys = (chip.core_cache() * 7 / 8 / per_key / panel).clamp(1, 8) * panel;
        let is_decoding = self.options.tiling.is_none() && self.group <= SHORTEST_BLOCK;
        let folded_keys = if is_decoding { FOLDED_KEYS } else { keys };
        let block = if folds_heads == Some(false) {
            keys
        } else {
            folded_keys
        };
        let splits = longest > block && self.lacks_tasks(chip, rows, [height, block]);

        let see_same_keys = self.band().is_none() && !self.searches_mask() && !splits;
        let height = match rows.filter(|_| see_same_keys && folds_heads == Some(false)) {
            Some(rows) => self.height_for_cores(chip, rows, height),
            None => height,
        };
        let tiling = AttentionTiling::new(height, keys);
        let plain = self.plan(self.options.tiling.unwrap_or(tiling));
        let folded_keys = self.options.tiling.map_or(folded_keys, |given| given.keys);
        AttentionPlan {
            folds_heads,
            folded_keys,
            piece: plain.piece.max(folded_keys),
            splitting: splits.then_some(Splitting::ByBlock(block)),
            skips_hidden_blocks: self.searches_mask(),
            longest: Some(longest),
            ..plain
        }
    }

    /// Whether one sequence leaves cores idle unless each block of its keys is a task. It must have so
    /// few rows that the results of those tasks take less memory than V.
    fn lacks_tasks(&self, chip: &Chip, rows: Option<usize>, [height, keys]: [usize; 2]) -> bool {
        let (queries, cores) = (self.queries.unwrap_or(1), chip.host_cores());
        let rows = rows.unwrap_or(self.group).max(1);
        let matrices = self.heads.saturating_mul(queries) / rows;
        let tasks = matrices.saturating_mul(rows.div_ceil(height));
        let is_uneven = tasks < TASKS_PER_CORE * cores && !tasks.is_multiple_of(cores);
        is_uneven && queries.saturating_mul(self.group) <= keys / 2 && self.options.tiling.is_none()
    }

    /// Shorter blocks give a large CPU enough tasks. If all see the same keys, and none gets very
    /// short, each of the `rows` is still computed as in blocks of `height`.
    fn height_for_cores(&self, chip: &Chip, rows: usize, height: usize) -> usize {
        let matrices = self.sequences.saturating_mul(self.heads).max(1);
        let wanted = (chip.host_cores().div_ceil(matrices)).min(rows / SHORTEST_BLOCK);
        let ends_tall = |height: usize| (rows - 1) % height + 1 >= SHORTEST_BLOCK;
        if rows.div_ceil(height) >= wanted || !ends_tall(height) {
            return height;
        }
        let blocks = (rows.div_ceil(height)..=wanted).rev();
        let mut heights = blocks.map(|blocks| rows.div_ceil(blocks));
        heights
            .find(|&shorter| ends_tall(shorter))
            .unwrap_or(height)
    }

    /// How to take several heads or sequences at once, if that is faster than a task for each. Whether
    /// it is follows from one head's shape, so that no result depends on the batch.
    fn lanes(&self, longest: usize) -> Option<Lanes> {
        let queries = self.queries?;
        let (rows, width) = (
            queries.checked_mul(self.group)?,
            self.bytes_per_key() / size_of::<f32>(),
        );
        // Transposing K costs as much as multiplying by this many rows.
        let extra_rows = if rows == 1 { 0 } else { 6 };
        let products = self
            .keys
            .checked_mul(width)?
            .checked_mul(rows.saturating_add(extra_rows))?;
        let is_plain = !self.has_sinks && self.options.tiling.is_none();
        if !is_plain || rows * self.keys * self.value_size == 0 || products > SHORT_PRODUCTS {
            return None;
        }
        let kv_heads = self.heads / self.group;
        let axis = usize::from(self.heads >= self.sequences.min(AMPLE_HEADS));
        let height = [queries, rows][axis];
        let elements = longest * width + height * (2 * longest + width);
        let count = even_part([self.sequences, kv_heads][axis], SHORT_ELEMENTS / elements);
        Some(Lanes {
            axis,
            count,
            rows: count * height,
            has_one_row: rows == 1,
        })
    }

    /// Short blocks waste less beyond the diagonal. Tall ones spread the cost of packing K and V,
    /// which matters unless the device can keep those packed.
    fn tallest_block(&self, chip: &Chip) -> usize {
        let stay_packed = self.keys.saturating_mul(self.bytes_per_key()) <= 3 * chip.core_cache();
        match self.band() {
            _ if self.options.is_paged => 96,
            Some(band) if stay_packed && band == self.keys => (band / 10).clamp(48, 96),
            Some(band) => (band / 10).clamp(48, 192),
            None if self.searches_mask() && !self.options.mask_repeats[2] => 96,
            None => 192,
        }
    }

    /// How many keys a query sees, if causality or a window makes a band of them.
    fn band(&self) -> Option<usize> {
        let (causal, window) = (self.options.causal, self.options.window);
        let width = window[0].map_or(self.keys, |left| left.saturating_mul(2).min(self.keys));
        (causal != Causal::None || window != [None; 2]).then_some(width)
    }

    fn searches_mask(&self) -> bool {
        self.mask_element > 0 && SEARCHED_KEYS.contains(&self.keys)
    }

    /// Of K and V, once they are packed.
    fn bytes_per_key(&self) -> usize {
        size_of::<f32>().saturating_mul(self.head_size.saturating_add(self.value_size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Attention;

    fn plan_for_64_cores(q: [usize; 4], v: [usize; 4]) -> AttentionPlan {
        let chip = Chip::cpu(32 << 10, 1 << 20).with_multiply_block([6, 16]);
        let shapes = Shapes::new()
            .input("q", DType::F32, &q)
            .input("v", DType::F32, &v);
        (Attention::<f32>::new().plan(&chip.with_host_cores(64), &shapes)).unwrap()
    }

    #[test]
    fn bert_has_a_task_for_nearly_each_of_64_cores() {
        let plan = plan_for_64_cores([1, 12, 128, 64], [1, 12, 128, 64]);
        assert!(
            12 * 128_usize.div_ceil(plan.tiling.queries) >= 60,
            "{plan:?}"
        );
    }

    #[test]
    fn a_long_decode_has_a_task_for_each_of_64_cores() {
        let plan = plan_for_64_cores([1, 32, 1, 128], [1, 8, 16384, 128]);
        let is_enough = |keys| 8 * (16384 / keys) >= 64;
        assert!(
            matches!(plan.splitting, Some(Splitting::ByBlock(keys)) if is_enough(keys)),
            "{plan:?}"
        );
    }
}
