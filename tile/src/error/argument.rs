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
    #[error("`{tensor}` has shape {found:?}, which does not broadcast to {target:?}")]
    Broadcast {
        tensor: String,
        found: Vec<usize>,
        target: Vec<usize>,
    },
    #[error(
        "`{}` of shape {:?} and `{}` of shape {:?} do not broadcast together",
        tensors[0], shapes[0], tensors[1], shapes[1]
    )]
    Incompatible {
        tensors: [String; 2],
        shapes: [Vec<usize>; 2],
    },
    #[error(
        "`a` of shape {:?} and `b` of shape {:?} cannot be multiplied: their inner lengths are {} and {}",
        shapes[0], shapes[1], lengths[0], lengths[1]
    )]
    InnerLength {
        shapes: [Vec<usize>; 2],
        lengths: [usize; 2],
    },
    #[error("there is no axis {axis} in `{tensor}`, which has {rank}")]
    Axis {
        tensor: String,
        axis: isize,
        rank: usize,
    },
    #[error("{what} ({found}) must be a multiple of {divisor_name} ({divisor})")]
    NotMultiple {
        what: String,
        found: usize,
        divisor_name: String,
        divisor: usize,
    },
    #[error("`{tensor}`{index:?} is {value}, but must be at least {} and below {}", allowed.start, allowed.end)]
    OutOfRange {
        tensor: String,
        index: Vec<usize>,
        value: i64,
        allowed: std::ops::Range<usize>,
    },
    #[error("`{tensor}` has {value} at both {} and {}, but must not repeat", positions[0], positions[1])]
    Repeated {
        tensor: String,
        positions: [usize; 2],
        value: i64,
    },
    #[error("the cache has {free} free pages of {total}, but {needed} are needed")]
    OutOfPages {
        needed: usize,
        free: usize,
        total: usize,
    },
    #[error("`{tensor}` is a placeholder: it has no elements to run on")]
    Placeholder { tensor: String },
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

pub(crate) fn words(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Less => "less than",
        Comparison::LessOrEqual => "at most",
        Comparison::Greater => "more than",
        Comparison::GreaterOrEqual => "at least",
        Comparison::Equal => "equal to",
        Comparison::NotEqual => "other than",
    }
}
