//! Softmax along either of the last two axes.

mod plan;
mod small;

use std::marker::PhantomData;

use plan::{LEAST_PART, SoftmaxPlan, Tasks};
use tilepipe_tile::expr::{Along, Axis, Max, PerCol, PerRow, Sum};
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{Band, CopyIn, CopyOut, Lines, Statistic};

use crate::reduce::{PartialResults, Parts, part_of};

/// `out = softmax(x)`, both of one shape, over each row or each column of the last two axes.
#[derive(Clone, Copy, Debug)]
pub struct Softmax<T> {
    axis: Axis,
    is_log: bool,
    element: PhantomData<T>,
}

impl<T: Float> Softmax<T> {
    /// Along the last axis.
    pub fn of_rows() -> Self {
        Self {
            axis: Axis::Row,
            is_log: false,
            element: PhantomData,
        }
    }

    /// Along the last axis but one.
    pub fn of_columns() -> Self {
        Self {
            axis: Axis::Col,
            is_log: false,
            element: PhantomData,
        }
    }

    /// Says whether to give the logarithm instead.
    #[must_use]
    pub fn log(self, is_log: bool) -> Self {
        Self { is_log, ..self }
    }
}

impl<T: Float> Kernel for Softmax<T> {
    type Plan = SoftmaxPlan;

    fn name(&self) -> &str {
        let names = [
            ["softmax", "softmax_columns"],
            ["log_softmax", "log_softmax_columns"],
        ];
        names[usize::from(self.is_log)][usize::from(self.axis == Axis::Col)]
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<SoftmaxPlan> {
        self.plan_tasks(chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &SoftmaxPlan, pipe: &Pipe<'_, B>) -> Result<()> {
        let (tile, parts) = match plan.0 {
            Tasks::Lines(tile) => (tile, None),
            Tasks::Parts(tile, parts) => (tile, Some(parts)),
            Tasks::Matrices(small) => return self.run_small(small, pipe),
        };
        match self.axis {
            Axis::Row => self.run_along(PerRow, tile, parts, pipe),
            Axis::Col => self.run_along(PerCol, tile, parts, pipe),
        }
    }
}

impl<T: Float> Softmax<T> {
    fn run_along<B: Backend>(
        &self,
        along: impl Along,
        tile: [usize; 2],
        parts: Option<usize>,
        pipe: &Pipe<'_, B>,
    ) -> Result<()> {
        let out = pipe.copy_out::<T>("out", tile)?;
        let x = pipe.copy_in::<T>("x", out.extents(), tile)?;
        // Keeps 16-bit results from being rounded twice.
        let weights = (T::DTYPE != DType::F32 && !self.is_log && parts.is_none())
            .then(|| pipe.scratch::<f32>("weights", tile));
        let lines = Lines::new(pipe, along, x, tile);
        let [peak, sum] = ["peak", "sum"].map(|name| lines.scratch(pipe, name));
        let passes = Passes {
            along,
            is_log: self.is_log,
            x,
            out,
            lines,
            peak,
            sum,
        };
        match parts {
            Some(parts) => passes.over_parts(pipe, parts),
            None => passes.over_lines(pipe, weights),
        }
    }
}

/// The passes along rows or along columns, and their buffers.
struct Passes<B: Backend, T, A> {
    along: A,
    is_log: bool,
    x: CopyIn<B, T>,
    out: CopyOut<B, T>,
    lines: Lines<B, CopyIn<B, T>, A>,
    peak: Scratch<B, f32>,
    sum: Scratch<B, f32>,
}

impl<B: Backend, T: Float, A: Along> Passes<B, T, A> {
    fn over_lines(&self, pipe: &Pipe<'_, B>, weights: Option<Scratch<B, f32>>) -> Result<()> {
        let Self { along, out, .. } = *self;
        let bands = self.lines.bands(&self.x);
        let cores = pipe.cores_for(bands.count(), self.x.element_count() * 2);
        pipe.vector_phase(cores, |core| {
            self.lines.for_bands(core, bands, (), |core, band| {
                let peak = self.peak(core, &band);
                let Some(x) = band.whole().filter(|_| !self.is_log) else {
                    return self.store(core, &band, peak, self.sum(core, &band, peak));
                };
                // Lines that stay in UB keep their powers, and so need one `exp` for each element.
                let (powers, sum) = ((x - peak.spread(along)).exp(), &self.sum);
                core.store_with(&out.queue, out.tile(band.block()), |out| {
                    if const { size_of::<T>() == size_of::<f32>() } {
                        normalise(core, along, powers, out.view(), sum, out.view());
                    } else if let Some(weights) = &weights {
                        let weights = weights.corner(x.shape());
                        normalise(core, along, powers, weights, sum, out.view());
                    }
                });
            });
        })
    }

    /// One phase finds the peak and the sum of each part. The next joins them, and stores the part.
    fn over_parts(&self, pipe: &Pipe<'_, B>, most: usize) -> Result<()> {
        let (x, across) = (self.x, A::AXIS as usize);
        let (lines, length) = (x.matrix_shape()[across], x.matrix_shape()[1 - across]);
        let width = self.peak.capacity()[1];
        let count = (length * lines.min(width) / LEAST_PART).clamp(1, most);
        let parts = Parts {
            shape: [x.matrix_count(), pipe.named("parts", count), lines],
            capacity: [most, width],
        };
        let peaks = PartialResults::declare(pipe, &parts, ["peaks", "peaks_out", "peaks_in"])?;
        let sums = PartialResults::declare(pipe, &parts, ["sums", "sums_out", "sums_in"])?;
        let band = |block, span| self.lines.band(part_of::<B, A>(block, span), ());

        let elements = x.element_count() * 2;
        parts.phase(pipe, length, elements, |core, block, part, span| {
            let band = band(block, span);
            let peak = self.peak(core, &band);
            // A part that is all -inf must add 0 to its line's sum, and not NaN.
            self.sum(core, &band, core.set(peak, peak.max(f32::MIN)));
            peaks.save(core, block, part, &self.peak);
            sums.save(core, block, part, &self.sum);
        })?;
        parts.phase(pipe, length, elements, |core, block, _, span| {
            let (peaks, sums) = (peaks.fetch(core, block), sums.fetch(core, block));
            let peak = core.col_max(&self.peak, &peaks);
            let sum = core.col_sum(&self.sum, &sums * (&peaks - peak.per_col()).exp());
            core.free((peaks, sums));
            self.store(core, &band(block, span), peak, sum);
        })
    }

    fn peak(
        &self,
        core: Core<'_, B, Vector>,
        band: &Band<'_, B, CopyIn<B, T>, A>,
    ) -> Statistic<'_, B> {
        band.reduce(core, Max, &self.peak, |x, max| max.include(x))
    }

    fn sum(
        &self,
        core: Core<'_, B, Vector>,
        band: &Band<'_, B, CopyIn<B, T>, A>,
        peak: Statistic<'_, B>,
    ) -> Statistic<'_, B> {
        let peak = peak.spread(self.along);
        band.reduce(core, Sum, &self.sum, |x, sum| sum.include((x - peak).exp()))
    }

