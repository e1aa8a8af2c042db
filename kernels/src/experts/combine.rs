//! The weighted sum of each token's results.

use std::marker::PhantomData;

use tilepipe_tile::expr::Sum;
use tilepipe_tile::prelude::*;

/// `out[t] = Σ weights[p] * rows[places[p]] + residual[t]`, summed in `f32` over the `choices`
/// consecutive pairs `p` of token `t`.
///
/// | Tensor | Type | Shape |
/// |---|---|---|
/// | `rows` | `T` | `[R, D]` |
/// | `places` | `i32` or `i64` | `[tokens · choices]`. One outside `rows` is a fault. |
/// | `weights` | `T` | `[tokens · choices]` |
/// | `residual`, optional, and `out` | `T` | `[tokens, D]` |
#[derive(Clone, Copy, Debug)]
pub struct CombineExperts<T> {
    choices: usize,
    element: PhantomData<T>,
}

impl<T: Float> CombineExperts<T> {
    /// The kernel for tokens that each have `choices` experts, which counts as at least 1.
    pub fn new(choices: usize) -> Self {
        Self {
            choices: choices.max(1),
            element: PhantomData,
        }
    }
}

impl<T: Float> Kernel for CombineExperts<T> {
    /// A tile of `out`.
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "combine_experts"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        // An element has a gathered and a scaled one for each choice, a sum, a residual and a result.
        let each = 2 * size_of::<T>() + size_of::<f32>();
        let bytes = self.choices.saturating_add(2).saturating_mul(each);
        Ok(chip.row_tile(shapes.of::<2>("out")?[1], bytes))
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let choices = self.choices;
        let pair_tile = [tile[0].saturating_mul(choices), tile[1]];
        let out = pipe.copy_out::<T>("out", tile)?;
        let (rows, places) = (pipe.input::<T>("rows")?, pipe.indices("places")?);
        let ([tokens, cols], [count, _]) = (out.shape()?, rows.shape()?);
        pipe.require_shape(&rows, &[count, cols])?;
        places.require_shape(pipe, &[tokens * choices])?;
        let weights = pipe.copy_in::<T>("weights", &[tokens * choices], [1, pair_tile[0]])?;
        let residual = pipe.optional_copy_in::<T>("residual", out.extents(), tile)?;
        let (picked, gathered) = (
            rows.indexed(&places)?,
            pipe.queue::<T, VecIn>("rows", pair_tile),
        );
        let (scaled, sums) = (
            pipe.scratch::<f32>("scaled", pair_tile),
            pipe.scratch("sums", tile),
        );

        let blocks = out.tiles();
        let cores = pipe.cores_for(blocks.count(), out.element_count() * choices);
        pipe.vector_phase(cores, |core| {
            core.for_tiles(blocks, |core, block| {
                let tokens = block.rows();
                let pairs = Span::new(tokens.start() * choices, tokens.len() * choices);
                let rows = core.fetch(&gathered, picked.tile(block.with_rows(pairs)));
                let weights = core.fetch(&weights.queue, weights.cols(pairs));
                let scaled = core.set(&scaled, &rows * weights.per_row());
                core.free((rows, weights));
                let sums = core.reduce_matrices(Sum, tokens.len(), &sums, scaled);
                let residual = residual.map(|residual| residual.fetch(core, block));
                out.store(core, block, sums.plus_some(residual.as_ref()));
                core.free(residual)
            })
        })
    }
}
