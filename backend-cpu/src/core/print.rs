//! A tile as text.
#![allow(unsafe_code)]

use tilepipe_tile::{DType, bf16, f16};

use crate::matrix::Matrix;

/// # Safety
///
/// `matrix` is readable.
pub unsafe fn rows(matrix: Matrix) -> String {
    let element = |row, col| {
        let pointer = matrix.at(row, col);
        // SAFETY: the caller's promise, and each arm reads the matrix's own type.
        unsafe {
            match matrix.dtype {
                DType::F32 => pointer.cast::<f32>().read().to_string(),
                DType::F16 => pointer.cast::<f16>().read().to_string(),
                DType::Bf16 => pointer.cast::<bf16>().read().to_string(),
                DType::I32 => pointer.cast::<i32>().read().to_string(),
                _ => (pointer.read() != 0).to_string(),
            }
        }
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
