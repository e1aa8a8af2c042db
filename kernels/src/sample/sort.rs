//! Drawing from a row that one tile holds, by sorting as few of its tokens as the draw needs.

use tilepipe_tile::prelude::*;

use super::Row;

/// How many tokens the first attempt sorts if there is no `top_k`. Most draws end among them.
const FIRST_ATTEMPT: usize = 64;

/// How many times as many the next attempt sorts.
const GROWTH: usize = 32;

/// The last attempt sorts the whole row.
const ATTEMPTS: usize = 3;

/// The best logits of a row, and their tokens.
pub(super) struct Sorted<B: Backend> {
    values: Scratch<B, f32>,
    tokens: Scratch<B, i32>,
}

impl<B: Backend> Sorted<B> {
    pub(super) fn declare(pipe: &Pipe<'_, B>, tile: [usize; 2]) -> Self {
        Self {
            values: pipe.scratch("values", tile),
            tokens: pipe.scratch("tokens", tile),
        }
    }

    pub(super) fn draw(&self, core: Core<'_, B, Vector>, row: &Row<'_, B>) -> Int<B> {
        let logits = row.logits.fetch(core, row.block(Span::new(0, row.tokens)));
        let first = row
            .top_k
            .lt(row.tokens)
            .select(row.top_k, row.top_k.min(FIRST_ATTEMPT));
        // `count` is 0 once an attempt has found the token, and the inner loop is then skipped.
        let [_, token] = core.fold(
            ATTEMPTS,
            [first, 0.into()],
            |core, attempt, [count, token]| {
                core.fold(count.min(1), [count, token], |core, _, _| {
                    let (is_found, token) = self.attempt(core, row, logits.view(), count);
                    let more = attempt.lt(ATTEMPTS - 2).select(count * GROWTH, row.top_k);
                    [is_found.select(0, more.min(row.top_k)), token]
                })
            },
        );
        core.free(logits);
        token
    }

    /// Sorts the best `count`. Gives whether they decide the draw, and if so the token.
    fn attempt(
        &self,
        core: Core<'_, B, Vector>,
        row: &Row<'_, B>,
        logits: View<'_, B, f32, VecIn>,
        count: Int<B>,
    ) -> (RuntimeBool<B>, Int<B>) {
        let (cell, is_whole) = (&row.buffers.cell, count.equals(row.top_k));
        let (values, tokens) = core.top_k(PerRow, count, (&self.values, &self.tokens), logits);
        let peak = core.get(values, (0, 0));
        let weights = core.set(values, row.weight(values, peak));
        let sums = core.cumsum(PerRow, &row.buffers.weights, weights);
        let last = core.get(sums, (0, count - 1));
        core.branch(
            is_whole,
            |core| _ = row.float(core, last.expr()),
            |core| _ = core.row_sum(cell, row.weight(logits, peak)),
        );
        let total = core.get(cell, (0, 0));

        // A sum may fall or rise by a rounding where it should stay, so nothing here relies on
        // their order, and a token without weight never counts.
        let first_to_reach = |goal: RuntimeFloat<B>| {
            let reaches = sums.ge(goal) & weights.gt(0.0);
            let place = core.row_min(cell, select(reaches, col_index().to_float(), f32::INFINITY));
            row.integer(core, core.get(place, (0, 0)))
        };
        let is_cut = row.top_p.lt(1.0);
        let cut = first_to_reach(row.times(core, total, row.top_p));
        let kept = core.get(sums, (0, cut.clamp(0, count - 1)));
        let kept = RuntimeFloat::from_ordinal(is_cut.select(kept.ordinal(), total.ordinal()));
        let place = first_to_reach(row.target(core, kept));
        let is_decided = place.lt(count) & (!is_cut | cut.lt(count));
        // Only a rounding, or weights that are NaN, can leave the whole row short of the target.
        let place = place.lt(count).select(place.max(0), 0);
        (
            is_decided | is_whole | total.differs(total),
            core.get(tokens, (0, place)),
        )
    }
}
