//! How far apart two results may be.

use std::collections::BTreeMap;

use half::f16;
use tilepipe_tile::{AnyView, DType};

use crate::call::exact_values;

/// An element passes when `|found - expected| <= absolute + relative * |expected|`. Infinities must
/// match exactly, and a NaN matches only a NaN.
///
/// The default suits each output's element type and scale. `relative` is 1e-4 for f32, 4e-3 for
/// f16 and 3e-2 for bf16. `absolute` is `relative` times the reference's typical magnitude (the
/// median of those that are not 0, rounded up to a power of two), which allows for cancellation in
/// sums without letting small outputs pass unchecked. Integers and booleans must be equal.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    relative: Option<f64>,
    absolute: Option<f64>,
    is_nan_refused: bool,
}

/// A [`Tolerance`] for each output: one for all, and exceptions by name.
///
/// ```
/// use tilepipe::Tolerance;
///
/// // Codes may differ by one, while their scales are held tight.
/// let tolerances = Tolerance::default().relative(1e-6).except("codes", Tolerance::exact().absolute(1.0));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tolerances {
    usual: Tolerance,
    pub(super) exceptions: BTreeMap<String, Tolerance>,
}

impl Tolerances {
    /// Gives the output of this name a tolerance of its own.
    #[must_use]
    pub fn except(mut self, output: impl Into<String>, tolerance: Tolerance) -> Self {
        self.exceptions.insert(output.into(), tolerance);
        self
    }

    /// The tolerance of this output.
    pub fn of(&self, output: &str) -> Tolerance {
        self.exceptions.get(output).copied().unwrap_or(self.usual)
    }
}

impl From<Tolerance> for Tolerances {
    fn from(usual: Tolerance) -> Self {
        let exceptions = BTreeMap::new();
        Self { usual, exceptions }
    }
}

/// A [`Tolerance`] with its defaults filled in.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub relative: f64,
    pub absolute: f64,
    is_nan_refused: bool,
}

impl Tolerance {
    /// No difference at all.
    pub fn exact() -> Self {
        Self::default().relative(0.0).absolute(0.0)
    }

    /// Sets the part that grows with the expected value.
    #[must_use]
    pub fn relative(self, relative: f64) -> Self {
        let relative = Some(relative);
        Self { relative, ..self }
    }

    /// Sets the part that is the same for every element.
    #[must_use]
    pub fn absolute(self, absolute: f64) -> Self {
        let absolute = Some(absolute);
        Self { absolute, ..self }
    }

    /// Makes every NaN a mismatch, even where the reference has one too.
    #[must_use]
    pub fn refusing_nan(self) -> Self {
        Self {
            is_nan_refused: true,
            ..self
        }
    }

    /// This tolerance for every output but one.
    pub fn except(self, output: impl Into<String>, tolerance: Self) -> Tolerances {
        Tolerances::from(self).except(output, tolerance)
    }

    pub(super) fn bounds(self, dtype: DType, expected: &AnyView<'_>) -> Bounds {
        // The second number is where the type, or `exp`, runs out of precision near zero.
        let (relative, floor) = match dtype {
            DType::F32 => (1e-4, 2.0 * f32::MIN_POSITIVE),
            DType::F16 => (4e-3, 2.0 * f16::MIN_POSITIVE_SUBNORMAL.to_f32()),
            DType::Bf16 => (3e-2, 2.0 * f32::MIN_POSITIVE),
            DType::I32 | DType::I8 | DType::U8 | DType::I64 | DType::Bool => (0.0, 0.0),
        };
        let relative = self.relative.unwrap_or(relative);
        let scaled = || (relative * typical_magnitude(expected)).max(floor.into());
        Bounds {
            relative,
            absolute: self.absolute.unwrap_or_else(scaled),
            is_nan_refused: self.is_nan_refused,
        }
    }
}

impl Bounds {
    /// `None` if the element passes. Otherwise its error as a multiple of the allowed one, and
    /// then the error itself, to rank elements where nothing is allowed.
    pub fn excess(&self, expected: f64, found: f64) -> Option<(f64, f64)> {
        if !(expected.is_finite() && found.is_finite()) {
            let are_both_nan = expected.is_nan() && found.is_nan() && !self.is_nan_refused;
            return (expected != found && !are_both_nan).then_some((f64::INFINITY, f64::INFINITY));
        }
        let allowed = self.absolute + self.relative * expected.abs();
        let error = (found - expected).abs();
        approx::abs_diff_ne!(found, expected, epsilon = allowed).then_some((error / allowed, error))
    }
}

/// A median, unlike a mean, is not thrown by a few huge values such as a mask's.
fn typical_magnitude(view: &AnyView<'_>) -> f64 {
    const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let mut counts = vec![0usize; 1 << (u64::BITS - 1 - MANTISSA_BITS)];
    for value in exact_values(view).filter(|value| value.is_normal()) {
        counts[(value.abs().to_bits() >> MANTISSA_BITS) as usize] += 1;
    }
    let (half, mut seen) = (counts.iter().sum::<usize>() / 2, 0);
    let median = counts.iter().position(|count| {
        seen += count;
        seen > half
    });
    median.map_or(0.0, |exponent| {
        f64::from_bits((exponent as u64 + 1) << MANTISSA_BITS)
    })
}
