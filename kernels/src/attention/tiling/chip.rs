//! Attention's block sizes on an Ascend chip, chosen with the emulator's clock.

use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;

use super::{AttentionPlan, AttentionSizes, AttentionTiling, Splitting};

/// A block crosses between the cube and the vector cores three times. With less lead each side
/// waits for the other, which costs a third; more gains nothing.
const LEAD: usize = 2;

/// Queries and keys, the fastest first. Each block of queries reads all of K and V, so height
/// counts for most. More keys save vector work, but leave its temporaries too little room.
const SIZES: [[usize; 2]; 10] = [
    [128, 128],
    [96, 128],
    [80, 128],
    [64, 128],
    [64, 64],
    [32, 128],
    [32, 64],
    [16, 128],
    [16, 64],
    [16, 32],
];

impl AttentionSizes {
    /// Depends on the lengths only through whether this is decoding, so that one emitted source is
    /// right for all of them.
    pub(super) fn for_chip(&self, chip: &Chip) -> AttentionPlan {
        let is_decoding = self.queries == 1;
        let sizes = SIZES.into_iter();
        let sizes = sizes.filter(|&[queries, _]| !is_decoding || queries == 16);
        let mut candidates = sizes.flat_map(|[queries, keys]| {
            let tiling = AttentionTiling::new(queries, keys).lead(LEAD);
            [2, 1].map(|buffers| tiling.vector_buffers(buffers))
        });
        // If even the smallest does not fit, the lowering refuses it with the numbers.
        let tiling = candidates.find(|tiling| self.fits(chip, tiling));
        let tiling = tiling.unwrap_or(AttentionTiling::new(16, 16).lead(LEAD));
        let splitting = Splitting {
            tasks: chip.reduction_tasks(SideKind::Mixed),
            keys: 512,
        };
        AttentionPlan {
            tiling,
            head_size: self.head_size,
            value_size: self.value_size,
            folds_heads: is_decoding,
            splitting: is_decoding.then_some(splitting),
        }
    }

    fn fits(&self, chip: &Chip, tiling: &AttentionTiling) -> bool {
        const F32: usize = size_of::<f32>();
        let AttentionTiling {
            queries,
            keys,
            vector_buffers,
            ..
        } = *tiling;
        let [head, value] = [self.head_size, self.value_size]
            .map(|size| size.min(1 << 20).next_multiple_of(chip.fractal_side()));
        let per_key = vector_buffers * (F32 + self.element) + self.mask_element;
        // Decoding splits the keys, and so has a queue for partial totals.
        let per_value = (2 + usize::from(self.queries == 1)) * F32 + self.element;
        let statistics = 8 * F32;
        let ub =
            queries.div_ceil(chip.sub_cores()) * (keys * per_key + value * per_value + statistics);
        let l1 = self.element * (queries * head + 2 * keys * (head + value + queries));
        ub <= chip.vector_budget()
            && l1 <= chip.capacity(Memory::L1)
            && queries * keys.max(value) * F32 <= chip.capacity(Memory::L0C)
    }
}
