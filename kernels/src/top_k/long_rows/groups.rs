//! Sorting less of a long line.
//!
//! The line is cut into groups of adjacent elements, and only each group's peak is sorted. The best
//! `k` elements lie in the `k` groups with the best peaks, since each of those groups has an element
//! that beats all of any other group. Those groups are then loaded again, in the line's order, so
//! that ties still go to the lower index.

use tilepipe_tile::expr::PerRow;
use tilepipe_tile::prelude::*;

use super::{Best, Fill};

/// A group is one block of UB, the least that a copy can place.
const GROUP_BYTES: usize = 32;

/// With fewer groups for each one that is kept, it is faster to sort the whole line.
const LEAST_THINNING: usize = 4;

pub(super) struct Groups<'a, B: Backend, T> {
    best: &'a Best<B, T>,
    /// The numbers of the best groups, lowest first.
    chosen: Scratch<B, i32>,
    /// Those numbers as floats, before and after sorting.
    keys: Scratch<B, f32>,
}

impl<'a, B: Backend, T: Float> Groups<'a, B, T> {
    const SIZE: usize = GROUP_BYTES / size_of::<T>();

    pub(super) fn declare(pipe: &Pipe<'_, B>, best: &'a Best<B, T>) -> Self {
        Self {
            best,
            chosen: pipe.scratch("chosen_groups", [1, best.plan.width]),
            keys: pipe.scratch("group_keys", [2, best.plan.width]),
        }
    }

    /// If `line`, whose first index is `start`, is long enough, makes the block `first` the best of
    /// its whole groups. Otherwise it calls `begin`. Returns how many elements have been taken in.
    pub(super) fn take_if_long(
        &self,
        core: Core<'_, B, Vector>,
        first: Block<B>,
        (line, start): (View<'_, B, T, Gm, Read>, Int<B>),
        begin: &(dyn Fn(Core<'_, B, Vector>) + Sync),
    ) -> Int<B> {
        let (best, width) = (self.best, self.best.plan.width);
        let count = (line.shape()[1] / Self::SIZE).called("groups");
        // A float must hold each group's number.
        let is_long = count.ge(LEAST_THINNING * width) & count.le(1_usize << f32::MANTISSA_DIGITS);
        let select = |core: Core<'_, B, Vector>, count: Int<B>, fill: Fill<'_, B>| {
            best.begin(core, first, fill);
            best.extend(core, first, Span::between(width, count), fill);
        };
        let thin_out = |core: Core<'_, B, Vector>| {
            select(core, count, &|core, groups| self.peaks(core, line, groups));
            self.order_chosen(core);
            select(core, (width * Self::SIZE).into(), &|core, span| {
                self.members(core, (line, start), span)
            });
        };
        core.branch(is_long, thin_out, begin);
        is_long.select(count * Self::SIZE, width)
    }

    /// Fills the piece with the peaks of these groups, and their numbers.
    fn peaks(&self, core: Core<'_, B, Vector>, line: View<'_, B, T, Gm, Read>, groups: Span<B>) {
        let Best {
            values,
            indices,
            plan,
            ..
        } = self.best;
        let piece = self.best.piece(groups.len());
        // The peaks of one load must fill whole blocks.
        let per_load = plan.piece() / Self::SIZE.pow(2) * Self::SIZE;
        core.set(values.pair.cols(piece), f32::NEG_INFINITY);
        core.for_each(groups.len().tiles(per_load), |core, part| {
            let first = (groups.start() + part.start()) * Self::SIZE;
            let tile = core.fetch(
                &values.incoming,
                line.cols(Span::new(first, part.len() * Self::SIZE)),
            );
            let peaks = values.pair.cols(piece.slice(part));
            core.for_each(Self::SIZE, |core, member| {
                let members = tile.gather(col_index() * Self::SIZE as i32 + member);
                core.set(peaks, peaks.expr().max(members));
            });
            core.free(tile)
        });
        core.set(indices.pair.cols(piece), col_index() + groups.start());
    }

    fn order_chosen(&self, core: Core<'_, B, Vector>) {
        let (numbers, [keys, sorted]) = (
            &self.best.indices.sorted,
            [0, 1].map(|row| self.keys.row(row)),
        );
        core.set(keys, numbers.expr().to_float());
        core.sort_ascending(PerRow, (sorted, numbers), keys);
        core.set(&self.chosen, sorted.expr().to_int());
    }

    /// Fills the piece with a span of the chosen groups' elements, and their indices.
    fn members(
        &self,
        core: Core<'_, B, Vector>,
        (line, start): (View<'_, B, T, Gm, Read>, Int<B>),
        span: Span<B>,
    ) {
        let Best {
            values,
            indices,
            plan,
            ..
        } = self.best;
        let elements = |group: Int<B>| Span::new(group * Self::SIZE, Self::SIZE);
        let tile = core.alloc(&values.incoming, [1.into(), span.len()]);
        core.for_each(span.len() / Self::SIZE, |core, slot| {
            let group = core.get(&self.chosen, [0.into(), span.start() / Self::SIZE + slot]);
            core.copy(tile.cols(elements(slot)), line.cols(elements(group)))
        });
        let (tile, piece) = (core.deque(core.enque(tile)), self.best.piece(span.len()));
        core.set(values.pair.cols(piece), &tile);
        core.free(tile);

        let (size, position) = (Self::SIZE as i32, col_index() + span.start());
        let slot = (position >> size.ilog2() as i32)
            .max(0)
            .min(plan.width as i32 - 1);
        let index = self.chosen.gather(slot) * size + (col_index() & (size - 1)) + start;
        core.set(indices.pair.cols(piece), index);
    }
}
