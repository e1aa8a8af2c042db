//! A product of floats and weights that are stored as codes with scales.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{CodeFormat, QuantizedInput, QuantizedLoop};

use super::groups::Groups;
use super::mixed::Handover;
use super::schedule::Schedule;
use super::tiling::{MatmulPlan, Route};
use super::{Matmul, MatmulTiling, without_inner_axis};
use crate::Activation;
use crate::epilogue::Epilogue;

/// `out = activation(a · w + bias) + residual`, where `w` is a [`QuantizedInput`].
///
/// | Tensor | Type | Shape |
/// |---|---|---|
/// | `a` | `T` | `[M, K]` |
/// | `codes`, `scales`, and `zeros`, optional | | those of a `[K, N]` matrix |
/// | `bias`, optional | `T` | `[N]` |
/// | `residual`, optional, and `out` | `T` | `[M, N]` |
#[derive(Clone, Copy, Debug)]
pub struct MatmulQuantized<T> {
    options: Matmul<T>,
    format: CodeFormat,
}

impl<T: Float> MatmulQuantized<T> {
    /// A plain product with codes of this `format`.
    pub fn new(format: CodeFormat) -> Self {
        let options = Matmul::new();
        Self { options, format }
    }

    fn with(self, options: Matmul<T>) -> Self {
        Self { options, ..self }
    }

    /// Applies `activation` after the bias.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        self.with(self.options.activation(activation))
    }

    /// Uses these tiles, instead of choosing them. A CPU ignores their inner length.
    #[must_use]
    pub fn tiling(self, tiling: MatmulTiling) -> Self {
        self.with(self.options.tiling(tiling))
    }

    /// As for [`Matmul::grouped`]. The `E` matrices lie side by side in one of `[K, E·N]`.
    #[must_use]
    pub fn grouped(self, is_grouped: bool) -> Self {
        self.with(self.options.grouped(is_grouped))
    }

    /// Says whether `a` may be [rounded to 8 bits](QuantizedLoop::round_activations).
    #[must_use]
    pub fn round_activations(self, may_round: bool) -> Self {
        self.with(self.options.round_activations(may_round))
    }
}

impl<T: Float> Kernel for MatmulQuantized<T> {
    type Plan = MatmulPlan;

    fn name(&self) -> &str {
        match self.options.is_grouped {
            true => "grouped_matmul_quantized",
            false => "matmul_quantized",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<MatmulPlan> {
        let ([rows, inner], [_, cols]) = (shapes.of("a")?, shapes.of("out")?);
        let matrices = match self.options.is_grouped {
            true => shapes.of::<1>("starts")?[0]
                .saturating_sub(1)
                .min(rows)
                .max(1),
            false => 1,
        };
        let (given, shape) = (self.options.tiling, [rows, inner, cols]);
        let tiling = MatmulTiling::for_codes(given, chip, T::DTYPE, matrices, shape);
        MatmulPlan::new(&self.options.tiling(tiling), T::DTYPE, chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &MatmulPlan, pipe: &Pipe<B>) -> Result<()> {
        let (a, out) = (pipe.input::<T>("a")?, pipe.output::<T>("out")?);
        let ([rows, cols], [_, inner]) = (out.shape()?, a.shape()?);
        pipe.require_shape(&a, &[rows, inner])?;
        plan.require_route(pipe, inner)?;
        let groups = (self.options.is_grouped).then(|| Groups::declare(pipe, plan, &out, false));
        let groups = groups.transpose()?;
        let all_cols = groups.map_or(cols, |groups| groups.count * cols);
        let weights = QuantizedInput::declare(pipe, self.format, [inner, all_cols])?;
        let (addends, blocks) = Schedule::with_addends(pipe, plan, groups, &out, inner)?;

        let tile @ [height, _, width] = plan.tiling.shape();
        let band_tile = plan.tiling.band_beside_widening(pipe.chip());
        let activation = self.options.activation;
        // Widening the weights takes half of a chip's event ids, so each addend has one buffer.
        let epilogue = Epilogue::with_buffers(pipe, (1, band_tile), activation, PerCol, &addends);
        if plan.route == Route::Vector {
            return without_inner_axis(pipe, band_tile, &blocks, &epilogue, &out);
        }
        let product = QuantizedLoop::<B, T>::new(pipe, weights, tile);
        let product = product.round_activations(self.options.rounds_activations);
        let handover = Handover::declare(pipe, [height, width], Buffers::single(band_tile));
        pipe.mixed_phase(blocks.tasks(), |core| {
            blocks.run(core, |core, block| {
                let own = Span::new(block.matrix() * cols, cols);
                let sums = product.product(core, a.rows(block.rows()), own.slice(block.cols()));
                core.cube(|cube| handover.send(cube, sums));
                handover.receive(core, block, &|vector, band, sums| {
                    epilogue.store_block(vector, &out, band, sums)
                })
            })
        })
    }
}
