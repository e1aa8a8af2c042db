//! A vector kernel: the router of a mixture of experts.

use tilepipe::prelude::*;
use tilepipe::tile::stages::CopyIn;

/// Takes the softmax of each token's `logits` `[tokens, experts]`, chooses the `k` likeliest
/// `experts` `[tokens, k]`, and scales their probabilities into `weights` that add up to 1.
///
/// The softmax keeps the order of the logits, and its denominator cancels in that scaling. So the
/// kernel chooses first, and takes the softmax of only `k`.
pub struct MoeGating {
    pub k: usize,
}

impl Kernel for MoeGating {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "moe_gating"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::SortedRows("logits").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let chosen = [tile[0], self.k];
        let weights = pipe.copy_out::<f32>("weights", chosen)?;
        let experts = pipe.copy_out::<i32>("experts", chosen)?;
        let (tensor, queue) = (pipe.input::<f32>("logits")?, pipe.queue("logits", tile));
        let logits = CopyIn { tensor, queue };
        let [tokens, count] = logits.shape()?;
        pipe.require("experts", count, Comparison::GreaterOrEqual, self.k)?;
        pipe.require_shape(&weights, &[tokens, self.k.into()])?;
        pipe.require_shape(&experts, weights.extents())?;
        let (best, places) = (pipe.scratch("best", chosen), pipe.scratch("places", chosen));
        let statistic = pipe.scratch::<f32>("statistic", [1, tile[0]]);

        pipe.for_tiles(logits.whole_rows(pipe)?, |core, block| {
            let logits = logits.fetch(core, block);
            let (best, places) = core.top_k(PerRow, self.k, (&best, &places), &logits);
            core.free(logits);
            let peak = core.row_max(&statistic, best);
            let odds = core.set(best, (best - peak.per_row()).exp());
            let total = core.row_sum(&statistic, odds);
            let block = block.with_cols(Span::new(0, self.k));
            weights.store(core, block, odds / total.per_row());
            experts.store(core, block, places);
        })
    }
}
