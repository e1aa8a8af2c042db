//! Attention's block sizes on an Ascend chip, chosen with the emulator's clock.

use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;

use super::{AttentionPlan, AttentionSizes, AttentionTiling, Splitting};

/// A block crosses between the cube and the vector cores three times. With less lead each side
/// waits for the other; more gains nothing.
const LEAD: usize = 2;

/// Queries and keys, the fastest first. Each block of queries reads all of K and V, so height
/// counts for most. Each block of keys sends a product through GM, so length counts next.
const SIZES: [[usize; 2]; 9] = [
    [128, 512],
    [128, 256],
    [96, 256],
    [64, 512],
    [64, 256],
    [32, 512],
    [32, 256],
    [16, 512],
    [16, 128],
];

/// Two such squares of 16-bit numbers fill L0B, and two of their products fill L0C.
const PIECE: usize = 128;

/// The elements of K or V that the slow path holds in UB.
const REPAIRED_ELEMENTS: usize = 1024;

impl AttentionSizes {
    /// Depends on the lengths only through whether this is decoding, so that one emitted source is
    /// right for all of them.
    pub(super) fn for_chip(&self, chip: &Chip) -> AttentionPlan {
        let folds_heads = self.queries.map(|queries| queries == 1);
        let tallest = match folds_heads {
            Some(true) => self.group.next_power_of_two().max(16),
            _ => usize::MAX,
        };
        let sizes = SIZES.into_iter().filter(|&[queries, _]| queries <= tallest);
        let tilings = sizes.map(|[queries, keys]| {
            (AttentionTiling::new(queries, keys).lead(LEAD)).vector_buffers(2)
        });
        let splitting = Splitting::Evenly {
            tasks: chip.reduction_tasks(SideKind::Mixed),
            keys: 512,
            keys_per_row: 32,
        };
        let plan = |tiling: AttentionTiling, [strip, buffers]: [usize; 2]| AttentionPlan {
            folds_heads,
            piece: PIECE.min(tiling.keys.max(self.width())),
            strip,
            q_buffers: buffers,
            product_buffers: buffers,
            repaired_keys: (REPAIRED_ELEMENTS / self.width()).clamp(1, tiling.keys.max(1)),
            splitting: (folds_heads != Some(false)).then_some(splitting),
            ..self.plan(tiling)
        };
        let given = self.options.tiling;
        let tilings = given.into_iter().chain(tilings.filter(|_| given.is_none()));
        let mut plans = tilings.flat_map(|tiling| {
            [[16, 2], [16, 1], [8, 2], [8, 1]].map(|choice| plan(tiling, choice))
        });
        // If even the smallest does not fit, the lowering refuses it with the numbers.
        let smallest = || {
            plan(
                given.unwrap_or(AttentionTiling::new(16, 64).lead(LEAD)),
                [8, 1],
            )
        };
        plans
            .find(|plan| self.fits(chip, plan))
            .unwrap_or_else(smallest)
    }

    fn fits(&self, chip: &Chip, plan: &AttentionPlan) -> bool {
        const F32: usize = size_of::<f32>();
        let AttentionTiling {
            queries,
            keys,
            vector_buffers,
            ..
        } = plan.tiling;
        let [head, value] = [self.head_size, self.value_size]
            .map(|size| size.min(1 << 20).next_multiple_of(chip.fractal_side()));
        let cached = self.cached_element;
        let per_key = vector_buffers * (F32 + cached) + self.mask_element;
        let per_value = plan.product_buffers * (F32 + self.element);
        let strips = plan.strip * (keys * per_key + value * per_value);
        let totals = queries.div_ceil(chip.sub_cores()) * value * F32;
        let l1 = queries * (plan.q_buffers * head + 2 * keys) + 4 * plan.piece * plan.piece;
        // Statistics and the slow path take a little of the room for temporaries.
        strips + totals <= chip.vector_budget() && l1 * cached <= chip.capacity(Memory::L1)
    }
}
