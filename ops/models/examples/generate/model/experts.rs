//! A mixture of experts, in the same launches however many tokens and experts there are.

use tilepipe::ndarray::{ArrayRef2, Axis};
use tilepipe::{
    Result, combine_experts, embedding, group_by_expert, in_place, softmax, swiglu, top_k,
};

use super::Config;
use super::buffers::Buffers;
use super::layer::Norm;
use super::matrix::{Matrix, Target};

/// The last two matrices have all experts side by side.
pub struct Experts {
    pub router: Matrix,
    pub gate_and_up: Matrix,
    pub down: Matrix,
}

impl Experts {
    /// Adds to each row of `hidden` what its experts make of it, once it is normalised.
    pub fn add_to(
        &self,
        on: Target<'_>,
        config: &Config,
        norm: &Norm,
        hidden: &mut ArrayRef2<f32>,
        buffers: &mut Buffers,
    ) -> Result<()> {
        let ((tokens, width), size, device) = (hidden.dim(), config.inner_size(), on.device);
        let (count, chosen) = (config.num_local_experts, config.num_experts_per_tok);
        let pairs = tokens * chosen;
        let [mut normed, mut logits, mut rows, mut both, mut inner] = buffers.shaped([
            (tokens, width),
            (tokens, count),
            (pairs, width),
            (pairs, 2 * size),
            (pairs, size),
        ]);
        norm.run(on, hidden, &mut normed)?;

        self.router.of(on, &normed).run_into(device, &mut logits)?;
        let (best, experts) = top_k(&logits, chosen).run_on(device)?;
        let weights = softmax(&best).run_on(device)?;
        let (starts, (sources, places)) = group_by_expert(&experts, count).run_on(device)?;

        // A row for each pair of a token and an expert, ordered by expert.
        embedding(&normed, &sources).run_into(device, &mut rows)?;
        self.gate_and_up.of_groups(on, &rows, &starts, &mut both)?;
        let (gate, up) = both.view().split_at(Axis(1), size);
        swiglu(gate, up).run_into(device, &mut inner)?;
        self.down.of_groups(on, &inner, &starts, &mut rows)?;

        let sum = combine_experts(&rows, &places, &weights).residual(in_place(&*hidden));
        sum.run_into(device, hidden)
    }
}
