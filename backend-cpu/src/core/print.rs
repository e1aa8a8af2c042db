//! A tile as text.
#![allow(unsafe_code)]

use tilepipe_tile::with_element;

use crate::matrix::Matrix;

/// # Safety
///
/// `matrix` is readable.
pub unsafe fn rows(matrix: Matrix) -> String {
    let element = |row, col| {
        let pointer = matrix.at(row, col);
        // SAFETY: the caller's promise, and `T` is the matrix's own type.
        with_element!(matrix.dtype, T => unsafe { pointer.cast::<T>().read() }.to_string())
    };
    let row = |row| {
        (0..matrix.cols)
            .map(|col| element(row, col))
            .collect::<Vec<_>>()
            .join(", ")
    };
    (0..matrix.rows)
        .map(|index| format!("  [{}]", row(index)))
        .collect::<Vec<_>>()
        .join("\n")
}
