//! Tensors and options that a kernel cannot take.

use crate::expr::Comparison;
use crate::{DType, MAX_RANK};

/// The caller's tensors or options are unusable.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum ArgumentError {
    #[error("the tensor `{tensor}` is missing; given: {given:?}")]
    Missing { tensor: String, given: Vec<String> },
    #[error("the tensor `{tensor}` was given, but the kernel takes none of that name")]
    Unused { tensor: String },
    #[error("the tensor `{tensor}` was given or declared twice")]
    Duplicate { tensor: String },
    #[error("`{tensor}` is written by the kernel, but was given as an input")]
    ReadOnly { tensor: String },
    #[error("`{tensor}` holds {found}, but {expected} is needed")]
    DType {
        tensor: String,
        found: DType,
        expected: DType,
    },
    #[error("`{tensor}` has {found} axes, but needs {expected}")]
    Rank {
        tensor: String,
        found: usize,
        expected: usize,
    },
    #[error("`{tensor}` has {found} axes; the most is {MAX_RANK}")]
    TooManyAxes { tensor: String, found: usize },
    #[error("`{tensor}` has shape {found:?}, but needs {expected:?}")]
    Shape {
        tensor: String,
        found: Vec<usize>,
        expected: Vec<usize>,
    },
    #[error("{what} is {found}, but must be {} {wanted}", words(*.comparison))]
    Requirement {
        what: String,
        found: i64,
        comparison: Comparison,
        wanted: i64,
    },
    #[error("{option} is {value}, but must be {allowed}")]
    Option {
        option: String,
        value: String,
        allowed: String,
    },
    #[error("`{name}` cannot be allocated: {shape:?} of {dtype}")]
    Allocation {
        name: String,
        shape: Vec<usize>,
        dtype: DType,
    },
}

fn words(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Less => "less than",
        Comparison::LessOrEqual => "at most",
        Comparison::Greater => "more than",
        Comparison::GreaterOrEqual => "at least",
        Comparison::Equal => "equal to",
        Comparison::NotEqual => "other than",
    }
}
