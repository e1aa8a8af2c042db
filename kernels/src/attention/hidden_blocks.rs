//! A first phase that finds the keys which a mask hides from a whole block of queries.

use tilepipe_tile::prelude::*;

use super::queries::Queries;
use super::scoring::{HIDDEN, Mask};
use super::tiling::AttentionPlan;

/// Tables with a line for each block of queries, or one for all blocks that share their mask.
pub(super) struct HiddenBlocks<B: Backend> {
    /// `[sequence, head, block, 2]`: the first key that some query sees, and the end of the last.
    bounds: Global<B, i32, ReadWrite>,
    /// `[sequence, head, block, key]`: how many keys up to this one some query sees.
    counts: Global<B, f32, ReadWrite>,
    /// The queries in a block. It is 1 for folded heads, which all share a line.
    height: usize,
}

impl<B: Backend> HiddenBlocks<B> {
    pub(super) fn find<T: Float>(
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
        mask: &Mask<B, T>,
    ) -> Result<Option<Self>> {
        match mask {
            Mask::Visible(mask, _) if plan.skips_hidden_blocks => {
                Self::search(plan, pipe, mask, &|core, seen, mask| {
                    core.col_max(seen, select(mask, 1.0, 0.0));
                })
            }
            Mask::Additive(mask, _) if plan.skips_hidden_blocks => {
                Self::search(plan, pipe, mask, &|core, seen, mask| {
                    core.col_max(seen, select(mask.differs(HIDDEN), 1.0, 0.0));
                })
            }
            _ => Ok(None),
        }
    }

    fn search<M: Element>(
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
        mask: &Global<B, M>,
        mark_seen: MarkSeen<'_, B, M>,
    ) -> Result<Option<Self>> {
        let [shape @ .., keys] = mask.shape::<4>()?;
        let repeats = plan.options.mask_repeats;
        let [sequences, heads, queries] = [0, 1, 2].map(|axis| match repeats[axis] {
            true => shape[axis].min(1),
            false => shape[axis],
        });
        let folds = plan.folds_heads == Some(true);
        let (height, matrices) = if folds {
            (1, 1.into())
        } else {
            (plan.tiling.queries, heads)
        };
        let blocks = queries.tiles(height);
        let table = |last| [sequences, matrices, blocks.count(), last];
        let found = Self {
            bounds: pipe.workspace("seen_bounds", &table(2.into()))?,
            counts: pipe.workspace("seen_counts", &table(keys))?,
            height,
        };
        // Only a CPU gets here, where a tile is a view of any size.
        let queue = pipe.queue::<M, VecIn>("mask_rows", [i32::MAX as usize, plan.keys]);
        let counts_queue = pipe.queue::<f32, VecOut>("counts", [1, plan.keys]);
        let (seen, least) = (
            pipe.scratch("seen", [1, plan.keys]),
            pipe.scratch("least", [1, 1]),
        );
        let bound = pipe.scratch::<i32>("bound", [1, 1]);
        let lines = sequences * matrices * blocks.count();
        let cores = pipe.cores_for(lines, sequences * heads * queries * keys);
        pipe.vector_phase(cores, |core| {
            core.for_tiles(lines, |core, line| {
                let (matrix, block) = (line / blocks.count(), line % blocks.count());
                let place = [matrix / matrices, matrix % matrices];
                let rows = match folds {
                    true => mask
                        .across([1, 3], [place[0], block])
                        .rows(Span::new(0, heads)),
                    false => mask.at(place).rows(blocks.get(block)),
                };
                let rows = core.fetch(&queue, rows);
                // If one row sees every key, as with a bias, the others need no reading.
                mark_seen(core, seen.view(), rows.row(0));
                let misses_some = core.get(core.row_min(&least, &seen), [0, 0]).equals(0.0);
                core.when(misses_some & rows.shape()[0].gt(1), |core| {
                    mark_seen(core, seen.view(), rows.view());
                });
                let (is_seen, bounds) = (seen.gt(0.0), found.bounds.at(place).row(block));
                let first = core.row_min(&bound, select(is_seen, col_index(), keys));
                core.copy(bounds.cols(0..1), first);
                let end = core.row_max(&bound, select(is_seen, col_index() + 1, 0));
                core.copy(bounds.cols(1..2), end);
                core.store_with(&counts_queue, found.counts.at(place).row(block), |counts| {
                    core.cumsum(PerRow, counts, &seen);
                });
                core.free(rows)
            });
        })?;
        Ok(Some(found))
    }

    /// From the first to the last of `keys` that some of `queries` see.
    pub(super) fn trim<S>(
        &self,
        core: Core<'_, B, S>,
        queries: &Queries<B>,
        keys: Span<B>,
    ) -> Span<B> {
        let [first, end] =
            [0, 1].map(|side| core.read(&self.bounds, self.place(queries, side.into())));
        Span::between(keys.start().max(first), keys.end().min(end))
    }

    /// Whether some of `queries` see any of `keys`.
    pub(super) fn sees_any<S>(
        &self,
        core: Core<'_, B, S>,
        queries: &Queries<B>,
        keys: Span<B>,
    ) -> RuntimeBool<B> {
        // An empty span may lie beyond the last key.
        let last = self.counts.extents()[3] - 1;
        let count =
            |end: Int<B>| core.read(&self.counts, self.place(queries, (end - 1).clamp(0, last)));
        let through_last = count(keys.end());
        through_last.gt(count(keys.start())) | keys.start().equals(0) & through_last.gt(0.0)
    }

    fn place(&self, queries: &Queries<B>, last: Int<B>) -> [Int<B>; 4] {
        let line = [queries.sequence, queries.head, queries.query / self.height];
        let [sequence, head, block] =
            [0, 1, 2].map(|axis| line[axis].min(self.counts.extents()[axis] - 1));
        [sequence, head, block, last]
    }
}

/// Sets a row to 1 for the keys that some row of a mask shows, and to 0 for the others.
type MarkSeen<'a, B, M> =
    &'a (dyn Fn(Core<'_, B, Vector>, View<'_, B, f32, VecCalc>, View<'_, B, M, VecIn>) + Sync);
