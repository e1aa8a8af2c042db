//! Checks that several ops make on their arguments.

use std::fmt::Display;
use std::ops::Range;

use ndarray::{Dimension, IxDyn};
use tilepipe_kernels::Activation;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::{AnyView, DType, Error, Result, TensorInfo};

use super::Tensor;

/// Refuses a shape whose bytes would not fit an `isize`. As in ndarray, an empty axis does not
/// excuse the others.
pub(crate) fn size(tensor: &TensorInfo) -> Result<()> {
    let mut lengths = tensor.shape().iter().filter(|&&length| length > 0);
    let bytes = lengths.try_fold(tensor.dtype().size(), |bytes, &n| bytes.checked_mul(n));
    match bytes.map(isize::try_from) {
        Some(Ok(_)) => Ok(()),
        _ => Err(unallocatable(tensor)),
    }
}

/// The error for a tensor that memory cannot hold.
pub(crate) fn unallocatable(tensor: &TensorInfo) -> Error {
    Error::from(ArgumentError::Allocation {
        name: tensor.name().into(),
        shape: tensor.shape().to_vec(),
        dtype: tensor.dtype(),
    })
}

fn require(is_met: bool, error: impl FnOnce() -> ArgumentError) -> Result<()> {
    if is_met { Ok(()) } else { Err(error().into()) }
}

/// Refuses an option unless `is_allowed`. The message ends "must be `allowed`".
pub fn option(
    name: &str,
    value: impl Display,
    is_allowed: bool,
    allowed: impl Display,
) -> Result<()> {
    require(is_allowed, || ArgumentError::Option {
        option: name.into(),
        value: value.to_string(),
        allowed: allowed.to_string(),
    })
}

/// Refuses unless `found`, which `what` names, is at most `limit`.
pub fn at_most(what: &str, found: usize, limit: usize) -> Result<()> {
    require(found <= limit, || ArgumentError::Requirement {
        what: what.into(),
        found: found.try_into().unwrap_or(i64::MAX),
        comparison: Comparison::LessOrEqual,
        wanted: limit.try_into().unwrap_or(i64::MAX),
    })
}

/// Refuses unless `found` is a multiple of `divisor`. Each comes with words that name it.
pub fn multiple((what, found): (&str, usize), (of, divisor): (&str, usize)) -> Result<()> {
    require(found.is_multiple_of(divisor), || {
        ArgumentError::NotMultiple {
            what: what.into(),
            found,
            divisor_name: of.into(),
            divisor,
        }
    })
}

/// Refuses any other shape.
pub fn shape(tensor: &str, found: &[usize], expected: &[usize]) -> Result<()> {
    require(found == expected, || ArgumentError::Shape {
        tensor: tensor.into(),
        found: found.to_vec(),
        expected: expected.to_vec(),
    })
}

pub(crate) fn dtype(tensor: &str, found: DType, expected: DType) -> Result<()> {
    require(found == expected, || ArgumentError::DType {
        tensor: tensor.into(),
        found,
        expected,
    })
}

pub(crate) fn wrong_rank(tensor: &str, found: usize, expected: usize) -> Error {
    Error::from(ArgumentError::Rank {
        tensor: tensor.into(),
        found,
        expected,
    })
}

pub(super) fn output_count(found: usize, outputs: &[TensorInfo]) -> Result<()> {
    let what = "the number of arrays in the result";
    option(what, found, found == outputs.len(), outputs.len())
}

pub(crate) fn not_negative(name: &str, value: impl Copy + Display + Into<f64>) -> Result<()> {
    let is_allowed = (0.0..f64::INFINITY).contains(&value.into());
    option(name, value, is_allowed, "finite and not negative")
}

/// Refuses integers outside `allowed`. A placeholder passes.
pub fn values_in(tensor: &Tensor<'_>, allowed: Range<usize>) -> Result<()> {
    tensor.require_values_in(allowed)
}

/// Refuses starts that do not begin at 0, or that fall. A placeholder passes.
pub fn starts(tensor: &Tensor<'_>) -> Result<()> {
    let values = tensor.data.values();
    let values: &mut dyn Iterator<Item = i64> = match &values {
        Some(AnyView::I32(values)) => &mut values.iter().map(|&start| start.into()),
        Some(AnyView::I64(values)) => &mut values.iter().copied(),
        _ => return Ok(()),
    };
    let (mut comparison, mut wanted) = (Comparison::Equal, 0);
    for (index, found) in values.enumerate() {
        require(comparison.holds(found, wanted), || {
            ArgumentError::Requirement {
                what: format!("`{}`[{index}]", tensor.name()),
                found,
                comparison,
                wanted,
            }
        })?;
        (comparison, wanted) = (Comparison::GreaterOrEqual, found);
    }
    Ok(())
}

/// Refuses a slope or bounds that make no sense.
pub(crate) fn activation(function: Activation) -> Result<()> {
    match function {
        Activation::LeakyRelu(slope) => option("slope", slope, slope.is_finite(), "finite"),
        Activation::Clamp(low, high) => {
            let (value, allowed) = (format_args!("{low},{high}"), "two numbers, the lower first");
            option("clamp", value, low <= high, allowed)
        }
        _ => Ok(()),
    }
}

/// The shape that two tensors broadcast to, as in NumPy, leaving out the last `kept` axes of each.
pub fn broadcast(first: &Tensor<'_>, second: &Tensor<'_>, kept: usize) -> Result<IxDyn> {
    let [mut long, mut short] =
        [first.shape(), second.shape()].map(|shape| &shape[..shape.len().saturating_sub(kept)]);
    if long.len() < short.len() {
        std::mem::swap(&mut long, &mut short);
    }
    let mut shape = IxDyn(long);
    for (length, &other) in shape.slice_mut().iter_mut().rev().zip(short.iter().rev()) {
        if *length == 1 {
            *length = other;
        }
        require(other == 1 || other == *length, || {
            ArgumentError::Incompatible {
                tensors: [first.name().into(), second.name().into()],
                shapes: [first.shape().to_vec(), second.shape().to_vec()],
            }
        })?;
    }
    Ok(shape)
}
