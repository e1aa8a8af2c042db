//! Layer norm and RMS norm, which is layer norm without the mean.

use std::marker::PhantomData;

use tilepipe_tile::expr::{Axis, PerRow, Sum};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::Fit;
use tilepipe_tile::stages::{Band, CastIn, CastOut, Lines, Statistic};
use tilepipe_tile::{Dequeued, QueueTile};

use crate::quantize::{Int8Rows, Pass};

/// How many values the first guess at a row's mean is made from. One alone could be an outlier.
const SAMPLE: usize = 16;

/// Normalises each row of `y = x + residual`, then scales and shifts it.
///
/// | Tensor | Shape | |
/// |---|---|---|
/// | `x`, `out` | `[.., N]` | |
/// | `weight` | `[N]` | |
/// | `bias` | `[N]` | optional |
/// | `residual` | `[.., N]` | optional |
/// | `sum` | `[.., N]` | optional output: `y` |
///
/// Each tensor may have any float type. Inputs are cast to `T`, so for a mix of types take `f32`.
///
/// If `out` is `i8`, it has two axes, and it and an output `scale` are those of [`Quantize`](crate::Quantize).
#[derive(Clone, Copy, Debug)]
pub struct Norm<T> {
    is_centred: bool,
    eps: f32,
    element: PhantomData<T>,
}

impl<T: Float> Norm<T> {
    /// `out = (y - mean(y)) / sqrt(variance(y) + eps) * weight + bias`
    pub fn layer(eps: f32) -> Self {
        Self {
            is_centred: true,
            ..Self::rms(eps)
        }
    }

    /// `out = y / sqrt(mean(y²) + eps) * weight + bias`
    pub fn rms(eps: f32) -> Self {
        Self {
            is_centred: false,
            eps,
            element: PhantomData,
        }
    }
}

impl<T: Float> Kernel for Norm<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        if self.is_centred {
            "layer_norm"
        } else {
            "rms_norm"
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Lines("x", Axis::Row).plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let (out, sum) = Output::<B, T>::declare(pipe, tile)?;
        let shape = out.extents();
        let width = shape.last().copied().unwrap_or(1.into());
        pipe.require(
            "the length of a row",
            width,
            Comparison::LessOrEqual,
            i32::MAX,
        )?;
        let eps = pipe.scalar("eps", self.eps)?;
        let pair =
            |[first, second]: [&'static str; 2], shape: &[Int<B>], buffers: Buffers| -> Result<_> {
                let first = pipe.cast_in::<T>(first, buffers)?;
                first.require_shape(pipe, shape)?;
                let second = pipe.optional_cast_in::<T>(second, buffers)?;
                second.map_or(Ok(()), |second| second.require_shape(pipe, shape))?;
                Ok((first, second))
            };
        let (x, residual) = pair(["x", "residual"], shape, tile.into())?;
        let (weight, bias) = pair(["weight", "bias"], &[width], Buffers::single([1, tile[1]]))?;
        // A chip makes a pass for each operation, so there it pays to centre a row only once.
        let is_kept = self.is_centred && pipe.chip().overlaps_copies();
        let kept = is_kept.then(|| pipe.scratch::<f32>("centred", tile));
        let lines = Lines::new(pipe, PerRow, (x, residual), tile);
        let [guess, mean, rest, scale] =
            ["guess", "mean", "rest", "scale"].map(|name| lines.scratch(pipe, name));

        // A power of two, so that the guess for a constant row is its constant.
        let sample = width.ge(SAMPLE).select(SAMPLE, width.min(1));
        let (bands, length) = (x.row_blocks(tile[0]), width.to_float());
        let tasks = match out {
            Output::Floats(_) => bands.count(),
            Output::Codes(_) => bands.count().max(1),
        };
        pipe.vector_phase(pipe.cores_for(tasks, x.element_count()), |core| {
            if let Output::Codes(out) = &out {
                out.store_empty(core);
            }
            lines.for_bands(core, bands, (weight, bias), |core, band| {
                // The guess, the mean and its rest are negated, so that they can be optional terms.
                let guess = self.is_centred.then(|| {
                    band.with_start(core, sample, |(x, residual)| {
                        let first = |tile| Tile::cols(tile, Span::new(0, sample));
                        let y = first(x).plus_some(residual.as_ref().map(first));
                        core.row_sum(&guess, y / -sample.to_float())
                    })
                });
                let last_pass = |compute: Pass<B, Terms<B, T>, Terms<B, T>>| {
                    out.write(core, &band, compute, &|core, piece, terms, _| {
                        if let Some(sum) = &sum {
                            sum.store(core, piece, shifted(terms, None));
                        }
                    })
                };
                if let (Some(kept), Some(terms)) = (&kept, band.whole()) {
                    let y = core.set(kept, shifted(terms, guess));
                    let sum = core.row_sum(&rest, y);
                    let step = core.set(sum, sum / length);
                    let y = core.set(y, y - step.per_row());
                    let squares = core.row_sum(&scale, y * y);
                    let scale = core.set(squares, factor(squares / length + eps));
                    return last_pass(&|core, piece, _, affine| {
                        out.store(core, piece, weighted(y * scale.per_row(), affine));
                    });
                }
                // A nearly constant row needs what the nearest `f32` leaves of its mean: the rest.
                let (mean, rest) = guess
                    .map(|guess| {
                        let sum = band.reduce(core, Sum, &rest, |y, sum| {
                            sum.include(shifted(y, Some(guess)))
                        });
                        let step = core.set(sum, sum / length);
                        let mean = core.set(&mean, guess - step);
                        (mean, core.set(step, guess - mean - step))
                    })
                    .unzip();
                let squares = band.reduce(core, Sum, &scale, |y, sum| {
                    sum.include(shifted(y, mean).share(|y| y * y));
                });
                let variance = (squares / length).plus_some(rest.map(|rest| -rest * rest));
                let scale = core.set(squares, factor(variance + eps));
                // Scaled once for each row, the rest costs the last pass no further instruction.
                let centring = mean.zip(rest.map(|rest| core.set(rest, rest * scale)));
                last_pass(&|core, piece, terms, affine| {
                    let (x, residual) = terms;
                    let (y, scale) = (x.plus_some(residual.as_ref()), scale.per_row());
                    match centring {
                        Some((mean, rest)) => {
                            let y = (y + mean.per_row()).mul_add(scale, rest.per_row());
                            out.store(core, piece, weighted(y, affine));
                        }
                        None => out.store(core, piece, weighted(y * scale, affine)),
                    }
                });
            });
        })
    }
}

