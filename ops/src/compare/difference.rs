//! The comparison of one tensor with its reference.

use std::fmt;

use tilepipe_tile::{AnyView, DType};

use super::tolerance::{Bounds, Tolerance};
use crate::call::{exact_values, unravel};

/// How one output differs from its reference.
#[derive(Clone, Debug)]
pub struct Difference {
    name: String,
    elements: usize,
    mismatches: usize,
    largest_error: f64,
    bounds: Bounds,
    first_and_worst: Option<Box<[Sample; 2]>>,
}

/// One element on which two results disagree.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    index: Vec<usize>,
    expected: f64,
    found: f64,
    dtype: DType,
}

impl Difference {
    /// The two have one shape, but perhaps not one element type.
    pub(crate) fn of(
        name: &str,
        expected: &AnyView<'_>,
        found: &AnyView<'_>,
        tolerance: Tolerance,
    ) -> Self {
        let (shape, dtype) = (found.shape(), found.dtype());
        let bounds = tolerance.bounds(dtype, expected);
        let (mut mismatches, mut largest_error, mut worst_excess) = (0, 0.0f64, (0.0, 0.0));
        let mut first_and_worst = None;
        let pairs = exact_values(expected).zip(exact_values(found));
        for (position, (expected, found)) in pairs.enumerate() {
            largest_error = largest_error.max((found - expected).abs());
            let Some(excess) = bounds.excess(expected, found) else {
                continue;
            };
            mismatches += 1;
            let element = (position, expected, found);
            let [_, worst] = first_and_worst.get_or_insert([element; 2]);
            if excess > worst_excess {
                (*worst, worst_excess) = (element, excess);
            }
        }
        let sample = |(position, expected, found)| Sample {
            index: unravel(position, shape),
            expected,
            found,
            dtype,
        };
        Self {
            name: name.into(),
            elements: shape.iter().product(),
            mismatches,
            largest_error,
            bounds,
            first_and_worst: first_and_worst.map(|elements| Box::new(elements.map(sample))),
        }
    }

    /// The output's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether every element passes.
    pub fn is_within_tolerance(&self) -> bool {
        self.mismatches == 0
    }

    /// How many elements do not pass.
    pub fn mismatches(&self) -> usize {
        self.mismatches
    }

    /// The largest `|found - expected|`, NaNs aside.
    pub fn largest_error(&self) -> f64 {
        self.largest_error
    }

    /// The first element, in row-major order, that does not pass.
    pub fn first(&self) -> Option<&Sample> {
        self.first_and_worst.as_ref().map(|samples| &samples[0])
    }

    /// The element that is furthest beyond its tolerance.
    pub fn worst(&self) -> Option<&Sample> {
        self.first_and_worst.as_ref().map(|samples| &samples[1])
    }
}

impl Sample {
    /// Where it is.
    pub fn index(&self) -> &[usize] {
        &self.index
    }

    /// The reference's value.
    pub fn expected(&self) -> f64 {
        self.expected
    }

    /// The other device's value.
    pub fn found(&self) -> f64 {
        self.found
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            elements,
            mismatches,
            largest_error,
            bounds,
            ..
        } = self;
        let Some([first, worst]) = self.first_and_worst.as_deref() else {
            return write!(
                formatter,
                "`{name}`: all {elements} elements agree; the largest error is {largest_error:.1e}"
            );
        };
        write!(
            formatter,
            "`{name}`: {mismatches} of {elements} elements differ (rtol {:.1e}, atol {:.1e}); \
             first at {first}; worst at {worst}",
            bounds.relative, bounds.absolute
        )
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Floats fit an f32, which prints without the digits that widening adds.
        let text = |value: f64| match self.dtype.is_float() {
            true => format!("{:?}", value as f32),
            false => value.to_string(),
        };
        let (found, expected) = (text(self.found), text(self.expected));
        write!(
            formatter,
            "{:?}: found {found}, expected {expected}",
            self.index
        )
    }
}
