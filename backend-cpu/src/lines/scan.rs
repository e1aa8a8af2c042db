//! Cumulative sums along rows and down columns.
#![allow(unsafe_code)]

use tilepipe_tile::DType;
use tilepipe_tile::expr::Axis;

use crate::Isa;
use crate::matrix::Matrix;
use crate::simd::{Simd, Task};

/// The elements of a line that are summed by themselves before the carry joins them, so that a
/// large carry does not swallow them one by one.
const STRETCH: usize = 256;

/// How many elements ahead of a row's sums to ask for memory.
const AHEAD: usize = 512;

/// The registers of columns that are summed side by side.
const STRIP: usize = 16;

/// The cumulative sums of the rows or columns of `source`.
#[derive(Clone, Copy)]
pub struct Scan {
    pub axis: Axis,
    pub source: Matrix,
    pub sums: Matrix,
    /// One row of `f32`, with a number for each line.
    pub carry: Option<Matrix>,
}

impl Scan {
    /// # Safety
    ///
    /// `source` is readable, and `sums` and `carry` are writable. All are floats in contiguous rows.
    /// `sums` has the shape of `source`, and is either the same elements or apart from it.
    pub unsafe fn compute(self, isa: Isa) {
        isa.dispatch(Checked(self));
    }

    /// The same, with types that are constants after inlining.
    #[inline(always)]
    fn typed(mut self, dtype: DType) -> Self {
        (self.source.dtype, self.sums.dtype) = (dtype, dtype);
        self
    }

    #[inline(always)]
    unsafe fn either_way<S: Simd>(self, simd: S) {
        // SAFETY: the terms of `compute`.
        unsafe {
            if self.axis == Axis::Row {
                for row in 0..self.source.rows {
                    self.along_row(simd, row);
                }
                return;
            }
            for left in (0..self.source.cols).step_by(STRIP * S::WIDTH) {
                self.down_strip(simd, left);
            }
        }
    }

    #[inline(always)]
    unsafe fn along_row<S: Simd>(self, simd: S, row: usize) {
        let (cols, last_lane) = (self.source.cols, simd.splat_int(S::WIDTH as i32 - 1));
        // SAFETY: the terms of `compute`. Every access is of elements that are left in the row.
        unsafe {
            let mut carry = simd.splat(simd.to_array(self.load_carry(simd, row, 1))[0]);
            let (mut last, mut count) = (carry, 1);
            for start in (0..cols).step_by(STRETCH) {
                let mut before = simd.splat(-0.0);
                for col in (start..cols.min(start + STRETCH)).step_by(S::WIDTH) {
                    count = S::WIDTH.min(cols - col);
                    simd.prefetch(self.source.at(row, col + AHEAD));
                    simd.prefetch(self.sums.at(row, col + AHEAD));
                    let own = prefix_sums(simd, load(simd, self.source, [row, col], count));
                    last = simd.add(carry, simd.add(before, own));
                    store(simd, self.sums, [row, col], last, count);
                    before = simd.add(before, simd.permute(own, own, last_lane));
                }
                carry = simd.add(carry, before);
            }
            self.store_carry(simd, row, simd.splat(simd.to_array(last)[count - 1]), 1);
        }
    }

    #[inline(always)]
    unsafe fn down_strip<S: Simd>(self, simd: S, left: usize) {
        let (rows, cols) = (self.source.rows, self.source.cols);
        let starts = (left..cols).step_by(S::WIDTH);
        let mut carries = [simd.splat(0.0); STRIP];
        // SAFETY: the terms of `compute`. Every access is of elements that are left in its row.
        unsafe {
            for (carry, col) in carries.iter_mut().zip(starts.clone()) {
                *carry = self.load_carry(simd, col, S::WIDTH.min(cols - col));
            }
            for top in (0..rows).step_by(STRETCH) {
                let mut sums = [simd.splat(-0.0); STRIP];
                for row in top..rows.min(top + STRETCH) {
                    for (index, col) in (0..STRIP).zip(starts.clone()) {
                        let (at, count) = ([row, col], S::WIDTH.min(cols - col));
                        sums[index] = simd.add(sums[index], load(simd, self.source, at, count));
                        store(
                            simd,
                            self.sums,
                            at,
                            simd.add(carries[index], sums[index]),
                            count,
                        );
                    }
                }
                for (carry, sum) in carries.iter_mut().zip(sums) {
                    *carry = simd.add(*carry, sum);
                }
            }
            for (carry, col) in carries.into_iter().zip(starts) {
                self.store_carry(simd, col, carry, S::WIDTH.min(cols - col));
            }
        }
    }

    #[inline(always)]
    unsafe fn load_carry<S: Simd>(self, simd: S, line: usize, count: usize) -> S::Float {
        match self.carry {
            // SAFETY: the caller names lines that exist.
            Some(carry) => unsafe { simd.load_float_partial(carry.at(0, line), DType::F32, count) },
            None => simd.splat(0.0),
        }
    }

    #[inline(always)]
    unsafe fn store_carry<S: Simd>(self, simd: S, line: usize, value: S::Float, count: usize) {
        if let Some(carry) = self.carry {
            // SAFETY: the caller names lines that exist.
            unsafe {
                simd.store_float_partial(carry.at(0, line).cast_mut(), DType::F32, value, count)
            }
        }
    }
}

/// A scan for which the terms of [`Scan::compute`] hold.
struct Checked(Scan);

impl Task for Checked {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(scan) = self;
        // SAFETY: the terms on which this task is made.
        unsafe {
            match (scan.source.dtype, scan.sums.dtype) {
                (DType::F32, DType::F32) => scan.typed(DType::F32).either_way(simd),
                _ => scan.either_way(simd),
            }
        }
    }
}

/// Each lane's sum with all before it. Adding -0 changes no number, not even -0.
#[inline(always)]
fn prefix_sums<S: Simd>(simd: S, mut sums: S::Float) -> S::Float {
    for step in 0..S::WIDTH.ilog2() {
        let lanes = simd.add_int(simd.iota(), simd.splat_int(S::WIDTH as i32 - (1 << step)));
        sums = simd.add(sums, simd.permute(simd.splat(-0.0), sums, lanes));
    }
    sums
}

/// # Safety
///
/// `count` elements from `[row, col]` on are readable, and fit a register.
#[inline(always)]
unsafe fn load<S: Simd>(simd: S, matrix: Matrix, [row, col]: [usize; 2], count: usize) -> S::Float {
    let pointer = matrix.at(row, col);
    // SAFETY: the caller's promise.
    unsafe {
        match count == S::WIDTH {
            true => simd.load_float(pointer, matrix.dtype),
            false => simd.load_float_partial(pointer, matrix.dtype, count),
        }
    }
}

/// # Safety
///
/// `count` elements from `[row, col]` on are writable, and fit a register.
#[inline(always)]
unsafe fn store<S: Simd>(
    simd: S,
    matrix: Matrix,
    [row, col]: [usize; 2],
    value: S::Float,
    count: usize,
) {
    let pointer = matrix.at(row, col).cast_mut();
    // SAFETY: the caller's promise.
    unsafe {
        match count == S::WIDTH {
            true => simd.store_float(pointer, matrix.dtype, value),
            false => simd.store_float_partial(pointer, matrix.dtype, value, count),
        }
    }
}
