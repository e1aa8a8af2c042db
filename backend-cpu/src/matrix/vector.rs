//! Copies through SIMD registers: conversions, fills and transposes.

use tilepipe_tile::DType;

use super::Matrix;
use crate::simd::{MAX_WIDTH, Simd, Task};

/// Calls `$function` with the types of both matrices as constants, unless it narrows.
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
            (DType::F16, DType::F16) => {
                $function($simd, typed(DType::F16, $to), typed(DType::F16, $from))
            }
            (DType::Bf16, DType::Bf16) => {
                $function($simd, typed(DType::Bf16, $to), typed(DType::Bf16, $from))
            }
            _ => $function($simd, $to, $from),
        }
    }};
}

/// A copy between float matrices with contiguous rows. Made only where [`copy`](super::copy())'s terms hold.
pub struct Convert(pub Matrix, pub Matrix);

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
    // The hardware does not foresee short rows that lie far apart.
    let ahead = match source.cols {
        0..=256 => source.row_bytes().wrapping_mul(8),
        _ => 1024,
    };
    for row in 0..source.rows {
        let (mut to, mut from) = (destination.at(row, 0).cast_mut(), source.at(row, 0));
        // SAFETY: the steps add up to one row, which the caller vouches for.
        unsafe {
            for _ in 0..source.cols / S::WIDTH {
                simd.prefetch(from.wrapping_offset(ahead));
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

/// A copy from one float for each row to contiguous rows. Made only where [`copy`](super::copy())'s
/// terms hold.
pub struct Fill(pub Matrix, pub Matrix);

impl Task for Fill {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(to, from) = self;
        // SAFETY: the terms on which this task is made.
        unsafe { with_constant_types!(fill_rows(simd, to, from)) }
    }
}

#[inline(always)]
unsafe fn fill_rows<S: Simd>(simd: S, destination: Matrix, source: Matrix) {
    let (cols, dtype) = (destination.cols, destination.dtype);
    for row in 0..source.rows {
        let to = |col: usize| destination.at(row, 0).wrapping_add(col * dtype.size());
        // SAFETY: the source has one element for the row, and every store lies within it.
        unsafe {
            let first = simd.load_float_partial(source.at(row, 0), source.dtype, 1);
            let value = simd.permute(first, first, simd.splat_int(0));
            if cols < S::WIDTH {
                simd.store_float_partial(to(0).cast_mut(), dtype, value, cols);
                continue;
            }
            for step in 0..(cols - 1) / S::WIDTH {
                simd.store_float(to(step * S::WIDTH).cast_mut(), dtype, value);
            }
            simd.store_float(to(cols - S::WIDTH).cast_mut(), dtype, value);
        }
    }
}

/// A copy of 32-bit elements from every other column to contiguous rows. Made only where
/// [`copy`](super::copy())'s terms hold.
pub struct EveryOther(pub Matrix, pub Matrix);

impl Task for EveryOther {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(to, from) = self;
        let (whole, tail) = (to.cols - to.cols % S::WIDTH, to.cols % S::WIDTH);
        let ahead = from.row_bytes().wrapping_mul(4);
        for row in 0..to.rows {
            // SAFETY: the steps add up to one row of each.
            unsafe {
                for col in (0..whole).step_by(S::WIDTH) {
                    simd.prefetch(from.at(row, col).wrapping_offset(ahead));
                    simd.prefetch(from.at(row, col + S::WIDTH / 2).wrapping_offset(ahead));
                    let values = simd.load_every_other(from.at(row, col), S::WIDTH);
                    simd.store_float(to.at(row, col).cast_mut(), DType::F32, values);
                }
                if tail > 0 {
                    let values = simd.load_every_other(from.at(row, whole), tail);
                    simd.store_float_partial(
                        to.at(row, whole).cast_mut(),
                        DType::F32,
                        values,
                        tail,
                    );
                }
            }
        }
    }
}

/// A copy from floats in contiguous columns to floats in contiguous rows. Made only where
/// [`copy`](super::copy())'s terms hold.
pub struct Transpose(pub Matrix, pub Matrix);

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
            let narrows = to.dtype != DType::F32 && to.dtype != from.dtype;
            if to.rows < S::WIDTH || to.cols < S::WIDTH || narrows {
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
                    simd.store_float(to.at(index, 0).cast_mut(), to.dtype, *line);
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
        let floats = |matrix| Matrix {
            dtype: DType::F32,
            ..matrix
        };
        // SAFETY: the terms of a `Transpose`.
        unsafe {
            match [to.dtype, from.dtype] {
                [DType::F32, DType::F32] => transpose_edge(simd, floats(to), floats(from)),
                _ => transpose_edge(simd, to, from),
            }
        }
    }
}

#[inline(always)]
unsafe fn transpose_edge<S: Simd>(simd: S, to: Matrix, from: Matrix) {
    let mut square = [simd.splat(0.0); MAX_WIDTH];
    // SAFETY: each load and store covers one row of its block. Loops of a constant length keep the
    // square in registers.
    unsafe {
        for (index, line) in square[..S::WIDTH].iter_mut().enumerate() {
            if index < from.rows {
                *line = simd.load_float_partial(from.at(index, 0), from.dtype, from.cols);
            }
        }
        simd.transpose(&mut square);
        for (index, line) in square[..S::WIDTH].iter().enumerate() {
            if index < to.rows {
                simd.store_float_partial(to.at(index, 0).cast_mut(), to.dtype, *line, to.cols);
            }
        }
    }
}
