//! Softmax along either of the last two axes.

use std::marker::PhantomData;

use tilepipe_tile::expr::{Along, Axis, Max, PerCol, PerRow, Sum};
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::Fit;
use tilepipe_tile::stages::Lines;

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
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        let names = [
            ["softmax", "softmax_columns"],
            ["log_softmax", "log_softmax_columns"],
        ];
        names[usize::from(self.is_log)][usize::from(self.axis == Axis::Col)]
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Lines("x", self.axis).plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        match self.axis {
            Axis::Row => self.run_along(PerRow, tile, pipe),
            Axis::Col => self.run_along(PerCol, tile, pipe),
        }
    }
}

impl<T: Float> Softmax<T> {
    fn run_along<B: Backend>(
        &self,
        along: impl Along,
        tile: [usize; 2],
        pipe: &Pipe<'_, B>,
    ) -> Result<()> {
        let out = pipe.copy_out::<T>("out", tile)?;
        let x = pipe.copy_in::<T>("x", out.extents(), tile)?;
        // Keeps 16-bit results from being rounded twice.
        let weights =
            (T::DTYPE != DType::F32 && !self.is_log).then(|| pipe.scratch::<f32>("weights", tile));
        let lines = Lines::new(pipe, along, x, tile);
        let [peak, sum] = ["peak", "sum"].map(|name| lines.scratch(pipe, name));

        let bands = lines.bands(&x);
        pipe.vector_phase(
            pipe.cores_for(bands.count(), x.element_count() * 2),
            |core| {
                lines.for_bands(core, bands, (), |core, band| {
                    let peak = band
                        .reduce(core, Max, &peak, |x, max| max.include(x))
                        .spread(along);
                    // Lines that stay in UB keep their powers, and so need one `exp` for each element.
                    if let Some(x) = band.whole().filter(|_| !self.is_log) {
                        let powers = (x - peak).exp();
                        return core.store_with(&out.queue, out.tile(band.block()), |out| {
                            if const { size_of::<T>() == size_of::<f32>() } {
                                normalise(core, along, powers, out.view(), &sum, out.view());
                            } else if let Some(weights) = &weights {
                                normalise(
                                    core,
                                    along,
                                    powers,
                                    weights.corner(x.shape()),
                                    &sum,
                                    out.view(),
                                );
                            }
                        });
                    }
                    let sum = band.reduce(core, Sum, &sum, |x, sum| sum.include((x - peak).exp()));
                    if self.is_log {
                        // The peak goes first: added to the logarithm, a large one would swallow it.
                        let log = core.set(sum, sum.ln()).spread(along);
                        return band.for_pieces(core, |core, piece, x, ()| {
                            out.store(core, piece, x - peak - log)
                        });
                    }
                    let factor = core.set(sum, sum.recip()).spread(along);
                    band.for_pieces(core, |core, piece, x, ()| {
                        out.store(core, piece, (x - peak).exp() * factor);
                    });
                });
            },
        )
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
