//! Choosing codes, scales and zero points for weights.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{CodeFormat, Statistic};

/// The numbers of steps that are tried for 4 bits, as shares of the plain number, which is first.
const TRIALS: [f32; 9] = [1.0, 0.975, 1.025, 0.95, 1.05, 0.925, 1.075, 0.9, 1.1];
/// A later trial must gain by more than rounding, so that weights which fit the first stay exact.
const MARGIN: f32 = 1.00001;

/// Quantises each row of `weights`, `[groups, group]`, as a [`CodeFormat`] describes.
///
/// `codes` is `u8`, `[groups, group·bits/8]`. `scales`, of `bf16`, and the optional `zeros`, of `u8`,
/// are `[groups]`. Without `zeros` a scale takes the sign that gives the largest weight the spare
/// code at the low end. For 4 bits, several roundings are tried and the closest is kept.
#[derive(Clone, Copy, Debug)]
pub struct QuantizeWeights {
    format: CodeFormat,
}

impl QuantizeWeights {
    /// The kernel, for weights of any float type.
    pub fn new(format: CodeFormat) -> Self {
        Self { format }
    }
}

impl Kernel for QuantizeWeights {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "quantize_weights"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Rows("weights").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let scales = pipe.copy_out::<bf16>("scales", [1, tile[0]])?;
        let ([groups], group) = (scales.shape()?, Int::from(self.format.group()));
        let weights = pipe.cast_in::<f32>("weights", tile)?;
        weights.require_shape(pipe, &[groups, group])?;
        let per_byte = self.format.codes_in(DType::U8);
        let codes = pipe.copy_out::<u8>("codes", [tile[0], tile[1].div_ceil(per_byte)])?;
        pipe.require_shape(&codes, &[groups, group / per_byte])?;
        let zeros = pipe.optional_output::<u8>("zeros")?;
        zeros.map_or(Ok(()), |zeros| pipe.require_shape(&zeros, &[groups]))?;
        let zeros = zeros.map(|it| (it, pipe.queue::<u8, VecOut>("zeros", [1, tile[0]])));
        let search = Search::declare(pipe, self.format, zeros.is_some(), tile);
        let rounded = pipe.scratch::<bf16>("rounded", [1, tile[0]]);

        pipe.for_tiles(weights.row_blocks(tile[0]), |core, band| {
            let x = weights.fetch(core, band);
            let (scale, zero) = search.run(core, x.view());
            let scale = core.set(&rounded, scale);
            core.store(&scales.queue, scales.cols(band.rows()), scale);
            if let Some((zeros, queue)) = &zeros {
                core.store(queue, zeros.cols(band.rows()), zero.round());
            }
            let code = (&x / scale.per_row()).round() + zero.per_row();
            let code = core.set(&search.values, code.clamp(0.0, search.top()));
            let bytes = codes.rows(band.rows());
            if per_byte == 1 {
                core.store(&codes.queue, bytes, code.round());
            } else {
                let [low, high] = [0, 1].map(|half| code.gather(col_index() * 2 + half));
                core.store(&codes.queue, bytes, high.mul_add(16.0, low).round());
            }
            core.free(x)
        })
    }
}

struct Search<B: Backend> {
    format: CodeFormat,
    has_zeros: bool,
    values: Scratch<B, f32>,
    trial: Scratch<B, f32>,
    statistics: [Scratch<B, f32>; 8],
}

impl<B: Backend> Search<B> {
    fn declare(pipe: &Pipe<B>, format: CodeFormat, has_zeros: bool, tile: [usize; 2]) -> Self {
        let names = [
            "span",
            "centre",
            "zero",
            "dot",
            "norm",
            "best",
            "best_step",
            "best_zero",
        ];
        Self {
            format,
            has_zeros,
            values: pipe.scratch("values", tile),
            trial: pipe.scratch("trial", tile),
            statistics: names.map(|name| pipe.scratch(name, [1, tile[0]])),
        }
    }

    /// The highest code.
    fn top(&self) -> f32 {
        (2 * self.format.middle() - 1) as f32
    }

    /// The scale and the zero point of each row.
    fn run(
        &self,
        core: Core<B, Vector>,
        x: View<B, f32, VecIn>,
    ) -> (Statistic<'_, B>, Statistic<'_, B>) {
        let [span, centre, zero, dot, norm, best, best_step, best_zero] =
            (self.statistics.each_ref()).map(|it| it.corner((1, x.shape()[0])));
        let (high, low) = (
            core.row_max(dot, x.max(0.0)),
            core.row_min(norm, x.min(0.0)),
        );
        let (top, middle) = (self.top(), self.format.middle() as f32);
        // The codes cover `span` in this many steps. Its `centre`, in spans, gets the middle one.
        let mut steps = if self.has_zeros {
            core.set(span, high - low);
            core.set(centre, select(span.gt(0.0), (high + low) / span * 0.5, 0.0));
            top
        } else {
            core.set(span, -select(high.gt(-low), high, low));
            core.set(centre, 0.0);
            middle
        };
        let is_fine = self.format.bits() == 8;
        if is_fine {
            // A spare step, since rounding the scale to bf16 moves the last code by up to one.
            steps -= 1.0;
        }
        // Ties go to even, so a centre of 0 gives the middle code.
        let zero_for = |steps: f32| (top / 2.0 - centre * steps).round().clamp(0.0, top);
        core.set(best_zero, zero_for(steps));
        core.set(best_step, 1.0 / steps);
        if !is_fine {
            let y = core.set(&self.values, x / span.per_row());
            core.set(best, 0.0);
            for steps in TRIALS.map(|share| steps * share) {
                core.set(zero, zero_for(steps));
                let codes = ((y * steps).round() + zero.per_row()).clamp(0.0, top);
                let codes = core.set(&self.trial, codes - zero.per_row());
                // Least squares give the step `dot / norm`, which takes `dot² / norm` off the error.
                core.row_sum(dot, codes * y);
                core.row_sum(norm, codes * codes);
                let step = core.set(norm, dot / norm);
                let gain = core.set(dot, dot * step);
                for (kept, new) in [(best_step, step), (best_zero, zero), (best, gain)] {
                    core.set(kept, select(gain.gt(best * MARGIN), new, kept));
                }
            }
        }
        (core.set(span, span * best_step), best_zero)
    }
}