enum Output<B: Backend, T> {
    Floats(CastOut<B, T>),
    Codes(Int8Rows<B>),
}

impl<B: Backend, T: Float> Output<B, T> {
    /// Declares `out`, and `sum` if it was given.
    fn declare(pipe: &Pipe<B>, tile: [usize; 2]) -> Result<(Self, Option<CastOut<B, T>>)> {
        if pipe.dtype_of("out") != Some(DType::I8) {
            let out = pipe.cast_out("out", tile)?;
            return Ok((Self::Floats(out), out.optional_twin(pipe, "sum")?));
        }
        let out = Int8Rows::declare(pipe, tile)?;
        let sum = (pipe.dtype_of("sum")).map(|_| pipe.cast_out("sum", Buffers::single(tile)));
        let sum = sum.transpose()?;
        sum.map_or(Ok(()), |sum| sum.require_shape(pipe, out.extents()))?;
        Ok((Self::Codes(out), sum))
    }

    fn extents(&self) -> &[Int<B>] {
        match self {
            Self::Floats(out) => out.extents(),
            Self::Codes(out) => out.extents(),
        }
    }

    fn store(&self, core: Core<B, Vector>, piece: Block<B>, values: impl FloatExpr<B>) {
        match self {
            Self::Floats(out) => out.store(core, piece, values),
            Self::Codes(out) => out.keep(core, piece, values),
        }
    }

    /// Writes the band, whose pieces `compute` gives to [`store`](Self::store).
    fn write(
        &self,
        core: Core<B, Vector>,
        band: &Band<B, Terms<B, T>, PerRow, Terms<B, T>>,
        compute: Pass<B, Terms<B, T>, Terms<B, T>>,
        finish: Pass<B, Terms<B, T>, Terms<B, T>>,
    ) {
        match self {
            Self::Floats(_) => band.for_pieces(core, |core, piece, terms, affine| {
                compute(core, piece, terms, affine);
                finish(core, piece, terms, affine);
            }),
            Self::Codes(out) => out.store(core, band, compute, finish),
        }
    }
}

/// `x` and the residual, or the weight and the bias.
type Terms<B, T> = (CastIn<B, T>, Option<CastIn<B, T>>);
/// The tiles of `x` and the residual, or of the weight and the bias.
type Pair<B, T> = (Fetched<B, T>, Option<Fetched<B, T>>);
type Fetched<B, T> = QueueTile<B, T, VecIn, Dequeued>;

/// `1 / sqrt(variance)`, but NaN if the squares overflowed or lost their digits.
fn factor<B: Backend>(variance: impl FloatExpr<B>) -> impl FloatExpr<B> {
    variance.recip().share(|inverse| inverse / inverse.sqrt())
}

fn shifted<'a, B: Backend, T: Float>(
    (x, residual): &'a Pair<B, T>,
    shift: Option<Statistic<'a, B>>,
) -> impl FloatExpr<B> {
    x.plus_some(residual.as_ref())
        .plus_some(shift.map(Tile::per_row))
}

fn weighted<B: Backend, T: Float>(
    y: impl FloatExpr<B>,
    (weight, bias): &Pair<B, T>,
) -> impl FloatExpr<B> {
    (y.expr() * weight.per_col()).plus_some(bias.as_ref().map(Tile::per_col))
}