    fn store(
        &self,
        core: Core<'_, B, Vector>,
        band: &Band<'_, B, CopyIn<B, T>, A>,
        peak: Statistic<'_, B>,
        sum: Statistic<'_, B>,
    ) {
        let (peak, out) = (peak.spread(self.along), self.out);
        if self.is_log {
            // The peak goes first: added to the logarithm, a large one would swallow it.
            let log = core.set(sum, sum.ln()).spread(self.along);
            return band.for_pieces(core, |core, piece, x, ()| {
                out.store(core, piece, x - peak - log)
            });
        }
        let factor = core.set(sum, sum.recip()).spread(self.along);
        band.for_pieces(core, |core, piece, x, ()| {
            out.store(core, piece, (x - peak).exp() * factor);
        });
    }
}

/// `out = powers / sum(powers)`, by way of `weights`, which may be `out`.
fn normalise<B: Backend>(
    core: Core<'_, B, Vector>,
    along: impl Along,
    powers: impl FloatExpr<B>,
    weights: View<'_, B, impl Float, impl InUb>,
    sum: &Scratch<B, f32>,
    out: View<'_, B, impl Float, VecOut>,
) {
    let sum = core.set_and_reduce(weights, Sum, along, sum, powers);
    let factor = core.set(sum, sum.recip());
    core.set(out, weights * factor.spread(along));
}
