//! Attention's block sizes on a CPU.

use tilepipe_tile::prelude::*;

use super::{AttentionPlan, AttentionSizes, AttentionTiling, Causal, Lanes, Options, Splitting};
use crate::MatmulTiling;

/// Few rows make few scores, so their blocks can be long.
const FOLDED_KEYS: usize = 1024;

/// With fewer rows a product is computed another way, and would be rounded differently.
const SHORTEST_BLOCK: usize = 24;

/// The same on every CPU, since splits change the rounding.
const SPLITTING: Splitting = Splitting {
    tasks: 64,
    keys: 320,
    keys_per_row: 16,
};

/// The most short sequences in a tile.
const LANES: usize = 32;

/// Roughly what a task of the flash kernel costs beside its arithmetic.
const TASK_NANOSECONDS: usize = 2500;

/// Searching a mask pays from the first of these numbers of keys, and is exact up to the second.
const SEARCHED_KEYS: std::ops::Range<usize> = 256..1 << 24;

impl AttentionSizes {
    pub(super) fn for_cpu(&self, chip: &Chip) -> AttentionPlan {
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
        let longest = self
            .options
            .longest
            .map_or(self.keys, |longest| longest.min(self.keys));
        let shortest_split = SPLITTING
            .keys
            .max(SPLITTING.keys_per_row * rows.map_or(1, |_| height));
        let splits = longest >= 2 * shortest_split;

        let see_same_keys = self.band().is_none() && !self.searches_mask() && !splits;
        let height = match rows.filter(|_| see_same_keys && folds_heads == Some(false)) {
            Some(rows) => self.height_for_cores(chip, rows, height),
            None => height,
        };
        let tiling = AttentionTiling::new(height, keys);
        let is_decoding = self.options.tiling.is_none() && self.group <= SHORTEST_BLOCK;
        let plain = self.plan(self.options.tiling.unwrap_or(tiling));
        let folded_keys = if is_decoding {
            FOLDED_KEYS
        } else {
            plain.tiling.keys
        };
        AttentionPlan {
            folds_heads,
            folded_keys,
            piece: plain.piece.max(folded_keys),
            splitting: splits.then_some(SPLITTING),
            skips_hidden_blocks: self.searches_mask(),
            longest: Some(longest),
            lanes: self.lanes(longest),
            ..plain
        }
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

    /// How to take many sequences of up to `keys` at once, if that is faster than a task for each.
    fn lanes(&self, keys: usize) -> Option<Lanes> {
        let Options {
            softcap, tiling, ..
        } = self.options;
        let is_plain = self.mask_element == 0 && !self.has_sinks && softcap.is_none();
        let queries = self
            .queries
            .filter(|_| is_plain && tiling.is_none() && self.keys <= 4096)?;
        let axis = usize::from(self.group == 1 && self.heads > self.sequences);
        let count = [self.sequences, self.heads][axis].clamp(1, LANES);
        // Rough nanoseconds for each query and key of a head.
        let pair = self.bytes_per_key() / 96 + 4 + 300 / count;
        let pairs = queries.saturating_mul(keys.max(1));
        let tasks = queries.clamp(1, self.group);
        let all = pairs.saturating_mul(pair).saturating_mul(self.group);
        (all < tasks * TASK_NANOSECONDS).then_some(Lanes { axis, count })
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
        let plan = plan_for_64_cores([1, 32, 1, 128], [1, 8, 4096, 128]);
        let Splitting { tasks, keys, .. } = plan.splitting.unwrap();
        assert!(tasks.min(8 * (4096 / keys)) >= 64, "{plan:?}");
    }
}
