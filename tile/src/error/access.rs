//! Wrong accesses to tensors and tiles.

use super::CoreId;
use crate::Site;

/// The kernel touched memory wrongly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum AccessError {
    #[error("{start}..{end} is outside axis {axis} of `{name}`, which ends at {limit}")]
    OutOfBounds {
        name: String,
        axis: usize,
        start: i64,
        end: i64,
        limit: i64,
    },
    #[error("`{tensor}` has {rank} axes, which these coordinates do not match")]
    Coordinates { tensor: String, rank: usize },
    #[error("a tile of {shape:?} does not fit the buffers of `{queue}`, which hold {capacity:?}")]
    TooLarge {
        queue: String,
        shape: [i64; 2],
        capacity: [usize; 2],
    },
    #[error("`{name}` has shape {found:?} here, but {operation} needs {expected:?}")]
    ShapeMismatch {
        name: String,
        operation: &'static str,
        found: [i64; 2],
        expected: [i64; 2],
    },
    #[error("{rows} rows do not divide evenly among {matrices} matrices")]
    UnevenMatrices { rows: i64, matrices: i64 },
    #[error("the statement writes part of `{name}` that it also reads at other positions")]
    Overlap { name: String },
    #[error("`{name}` holds lines of {length}, but this statement can index at most {most}")]
    LongLines {
        name: String,
        length: usize,
        most: usize,
    },
    #[error("a gather index is outside the {columns} columns of `{name}`")]
    GatherIndex { name: String, columns: usize },
    #[error("an expression divides integers by 0")]
    DivisionByZero,
    #[error("`{name}` is read at {index:?} before anything has been written there")]
    Unwritten { name: String, index: Vec<usize> },
    #[error(
        "{count} of the {elements} elements of the output `{tensor}` are never written, the first at {first:?}"
    )]
    OutputUnwritten {
        tensor: String,
        count: usize,
        elements: usize,
        first: Vec<usize>,
    },
    #[error(
        "this slice of `{name}` starts {offset} B into a row, which is not a multiple of {alignment} B"
    )]
    Misaligned {
        name: String,
        offset: usize,
        alignment: usize,
    },
    #[error(
        "both vector cores write {index:?} of one tile of `{queue}`; split the rows with `share`"
    )]
    SharedRows { queue: String, index: Vec<usize> },
    #[error(
        "race on `{tensor}` at {index:?}: this core {access} what {other} {other_access} at \
         {other_site} in the same phase"
    )]
    Race {
        tensor: String,
        index: Vec<usize>,
        access: &'static str,
        other: CoreId,
        other_access: &'static str,
        other_site: Site,
    },
}
