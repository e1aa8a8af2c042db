//! Strided matrices in raw memory, and copies between them.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;

use half::{bf16, f16};
use tilepipe_tile::{DType, Float};

use crate::simd::{Isa, MAX_WIDTH, Simd, Task};

/// Where the elements of a matrix are. Strides count elements, and may be zero or negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    /// The element in row 0 and column 0, aligned for `dtype`.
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

    /// The same elements as one row, if they are one run of memory.
    fn flattened(self) -> Option<Self> {
        let one_run = self.col_stride == 1 && self.row_stride == self.cols as isize;
        one_run.then_some(self.block(0..1, 0..self.rows * self.cols))
    }
}

/// Copies `source` to `destination`, converting between float types. Between two 16-bit matrices
/// of different layouts, a signalling NaN may become quiet.
///
/// # Safety
///
/// The two have one shape, and either one type or float types. Every element of `source` is
/// readable; every element of `destination` is writable, and overlaps no other element of either.
pub unsafe fn copy(isa: Isa, mut destination: Matrix, mut source: Matrix) {
    debug_assert_eq!(destination.rows, source.rows);
    debug_assert_eq!(destination.cols, source.cols);
    if source.rows == 0 || source.cols == 0 {
        return;
    }
    if source.rows > 1 && destination.row_stride == 1 {
        (destination, source) = (destination.transposed(), source.transposed());
    }
    if let (Some(to), Some(from)) = (destination.flattened(), source.flattened()) {
        (destination, source) = (to, from);
    }
    let same_type = destination.dtype == source.dtype;
    let in_rows = destination.has_contiguous_rows();
    // SAFETY: each way touches just the elements that the caller vouches for.
    unsafe {
        if in_rows && source.has_contiguous_rows() {
            // Short rows of `f32`, as in packing, are quicker without a call for each.
            if same_type && (source.dtype != DType::F32 || source.cols > 1024) {
                copy_rows(destination, source);
            } else {
                isa.dispatch(Convert(destination, source));
            }
        } else if in_rows && is_worth_transposing(source) {
            isa.dispatch(Transpose(as_floats(destination), as_floats(source)));
        } else if same_type {
            match source.dtype.size() {
                1 => copy_elements::<u8>(destination, source),
                2 => copy_elements::<u16>(destination, source),
                _ => copy_elements::<u32>(destination, source),
            }
        } else {
            convert_elements(destination, source);
        }
    }
}

fn is_worth_transposing(source: Matrix) -> bool {
    source.row_stride == 1 && source.dtype != DType::Bool && source.rows.min(source.cols) >= 4
}

/// Integers can pass through float registers unharmed.
fn as_floats(matrix: Matrix) -> Matrix {
    match matrix.dtype {
        DType::I32 => Matrix {
            dtype: DType::F32,
            ..matrix
        },
        _ => matrix,
    }
}

/// # Safety
///
/// As for [`copy`], with one type and contiguous rows.
unsafe fn copy_rows(destination: Matrix, source: Matrix) {
    let bytes = source.cols * source.dtype.size();
    for row in 0..source.rows {
        let to = destination.at(row, 0).cast_mut();
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(source.at(row, 0), to, bytes) };
    }
}

/// # Safety
///
/// As for [`copy`], with one type, of the size of `T`.
unsafe fn copy_elements<T: Copy>(destination: Matrix, source: Matrix) {
    let is_fill = destination.col_stride == 1 && source.col_stride == 0;
    for row in 0..source.rows {
        let to = destination.at(row, 0).cast::<T>().cast_mut();
        let from = source.at(row, 0).cast::<T>();
        // SAFETY: the caller's promise.
        unsafe {
            if is_fill {
                let value = from.read();
                (0..source.cols).for_each(|col| to.add(col).write(value));
                continue;
            }
            for col in 0..source.cols as isize {
                let value = from.offset(col * source.col_stride).read();
                to.offset(col * destination.col_stride).write(value);
            }
        }
    }
}

/// # Safety
///
/// As for [`copy`], with float types.
unsafe fn convert_elements(destination: Matrix, source: Matrix) {
    for row in 0..source.rows {
        for col in 0..source.cols {
            let (to, from) = (destination.at(row, col).cast_mut(), source.at(row, col));
            // SAFETY: the caller's promise.
            unsafe {
                let value = match source.dtype {
                    DType::F32 => from.cast::<f32>().read(),
                    DType::F16 => from.cast::<f16>().read().widen(),
                    _ => from.cast::<bf16>().read().widen(),
                };
                match destination.dtype {
                    DType::F32 => to.cast::<f32>().write(value),
                    DType::F16 => to.cast::<f16>().write(Float::narrow(value)),
                    _ => to.cast::<bf16>().write(Float::narrow(value)),
                }
            }
        }
    }
}

