//! Drawing from a row that is too long to sort.
//!
//! Every step asks where the running sum of the sorted row reaches some goal. The sum over all
//! logits of at least `v` takes one pass and no sort, so bisecting on `v` finds the logit at which
//! that happens. Tokens with that logit have one weight, so a division tells which of them it is.

use tilepipe_tile::prelude::*;

use super::Row;

/// Halving a range of floats this often leaves one.
const STEPS: usize = 32;

/// A prefix of the sorted row, as integers that a loop can carry: the ordinal of its last logit,
/// how many tokens with that logit it has, and the ordinal of its total weight.
type Prefix<B> = [Int<B>; 3];

/// What a token adds to the running sum.
#[derive(Clone, Copy)]
enum Measure {
    One,
    Weight,
}

struct Search<'a, B: Backend> {
    row: &'a Row<'a, B>,
    peak: RuntimeFloat<B>,
}

pub(super) fn draw<B: Backend>(core: Core<'_, B, Vector>, row: &Row<'_, B>) -> Int<B> {
    let cell = &row.buffers.cell;
    let peak = reduce(core, row, f32::NEG_INFINITY, |core, logits, so_far| {
        let largest = core.row_max(cell, logits);
        core.set(largest, largest.max(so_far));
    });
    let search = Search { row, peak };
    let is_random = peak.gt(f32::NEG_INFINITY) & peak.lt(f32::INFINITY) & row.top_k.gt(1);
    let first = [peak.ordinal(), 1.into(), 0.into()];
    let [logit, ties, _] = only_if(core, is_random, first, |core| search.drawn_prefix(core));
    nth_token(core, row, RuntimeFloat::from_ordinal(logit), ties)
}

impl<B: Backend> Search<'_, B> {
    /// The prefix that ends with the drawn token.
    fn drawn_prefix(&self, core: Core<'_, B, Vector>) -> Prefix<B> {
        let (row, lowest) = (self.row, RuntimeFloat::from(f32::NEG_INFINITY).ordinal());
        let all = [
            lowest,
            row.tokens,
            self.sum_from(core, lowest, Measure::Weight).ordinal(),
        ];
        let kept = only_if(core, row.top_k.lt(row.tokens), all, |core| {
            let goal = row.float(core, row.top_k.to_float());
            self.shortest(core, all, goal, Measure::One)
        });
        let total = |prefix: Prefix<B>| RuntimeFloat::from_ordinal(prefix[2]);
        let kept = only_if(core, row.top_p.lt(1.0), kept, |core| {
            let goal = row.times(core, total(kept), row.top_p);
            self.shortest(core, kept, goal, Measure::Weight)
        });
        self.shortest(core, kept, row.target(core, total(kept)), Measure::Weight)
    }

    /// The shortest prefix of `within` that has a token and reaches `goal`.
    fn shortest(
        &self,
        core: Core<'_, B, Vector>,
        within: Prefix<B>,
        goal: RuntimeFloat<B>,
        measure: Measure,
    ) -> Prefix<B> {
        let (row, range) = (self.row, [within[0], self.peak.ordinal() + 1]);
        let [logit, _] = core.fold(STEPS, range, |core, _, [low, high]| {
            let middle = low + (high - low) / 2;
            let reaches = self.sum_from(core, middle, measure).ge(goal);
            [reaches.select(middle, low), reaches.select(high, middle)]
        });
        let each = row.float(
            core,
            row.weight(RuntimeFloat::from_ordinal(logit).expr(), self.peak),
        );
        let above = self.sum_from(core, logit + 1, Measure::Weight);
        let (reached, step) = match measure {
            Measure::One => (self.sum_from(core, logit + 1, measure), 1.0.into()),
            Measure::Weight => (above, each),
        };
        let ties = row.integer(core, row.float(core, ((goal - reached) / step).ceil()));
        let ties = ties
            .min(logit.equals(within[0]).select(within[1], row.tokens))
            .max(1);
        [
            logit,
            ties,
            row.float(core, ties.to_float() * each + above).ordinal(),
        ]
    }

    /// The sum over the tokens whose logits have at least this ordinal.
    fn sum_from(
        &self,
        core: Core<'_, B, Vector>,
        least: Int<B>,
        measure: Measure,
    ) -> RuntimeFloat<B> {
        let (row, least) = (self.row, RuntimeFloat::from_ordinal(least));
        reduce(core, row, 0.0, |core, logits, so_far| {
            let (cell, counts) = (&row.buffers.cell, logits.ge(least));
            let sum = match measure {
                Measure::One => core.row_sum(cell, select(counts, 1.0, 0.0)),
                Measure::Weight => {
                    core.row_sum(cell, select(counts, row.weight(logits, self.peak), 0.0))
                }
            };
            core.set(sum, sum + so_far);
        })
    }
}

/// The `n`-th token that has this logit, counting from 1, or the last if there are fewer.
fn nth_token<B: Backend>(
    core: Core<'_, B, Vector>,
    row: &Row<'_, B>,
    logit: RuntimeFloat<B>,
    n: Int<B>,
) -> Int<B> {
    let (cell, pieces) = (
        &row.buffers.cell,
        row.tokens.tiles(row.logits.capacity()[1]),
    );
    let [token, _] = core.fold(pieces, [0.into(), n], |core, cols, [token, left]| {
        let logits = row.logits.fetch(core, row.block(cols));
        // If the row has a NaN, that is the logit.
        let is_tie = logits.equals(logit) | logits.differs(&logits);
        let ties = core.set(
            row.buffers.weights.corner(logits.shape()),
            select(is_tie, 1.0, 0.0),
        );
        let ranks = core.cumsum(PerRow, ties, ties);
        let places = select(
            is_tie & ranks.le(left.to_float()),
            col_index().to_float(),
            -1.0,
        );
        let place = row.integer(core, core.get(core.row_max(cell, places), (0, 0)));
        let count = row.integer(core, core.get(ranks, (0, cols.len() - 1)));
        core.free(logits);
        [
            place.ge(0).select(cols.start() + place, token),
            left - count,
        ]
    });
    token
}

/// One pass over the row. `step` gets each piece and the result so far, and leaves the next result
/// in the row's cell.
fn reduce<B: Backend>(
    core: Core<'_, B, Vector>,
    row: &Row<'_, B>,
    initial: f32,
    step: impl Fn(Core<'_, B, Vector>, View<'_, B, f32, VecIn>, RuntimeFloat<B>) + Sync,
) -> RuntimeFloat<B> {
    let pieces = row.tokens.tiles(row.logits.capacity()[1]);
    let initial = RuntimeFloat::from(initial).ordinal();
    let [result] = core.fold(pieces, [initial], |core, cols, [so_far]| {
        let logits = row.logits.fetch(core, row.block(cols));
        step(core, logits.view(), RuntimeFloat::from_ordinal(so_far));
        core.free(logits);
        [core.get(&row.buffers.cell, (0, 0)).ordinal()]
    });
    RuntimeFloat::from_ordinal(result)
}

/// What `body` gives if `condition` holds, and else `otherwise`. A branch gives no values, so this
/// is a loop of one step or none.
fn only_if<B: Backend>(
    core: Core<'_, B, Vector>,
    condition: RuntimeBool<B>,
    otherwise: Prefix<B>,
    body: impl Fn(Core<'_, B, Vector>) -> Prefix<B> + Sync,
) -> Prefix<B> {
    core.fold(condition.select(1, 0), otherwise, |core, _, _| body(core))
}
