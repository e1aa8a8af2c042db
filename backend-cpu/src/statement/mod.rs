//! A vector statement as one SIMD loop.
#![allow(unsafe_code)]

mod cursor;
mod lookahead;
mod partial_table;
mod sweep;
mod totals;
mod unrolled;

use std::marker::PhantomData;

pub use lookahead::{Lookahead, Prefetch};
pub use partial_table::PartialTable;
use tilepipe_tile::DType;
use tilepipe_tile::backend::Sink;
use tilepipe_tile::expr::Node;
pub use totals::Fold;

use crate::Isa;
use crate::matrix::Matrix;

/// The most inputs of one statement.
pub const MAX_INPUTS: usize = 24;

/// An operand's contiguous rows, or a run-time integer.
#[derive(Clone, Copy)]
pub struct Rows {
    pointer: *const u8,
    /// The bytes from one row to the next, which is 0 for a single row; or the integer.
    pitch: isize,
    cols: usize,
    /// The bytes from one column of floats to the next, or 0 if one step's worth serves the row.
    step: usize,
    /// The bytes that `pointer` moves after each of the statement's [runs](Layout::run_rows).
    jump: isize,
    /// Once [`repeated`](Self::repeated): 2⁶⁴ over the statement's rows that each row serves.
    reciprocal: u64,
    /// Whether it has a 32-bit element for each row, and then the current row's.
    is_per_row: bool,
    word: u32,
}

impl Rows {
    pub const NONE: Self = Self {
        pointer: std::ptr::null(),
        pitch: 0,
        cols: 0,
        step: 0,
        jump: 0,
        reciprocal: 0,
        is_per_row: false,
        word: 0,
    };

    #[inline]
    pub fn of(matrix: Matrix) -> Self {
        debug_assert!(matrix.has_contiguous_rows() || matrix.rows == 0 || matrix.cols == 0);
        let pitch = if matrix.rows > 1 {
            matrix.row_bytes()
        } else {
            0
        };
        Self {
            pointer: matrix.pointer,
            pitch,
            cols: matrix.cols,
            step: matrix.dtype.size(),
            ..Self::NONE
        }
    }

    #[inline]
    pub fn scalar(value: i64) -> Self {
        Self {
            pitch: value.clamp(i32::MIN.into(), i32::MAX.into()) as isize,
            ..Self::NONE
        }
    }

    /// The rows that a statement of `shape` reads, as elements of `dtype`.
    pub fn matrix(self, dtype: DType, [rows, cols]: [usize; 2]) -> Matrix {
        Matrix {
            row_stride: self.pitch / dtype.size() as isize,
            ..Matrix::row_major(self.pointer, dtype, rows, cols, 0)
        }
    }

    /// Whether one row serves all of a statement's.
    pub fn is_one_row(self) -> bool {
        self.pitch == 0
    }

    /// One row of `dtype`, which has an element for each row of the statement.
    #[inline]
    pub fn per_row(self, dtype: DType) -> Self {
        let is_per_row = dtype.size() == 4;
        Self { is_per_row, ..self }
    }

    /// Rows of floats that are two registers long, each repeated along a row of the statement.
    pub fn along_whole_rows(self) -> Self {
        Self { step: 0, ..self }
    }

    /// A matrix of `rows` rows, which is followed by others that start `pitch` bytes apart.
    pub fn jumping(self, rows: usize, pitch: isize) -> Self {
        let jump = pitch.wrapping_sub(self.pitch.wrapping_mul(rows as isize));
        Self { jump, ..self }
    }

    /// The same rows, each for `times` consecutive rows of the statement.
    #[inline]
    pub fn repeated(self, times: usize) -> Self {
        Self {
            reciprocal: u64::MAX / times.max(1) as u64,
            ..self
        }
    }

    /// The row that serves the statement's `row`, once [`repeated`](Self::repeated).
    #[inline(always)]
    fn repeated_row(self, row: usize) -> *const u8 {
        // A division would cost more than a short row does. The reciprocal is rounded down, so this
        // is never too large, and it is exact while `row` times the count fits 64 bits.
        self.row((((row as u128 + 1) * u128::from(self.reciprocal)) >> 64) as usize)
    }

    #[inline(always)]
    fn row(self, row: usize) -> *const u8 {
        self.pointer
            .wrapping_offset(self.pitch.wrapping_mul(row as isize))
    }
}

/// Where a statement's operands are.
pub struct Layout {
    pub shape: [usize; 2],
    /// The rows are `matrices` times `matrix_rows`. Columns are reduced within each matrix.
    pub matrices: usize,
    pub matrix_rows: usize,
    /// The rows of each matrix of the inputs that [jump](Rows::jumping), or 0 if none does. Only a
    /// statement that reduces nothing has such inputs.
    pub run_rows: usize,
    pub inputs: [Rows; MAX_INPUTS],
    pub destination: Rows,
    /// Whether stores should bypass the caches.
    pub is_streamed: bool,
    /// One row of `f32` or `i32` for each matrix, and the bytes from one to the next.
    pub reduced: *mut u8,
    pub reduced_pitch: isize,
    pub prefetch: Prefetch,
    pub partial_tables: Vec<PartialTable>,
}

impl Layout {
    pub const EMPTY: Self = Self {
        shape: [0; 2],
        matrices: 0,
        matrix_rows: 0,
        run_rows: 0,
        inputs: [Rows::NONE; MAX_INPUTS],
        destination: Rows::NONE,
        is_streamed: false,
        reduced: std::ptr::null_mut(),
        reduced_pitch: 0,
        prefetch: Prefetch::NONE,
        partial_tables: Vec::new(),
    };
}

/// Runs the statement. Returns the slot of a gather whose index was out of range, if any was.
///
/// # Safety
///
/// Each input is readable, with the type and spread that `expression` declares for its slot and
/// the shape that follows from those. What `K` stores and reduces into is writable.
pub unsafe fn run<N: Node<i64>, K: Sink>(
    isa: Isa,
    layout: &Layout,
    expression: &N,
) -> Option<usize> {
    isa.dispatch(sweep::Sweep::<N, K> {
        layout,
        expression,
        sink: PhantomData,
    })
}
