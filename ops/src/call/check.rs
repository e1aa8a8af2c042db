//! Checks that several ops make on their arguments.

use std::fmt::Display;
use std::ops::Range;

use ndarray::{Dimension, IxDyn};
use tilepipe_kernels::Activation;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{AnyView, DType, Error, Result, TensorInfo};

use super::Operand;

/// Refuses a shape whose bytes would not fit an `isize`. As in ndarray, an empty axis does not
/// excuse the others.
pub fn size(tensor: &TensorInfo) -> Result<()> {
    let mut lengths = tensor.shape().iter().filter(|&&length| length > 0);
    lengths
        .try_fold(tensor.dtype().size(), |bytes, &length| {
            bytes.checked_mul(length)
        })
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .map(drop)
        .ok_or_else(|| unallocatable(tensor))
}

/// The error for a tensor that memory cannot hold.
pub fn unallocatable(tensor: &TensorInfo) -> Error {
    Error::from(ArgumentError::Allocation {
        name: tensor.name().into(),
        shape: tensor.shape().to_vec(),
        dtype: tensor.dtype(),
    })
}

/// Refuses an option unless `is_allowed`. The message ends "must be `allowed`".
pub fn option(
    name: &str,
    value: impl Display,
    is_allowed: bool,
    allowed: impl Display,
) -> Result<()> {
    if is_allowed {
        return Ok(());
    }
    Err(Error::from(ArgumentError::Option {
        option: name.into(),
        value: value.to_string(),
        allowed: allowed.to_string(),
    }))
}

/// Refuses unless `found`, which `what` names, is at most `limit`.
pub fn at_most(what: &str, found: usize, limit: usize) -> Result<()> {
    if found <= limit {
        return Ok(());
    }
    let [found, wanted] = [found, limit].map(|value| i64::try_from(value).unwrap_or(i64::MAX));
    Err(Error::from(ArgumentError::Requirement {
        what: what.into(),
        found,
        comparison: tilepipe_tile::expr::Comparison::LessOrEqual,
        wanted,
    }))
}

/// Refuses a slope that is not a number.
pub fn activation(function: Activation) -> Result<()> {
    match function {
        Activation::LeakyRelu(slope) => option("slope", slope, slope.is_finite(), "finite"),
        _ => Ok(()),
    }
}

/// Refuses unless `found` is a multiple of `divisor`. Each comes with words that name it.
pub fn multiple((what, found): (&str, usize), (of, divisor): (&str, usize)) -> Result<()> {
    if found.is_multiple_of(divisor) {
        return Ok(());
    }
    Err(Error::from(ArgumentError::NotMultiple {
        what: what.into(),
        found,
        divisor_name: of.into(),
        divisor,
    }))
}

/// The shape that two tensors broadcast to, as in NumPy, leaving out the last `kept` axes of each.
pub fn broadcast(first: &Operand<'_>, second: &Operand<'_>, kept: usize) -> Result<IxDyn> {
    let [mut long, mut short] =
        [first.shape(), second.shape()].map(|shape| &shape[..shape.len().saturating_sub(kept)]);
    if long.len() < short.len() {
        std::mem::swap(&mut long, &mut short);
    }
    let mut shape = IxDyn(long);
    for (length, &other) in shape.slice_mut().iter_mut().rev().zip(short.iter().rev()) {
        if *length == 1 {
            *length = other;
        } else if other != 1 && other != *length {
            return Err(Error::from(ArgumentError::Incompatible {
                tensors: [first.name().into(), second.name().into()],
                shapes: [first.shape().to_vec(), second.shape().to_vec()],
            }));
        }
    }
    Ok(shape)
}

impl Operand<'_> {
    /// The shape of a tensor that must have `N` axes.
    pub(crate) fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape().try_into().map_err(|_| {
            Error::from(ArgumentError::Rank {
                tensor: self.name().into(),
                found: self.rank(),
                expected: N,
            })
        })
    }

    /// Refuses any other element type.
    pub(crate) fn require_dtype(&self, expected: DType) -> Result<()> {
        if self.dtype() == expected {
            return Ok(());
        }
        Err(Error::from(ArgumentError::DType {
            tensor: self.name().into(),
            found: self.dtype(),
            expected,
        }))
    }

    /// Refuses any other shape.
    pub(crate) fn require_shape(&self, expected: &[usize]) -> Result<()> {
        if self.shape() == expected {
            return Ok(());
        }
        Err(Error::from(ArgumentError::Shape {
            tensor: self.name().into(),
            found: self.shape().to_vec(),
            expected: expected.to_vec(),
        }))
    }

    /// The number of an axis; negative ones count from the end.
    pub(crate) fn axis(&self, axis: isize) -> Result<usize> {
        let start = if axis < 0 { self.rank() } else { 0 };
        let number = start.checked_add_signed(axis);
        number.filter(|&axis| axis < self.rank()).ok_or_else(|| {
            Error::from(ArgumentError::Axis {
                tensor: self.name().into(),
                axis,
                rank: self.rank(),
            })
        })
    }

    /// Refuses an `i32` tensor that has a value outside `allowed`. A placeholder passes.
    pub(crate) fn require_values_in(&self, allowed: Range<usize>) -> Result<()> {
        let Some(AnyView::I32(mut values)) = self.values() else {
            return Ok(());
        };
        // A broadcast axis repeats itself, and may be far too long to walk.
        values.slice_each_axis_inplace(|axis| match axis.stride {
            0 => (..axis.len.min(1)).into(),
            _ => (..).into(),
        });
        let is_wrong = |value: i32| !usize::try_from(value).is_ok_and(|at| allowed.contains(&at));
        if !values.iter().any(|&value| is_wrong(value)) {
            return Ok(());
        }
        let (index, &value) = (values.indexed_iter())
            .find(|(_, value)| is_wrong(**value))
            .expect("one was just seen");
        Err(Error::from(ArgumentError::OutOfRange {
            tensor: self.name().into(),
            index: index.slice().to_vec(),
            value,
            allowed,
        }))
    }
}