/// Calls `$function` with the types of both matrices as constants where one of them is `f32`.
macro_rules! with_constant_types {
    ($function:ident($simd:ident, $to:ident, $from:ident)) => {{
        let typed = |dtype, matrix| Matrix { dtype, ..matrix };
        match ($to.dtype, $from.dtype) {
            (DType::F32, DType::F32) => {
                $function($simd, typed(DType::F32, $to), typed(DType::F32, $from))
            }
            (DType::F32, DType::F16) => {
                $function($simd, typed(DType::F32, $to), typed(DType::F16, $from))
            }
            (DType::F32, DType::Bf16) => {
                $function($simd, typed(DType::F32, $to), typed(DType::Bf16, $from))
            }
            _ => $function($simd, $to, $from),
        }
    }};
}

/// A copy between float matrices with contiguous rows. Made only where [`copy`]'s terms hold.
struct Convert(Matrix, Matrix);

impl Task for Convert {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(to, from) = self;
        // SAFETY: the terms on which this task is made.
        unsafe { with_constant_types!(convert_rows(simd, to, from)) }
    }
}

#[inline(always)]
unsafe fn convert_rows<S: Simd>(simd: S, destination: Matrix, source: Matrix) {
    let tail = source.cols % S::WIDTH;
    for row in 0..source.rows {
        let (mut to, mut from) = (destination.at(row, 0).cast_mut(), source.at(row, 0));
        // SAFETY: the steps add up to one row, which the caller vouches for.
        unsafe {
            for _ in 0..source.cols / S::WIDTH {
                simd.store_float(to, destination.dtype, simd.load_float(from, source.dtype));
                to = to.add(S::WIDTH * destination.dtype.size());
                from = from.add(S::WIDTH * source.dtype.size());
            }
            if tail > 0 {
                let value = simd.load_float_partial(from, source.dtype, tail);
                simd.store_float_partial(to, destination.dtype, value, tail);
            }
        }
    }
}

/// A copy from floats in contiguous columns to floats in contiguous rows. Made only where
/// [`copy`]'s terms hold.
struct Transpose(Matrix, Matrix);

impl Task for Transpose {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(to, from) = self;
        // SAFETY: the terms on which this task is made.
        unsafe { with_constant_types!(transpose_squares(simd, to, from)) }
    }
}

#[inline(always)]
unsafe fn transpose_squares<S: Simd>(simd: S, destination: Matrix, source: Matrix) {
    let source = source.transposed();
    for col in (0..destination.cols).step_by(S::WIDTH) {
        for row in (0..destination.rows).step_by(S::WIDTH) {
            let rows = row..destination.rows.min(row + S::WIDTH);
            let cols = col..destination.cols.min(col + S::WIDTH);
            let to = destination.block(rows.clone(), cols.clone());
            let from = source.block(cols, rows);
            if to.rows < S::WIDTH || to.cols < S::WIDTH || to.dtype != DType::F32 {
                simd.enter(TransposeEdge(to, from));
                continue;
            }
            let mut square = [simd.splat(0.0); MAX_WIDTH];
            // SAFETY: both blocks are whole squares within the caller's matrices.
            unsafe {
                for (index, line) in square[..S::WIDTH].iter_mut().enumerate() {
                    simd.prefetch(from.at(index + S::WIDTH, 0));
                    *line = simd.load_float(from.at(index, 0), from.dtype);
                }
                simd.transpose(&mut square);
                for (index, line) in square[..S::WIDTH].iter().enumerate() {
                    simd.store_float(to.at(index, 0).cast_mut(), DType::F32, *line);
                }
            }
        }
    }
}

/// One square of a [`Transpose`] that is ragged or narrows. Both blocks have contiguous rows.
struct TransposeEdge(Matrix, Matrix);

impl Task for TransposeEdge {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(to, from) = self;
        let mut square = [simd.splat(0.0); MAX_WIDTH];
        // SAFETY: each load and store covers one row of its block.
        unsafe {
            for (index, line) in square[..from.rows].iter_mut().enumerate() {
                *line = simd.load_float_partial(from.at(index, 0), from.dtype, from.cols);
            }
            simd.transpose(&mut square);
            for (index, line) in square[..to.rows].iter().enumerate() {
                simd.store_float_partial(to.at(index, 0).cast_mut(), to.dtype, *line, to.cols);
            }
        }
    }
}
