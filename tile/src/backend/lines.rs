//! A sort or a cumulative sum, as a backend sees it. A *line* is a row or a column.

use super::{Operand, Scalar};
use crate::Site;
use crate::expr::Axis;

/// What a [`LineStatement`] does to each line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineOperation {
    /// Gives the first values of the sorted line, and where each came from. NaN comes first in
    /// either direction, -0 equals 0, and equal values keep their order.
    Sort {
        /// Whether the largest comes first.
        is_descending: bool,
    },
    /// Gives each element the sum of the line up to and including it, computed in `f32`.
    CumulativeSum,
}

/// One operation on every row or every column of a tile of floats.
///
/// No two of its operands may overlap, except that sums may replace the very region of `source`.
#[derive(Clone, Copy, Debug)]
pub struct LineStatement<I> {
    /// The kernel's line.
    pub site: Site,
    /// What it does.
    pub operation: LineOperation,
    /// Whether the lines are rows or columns.
    pub axis: Axis,
    /// The values. Either of its lengths may be 0.
    pub source: Operand<I>,
    /// The shape that the results must have. No line of it is longer than those of `source`.
    pub shape: [I; 2],
    /// The sums, in any float type, or the sorted values, in the type of `source`.
    pub results: Operand<I>,
    /// For a sort, the `i32` place of each result in its line.
    pub indices: Option<Operand<I>>,
    /// One row of `f32`, with the number that each line's sums start from instead of 0. It receives
    /// each line's last sum.
    pub carry: Option<Operand<I>>,
}

impl<I: Scalar> LineStatement<I> {
    /// The results, the indices and the carry, each with the shape that it must have.
    pub fn written(&self) -> [Option<(Operand<I>, [I; 2])>; 3] {
        let one_for_each_line = [I::constant(1), self.shape[self.axis as usize]];
        [
            Some((self.results, self.shape)),
            self.indices.map(|indices| (indices, self.shape)),
            self.carry.map(|carry| (carry, one_for_each_line)),
        ]
    }
}
