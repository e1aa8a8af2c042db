//! The last steps of reductions. They do not depend on the expression, so they are compiled once.

use std::mem::MaybeUninit;

use tilepipe_tile::DType;
use tilepipe_tile::expr::{Lanes, Reduction};

use crate::Isa;
use crate::matrix::Matrix;
use crate::simd::{MAX_WIDTH, Simd, Task};

/// Combines two values. Integers go through a reduction's loops as the bits of floats.
#[inline(always)]
pub fn combine<L: Lanes>(
    lanes: L,
    (reduction, is_integer): (Reduction, bool),
    a: L::Float,
    b: L::Float,
) -> L::Float {
    if !is_integer {
        return reduction.combine(lanes, a, b);
    }
    let (a, b) = (lanes.to_bits(a), lanes.to_bits(b));
    lanes.with_bits(match reduction {
        Reduction::Sum => lanes.add_int(a, b),
        Reduction::Max => lanes.max_int(a, b),
        Reduction::Min => lanes.min_int(a, b),
    })
}

/// A register's lanes, which start a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Total(MaybeUninit<[f32; MAX_WIDTH]>);

impl Total {
    pub const UNSET: Self = Self(MaybeUninit::uninit());

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, simd: S, value: S::Float) {
        // SAFETY: there is room for the widest register.
        unsafe { simd.store_float(self.0.as_mut_ptr().cast(), DType::F32, value) }
    }

    /// # Safety
    ///
    /// It has been [set](Self::set) with this instruction set.
    #[inline(always)]
    pub unsafe fn get<S: Simd>(&self, simd: S) -> S::Float {
        // SAFETY: the caller's promise.
        unsafe { simd.load_float(self.0.as_ptr().cast(), DType::F32) }
    }
}

/// From a register for each row to a number for each. A transpose does that for a register's worth
/// of rows at once, which short rows need.
///
/// Made only of `totals` that are set, and `results` that have room for a number for each.
pub struct Finish<'a> {
    pub totals: &'a [Total],
    pub results: *mut f32,
    /// The reduction, and whether it is of integers.
    pub kind: (Reduction, bool),
}

impl Task for Finish<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        match self.kind {
            (Reduction::Sum, false) => self.squares(simd, (Reduction::Sum, false)),
            (Reduction::Max, false) => self.squares(simd, (Reduction::Max, false)),
            kind => self.squares(simd, kind),
        }
    }
}

impl Finish<'_> {
    #[inline(always)]
    fn squares<S: Simd>(self, simd: S, kind: (Reduction, bool)) {
        for (index, totals) in self.totals.chunks(S::WIDTH).enumerate() {
            let mut square = [simd.splat(0.0); MAX_WIDTH];
            for (row, line) in square[..S::WIDTH].iter_mut().enumerate() {
                // SAFETY: the terms on which this task is made.
                *line = unsafe { totals[row.min(totals.len() - 1)].get(simd) };
            }
            simd.transpose(&mut square);
            for level in (0..S::WIDTH.ilog2()).rev() {
                for line in 0..1 << level {
                    square[line] = combine(simd, kind, square[line], square[line + (1 << level)]);
                }
            }
            let results = self.results.wrapping_add(index * S::WIDTH).cast();
            // SAFETY: as above.
            unsafe { simd.store_float_partial(results, DType::F32, square[0], totals.len()) };
        }
    }
}

/// Reduces the columns of narrow matrices, by joining the two halves of each until one row is left.
pub struct Fold {
    kind: (Reduction, bool),
    results: Matrix,
    values: Matrix,
}

impl Fold {
    /// # Safety
    ///
    /// Both are writable, and 32 bits wide. `results` has a contiguous row for each of the equal
    /// matrices of `values`, which is one run of memory and not empty, and is overwritten.
    pub unsafe fn compute(isa: Isa, kind: (Reduction, bool), results: Matrix, values: Matrix) {
        isa.dispatch(Self {
            kind,
            results,
            values,
        });
    }
}

impl Task for Fold {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (height, cols) = (self.values.rows / self.results.rows, self.values.cols);
        for matrix in 0..self.results.rows {
            let (first, mut rows) = (self.values.at(matrix * height, 0).cast_mut(), height);
            // SAFETY: the terms of `compute`. Both halves lie within the matrix.
            unsafe {
                while rows > 1 {
                    let elements = rows / 2 * cols;
                    rows -= rows / 2;
                    let (mut upper, mut lower) = (first, first.add(4 * rows * cols));
                    for _ in 0..elements / S::WIDTH {
                        let a = simd.load_float(upper, DType::F32);
                        let b = simd.load_float(lower, DType::F32);
                        simd.store_float(upper, DType::F32, combine(simd, self.kind, a, b));
                        (upper, lower) = (upper.add(4 * S::WIDTH), lower.add(4 * S::WIDTH));
                    }
                    let left = elements % S::WIDTH;
                    let a = simd.load_float_partial(upper, DType::F32, left);
                    let b = simd.load_float_partial(lower, DType::F32, left);
                    let value = combine(simd, self.kind, a, b);
                    simd.store_float_partial(upper, DType::F32, value, left);
                }
                first.copy_to_nonoverlapping(self.results.at(matrix, 0).cast_mut(), 4 * cols);
            }
        }
    }
}
