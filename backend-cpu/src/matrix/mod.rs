//! Strided matrices in raw memory, and copies between them.
#![allow(unsafe_code)]

mod copy;
mod picked;
mod products;
#[cfg(test)]
pub mod testing;
mod vector;

use std::ops::Range;

pub use copy::copy;
pub use picked::PickedRows;
pub use products::Products;
use tilepipe_tile::DType;

/// Where the elements of a matrix are. Strides count elements, and may be zero or negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    /// The element in row 0 and column 0, aligned for `dtype` unless it holds [words](Self::words).
    pub pointer: *const u8,
    pub dtype: DType,
    pub rows: usize,
    pub cols: usize,
    pub row_stride: isize,
    pub col_stride: isize,
}

impl Matrix {
    /// A matrix whose rows are contiguous and `pitch` elements apart.
    #[inline(always)]
    pub fn row_major(
        pointer: *const u8,
        dtype: DType,
        rows: usize,
        cols: usize,
        pitch: usize,
    ) -> Self {
        Self {
            pointer,
            dtype,
            rows,
            cols,
            row_stride: pitch as isize,
            col_stride: 1,
        }
    }

    /// The same elements, with rows and columns swapped.
    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self {
            rows: self.cols,
            cols: self.rows,
            row_stride: self.col_stride,
            col_stride: self.row_stride,
            ..self
        }
    }

    #[inline(always)]
    pub fn transposed_if(self, condition: bool) -> Self {
        if condition { self.transposed() } else { self }
    }

    /// The address of an element. Nothing is checked.
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *const u8 {
        let down = (row as isize).wrapping_mul(self.row_stride);
        let offset = down.wrapping_add((col as isize).wrapping_mul(self.col_stride));
        let bytes = offset.wrapping_mul(self.dtype.size() as isize);
        self.pointer.wrapping_offset(bytes)
    }

    /// A rectangle of this matrix. Nothing is checked.
    #[inline(always)]
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self {
            pointer: self.at(rows.start, cols.start),
            rows: rows.len(),
            cols: cols.len(),
            ..self
        }
    }

    /// The distance between rows, in bytes.
    #[inline(always)]
    pub fn row_bytes(self) -> isize {
        self.row_stride.wrapping_mul(self.dtype.size() as isize)
    }

    /// Whether the elements of each row are adjacent.
    #[inline(always)]
    pub fn has_contiguous_rows(self) -> bool {
        self.col_stride == 1 || self.cols == 1
    }

    /// Each four bytes of a row as the bits of one `f32`, if the strides allow.
    #[inline(always)]
    pub fn words(self) -> Option<Self> {
        let is_whole = self.row_bytes() % 4 == 0 || self.rows == 1;
        (self.col_stride == 1 && is_whole).then_some(Self {
            dtype: DType::F32,
            cols: self.cols * self.dtype.size() / 4,
            row_stride: self.row_bytes() / 4,
            ..self
        })
    }

    /// The same elements as one row, if they are one run of memory.
    #[inline(always)]
    pub fn flattened(self) -> Option<Self> {
        let one_run = self.col_stride == 1 && self.row_stride == self.cols as isize;
        one_run.then_some(self.block(0..1, 0..self.rows * self.cols))
    }
}
