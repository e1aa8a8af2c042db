//! Floats to integer codes with scales, and back.

mod embedding;
mod weights;

use std::marker::PhantomData;

pub use embedding::QuantizedEmbedding;
use tilepipe_tile::expr::{Axis, Max};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{CopyOut, Lines, Statistic};
pub use weights::QuantizeWeights;

/// `scale = max|x| / 127` and `out = round(x / scale)` for each row, with ties to even.
///
/// `x` and `out`, of `i8`, are `[rows, N]`, and `scale`, of `f32`, is `[rows]`. A row of zeros has
/// scale 0 and codes 0. A NaN or an infinity makes its row's scale NaN or infinite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantize<T>(PhantomData<T>);

impl<T: Float> Quantize<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Float> Kernel for Quantize<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "quantize"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Lines("x", Axis::Row).plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let out = Int8Rows::declare(pipe, tile)?;
        let x = pipe.copy_in::<T>("x", out.codes.extents(), tile)?;
        let lines = Lines::new(pipe, PerRow, x, tile);
        let (largest, bands) = (lines.scratch(pipe, "largest"), lines.bands(&x));
        pipe.vector_phase(pipe.cores_for(bands.count(), x.element_count()), |core| {
            lines.for_bands(core, bands, (), |core, band| {
                let largest = band.reduce(core, Max, &largest, |x, max| max.include(x.abs()));
                let scale = out.store_scale(core, band.block(), largest);
                band.for_pieces(core, |core, piece, x, ()| out.store(core, piece, x, scale));
            })
        })
    }
}

/// The outputs `out` and `scale` of [`Quantize`], for any kernel that ends by quantising its rows.
pub(crate) struct Int8Rows<B: Backend> {
    pub codes: CopyOut<B, i8>,
    scale: CopyOut<B, f32>,
}

impl<B: Backend> Int8Rows<B> {
    pub fn declare(pipe: &Pipe<B>, tile: [usize; 2]) -> Result<Self> {
        let codes = pipe.copy_out::<i8>("out", tile)?;
        let scale = pipe.copy_out::<f32>("scale", [1, tile[0]])?;
        let [rows, _] = codes.shape()?;
        pipe.require_shape(&scale, &[rows])?;
        Ok(Self { codes, scale })
    }

    /// Turns the `largest` magnitude of each of the band's rows into its scale, and stores that.
    pub fn store_scale<'a>(
        &self,
        core: Core<B, Vector>,
        band: Block<B>,
        largest: Statistic<'a, B>,
    ) -> Statistic<'a, B> {
        // The maximum of an empty row is minus infinity.
        let scale = core.set(largest, largest.max(0.0) / 127.0);
        core.store(&self.scale.queue, self.scale.cols(band.rows()), scale);
        scale
    }

    pub fn store(
        &self,
        core: Core<B, Vector>,
        piece: Block<B>,
        values: impl FloatExpr<B>,
        scale: Statistic<B>,
    ) {
        let codes = (values.expr() / scale.per_row()).round();
        core.store(&self.codes.queue, self.codes.tile(piece), codes);
    }
}
