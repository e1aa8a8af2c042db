//! A quantising kernel: what comes before each int8 product of a transformer, in one pass.

use tilepipe::prelude::*;
use tilepipe::tile::stages::Fit;

/// `sum = x + residual`, then `y = sum / sqrt(mean(sum²) + eps) * weight` as int8 with a scale for
/// each row: `scale = max|y| / 127` and `codes = round(y / scale)`.
///
/// `x`, `residual`, `sum` and `codes` are `[rows, width]`, `weight` is `[width]`, and `scale` is
/// `[rows]`. A row of zeros has scale 0 and codes 0.
pub struct AddNormQuantize {
    pub eps: f32,
}

impl Kernel for AddNormQuantize {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "add_norm_quantize"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Rows("codes").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let eps = pipe.scalar("eps", self.eps)?;
        let codes = pipe.copy_out::<i8>("codes", tile)?;
        let sum = pipe.copy_out::<bf16>("sum", Buffers::single(tile))?;
        let scale = pipe.copy_out::<f32>("scale", [1, tile[0]])?;
        let [rows, width] = codes.shape()?;
        pipe.require_shape(&sum, &[rows, width])?;
        pipe.require_shape(&scale, &[rows])?;
        let x = pipe.copy_in::<bf16>("x", &[rows, width], tile)?;
        let residual = pipe.copy_in::<bf16>("residual", &[rows, width], tile)?;
        let weight = pipe.copy_in::<bf16>("weight", &[width], Buffers::single([1, tile[1]]))?;
        let values = pipe.scratch::<f32>("values", tile);
        let statistic = pipe.scratch::<f32>("statistic", [1, tile[0]]);

        let bands = codes.whole_rows(pipe)?;
        pipe.elementwise(bands, (x, residual), |core, band, (x, residual)| {
            let weight = core.fetch(&weight.queue, &weight.tensor);
            let y = core.set(&values, x + residual);
            sum.store(core, band, y);
            let factor = (core.row_mean(&statistic, y * y) + eps).rsqrt();
            let factor = core.set(&statistic, factor);
            let y = core.set(y, y * factor.per_row() * weight.per_col());
            let step = core.set(&statistic, core.row_max(&statistic, y.abs()) / 127.0);
            core.store(&scale.queue, scale.cols(band.rows()), step);
            core.store(&codes.queue, codes.tile(band), (y / step.per_row()).round());
            core.free(weight);
        })
    }
}
