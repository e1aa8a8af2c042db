//! Whether a product is cheaper as its transpose: `Cᵀ = Bᵀ · Aᵀ`.
//!
//! Registers run along the rows of B and C. Short or ragged rows leave lanes idle, and B must be
//! packed first. If A is stored as the transpose of a panel, the transposed product has neither
//! cost, but its sums must be turned round at the end. A B of very few columns becomes the few rows
//! that dot products suit.

use tilepipe_tile::DType;

use super::{Words, bytes, strip};
use crate::matrix::Matrix;
use crate::simd::Isa;

/// The multiply-adds that take as long as packing an element.
const PACKING: usize = 6;
/// The multiply-adds that take as long as transposing an element.
const TRANSPOSING: usize = 12;
/// Rows that are up to this many elements apart are read in place as fast as a packed panel.
pub const PANEL_PITCH: usize = 128;
/// A B whose rows are this many elements apart may be a part of one that is cut into tiles.
const WIDE_PITCH: usize = 64;

/// Whether to compute the transpose of `a · b`. It depends on shapes and strides alone.
pub fn prefers_transpose(isa: Isa, a: Matrix, b: Matrix) -> bool {
    // The last few columns of a wide B must be summed in the same order as the others.
    let is_narrow = 2 * b.cols <= isa.width() && b.row_stride.unsigned_abs() < WIDE_PITCH;
    if a.col_stride == 1 && is_narrow && a.rows.min(a.cols / 8) >= isa.width() {
        return true;
    }
    if a.dtype == DType::I8 {
        return turns_bytes(isa, a, b);
    }
    let is_panel =
        a.dtype == DType::F32 && a.row_stride == 1 && a.col_stride.unsigned_abs() <= PANEL_PITCH;
    if !is_panel || !reads_columns(b.transposed(), a.rows, strip::panel_width(isa)) {
        return false;
    }
    let [rows, depth, cols, lanes] =
        [a.rows, a.cols, b.cols, b.cols.next_multiple_of(isa.width())].map(|length| length as f64);
    let plain = lanes * depth * (rows + PACKING as f64);
    let transposed = cols * rows * (depth + TRANSPOSING as f64);
    transposed < plain
}

/// Weights of `i8` that are stored by column need no packing if they are the rows of the product.
fn turns_bytes(isa: Isa, a: Matrix, b: Matrix) -> bool {
    /// Fewer rows are summed faster as dot products.
    const LEAST_ROWS: usize = 16;
    /// The inner length for each row that repays turning the sums.
    const DEPTH_PER_ROW: usize = 16;
    b.transposed().words().is_some()
        && (LEAST_ROWS..=b.cols.min(a.cols / DEPTH_PER_ROW)).contains(&a.rows)
        && bytes::best_words(isa) == Words::I8Quads
}

/// Whether strips read `a` where it lies, as contiguous columns, for a product of `cols` columns.
#[inline(always)]
pub fn reads_columns(a: Matrix, cols: usize, panel_width: usize) -> bool {
    // With more panels than this, a scattered strip is used often enough to repay transposing it.
    const PANELS: usize = 4;
    // Columns that are a multiple of this many elements apart crowd into few sets of the cache.
    const CROWDED: usize = 256;
    a.dtype == DType::F32
        && a.row_stride == 1
        && !a.col_stride.unsigned_abs().is_multiple_of(CROWDED)
        && cols.is_multiple_of(panel_width)
        && (cols <= PANELS * panel_width || a.col_stride.unsigned_abs() <= PANEL_PITCH)
}
