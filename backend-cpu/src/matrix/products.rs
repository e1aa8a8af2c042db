//! Products of many matrices that are too small to repay packing.

use tilepipe_tile::DType::F32;

use super::Matrix;
use crate::simd::{Isa, Simd, Task};

/// Three stacks of `count` matrices. Those of `left` and `products` have `height` rows each.
#[derive(Clone, Copy)]
pub struct Products {
    pub count: usize,
    pub height: usize,
    pub left: Matrix,
    pub right: Matrix,
    pub products: Matrix,
}

impl Products {
    /// # Safety
    ///
    /// All are contiguous rows of `f32`, whose shapes agree. `left` and `right` are readable, and
    /// `products` is writable and overlaps neither.
    pub unsafe fn compute(self, isa: Isa) {
        if self.height > 0 {
            isa.dispatch(Checked(self));
        }
    }
}

/// Made only by [`Products::compute`], whose terms it carries.
struct Checked(Products);

impl Task for Checked {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        // A constant type and stride make the addresses cheaper.
        let Products {
            left,
            right,
            products,
            ..
        } = self.0;
        let [left, right, products] = [left, right, products].map(|matrix| Matrix {
            dtype: F32,
            col_stride: 1,
            ..matrix
        });
        let stacks = Products {
            left,
            right,
            products,
            ..self.0
        };
        let is_dot = right.cols == 1 && right.row_stride == 1 && left.cols >= S::WIDTH / 2;
        for matrix in 0..stacks.count {
            let (mut row, end) = (matrix * stacks.height, (matrix + 1) * stacks.height);
            let first = matrix * left.cols;
            while row < end {
                // SAFETY: the terms of `compute`, for rows that the matrix has.
                row += unsafe {
                    match end - row {
                        left if is_dot => stacks.dots(simd, row, left.min(4), first),
                        1 => stacks.rows::<S, 1>(simd, row, first),
                        2 => stacks.rows::<S, 2>(simd, row, first),
                        3 => stacks.rows::<S, 3>(simd, row, first),
                        _ => stacks.rows::<S, 4>(simd, row, first),
                    }
                };
            }
        }
    }
}

/// These compute some rows from `top`, with the matrix of `right` that starts at row `first`, and
/// return how many. They have the terms of [`Products::compute`].
#[expect(clippy::needless_range_loop, reason = "constant loops over registers")]
impl Products {
    /// Up to four rows, by a matrix that is one contiguous column.
    #[inline(always)]
    unsafe fn dots<S: Simd>(&self, simd: S, top: usize, count: usize, first: usize) -> usize {
        let (mut sums, mut totals) = ([simd.splat(0.0); 4], [0.0; 4]);
        // SAFETY: `lanes` elements are left in the column and the rows, of which the last repeats.
        unsafe {
            for inner in (0..self.left.cols).step_by(S::WIDTH) {
                let lanes = S::WIDTH.min(self.left.cols - inner);
                let column = simd.load_float_partial(self.right.at(first + inner, 0), F32, lanes);
                for row in 0..4 {
                    let values = self.left.at(top + row.min(count - 1), inner);
                    sums[row] = simd.mul_add(
                        simd.load_float_partial(values, F32, lanes),
                        column,
                        sums[row],
                    );
                }
            }
            simd.store_four_sums(totals.as_mut_ptr(), sums);
            for row in 0..count {
                self.products
                    .at(top + row, 0)
                    .cast::<f32>()
                    .cast_mut()
                    .write(totals[row]);
            }
        }
        count
    }

    #[inline(always)]
    unsafe fn rows<S: Simd, const ROWS: usize>(&self, simd: S, top: usize, first: usize) -> usize {
        let rest = self.products.cols % (2 * S::WIDTH);
        let whole = self.products.cols - rest;
        // SAFETY: the blocks add up to the columns.
        unsafe {
            for col in (0..whole).step_by(2 * S::WIDTH) {
                self.block::<S, ROWS, 2>(simd, [top, col], first, S::WIDTH);
            }
            if rest > S::WIDTH {
                self.block::<S, ROWS, 2>(simd, [top, whole], first, rest - S::WIDTH);
            } else if rest > 0 {
                self.block::<S, ROWS, 1>(simd, [top, whole], first, rest);
            }
        }
        ROWS
    }

    /// `VECTORS` registers of each row from `col`, of which the last has `lanes` columns.
    #[inline(always)]
    unsafe fn block<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        [top, col]: [usize; 2],
        first: usize,
        lanes: usize,
    ) {
        let Self { left, products, .. } = *self;
        let last = VECTORS - 1;
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        // SAFETY: the block lies within the matrices.
        unsafe {
            // The sums of a single row would each wait for the step before, so it keeps four of each.
            let mut chains = [sums; 4];
            let chained = if ROWS == 1 { left.cols / 4 } else { 0 };
            for round in 0..chained {
                for (step, sums) in chains.iter_mut().enumerate() {
                    self.step(simd, sums, [top, col], [first, 4 * round + step], lanes);
                }
            }
            for vector in 0..if ROWS == 1 { VECTORS } else { 0 } {
                let [a, b, c, d] = [
                    chains[0][0][vector],
                    chains[1][0][vector],
                    chains[2][0][vector],
                    chains[3][0][vector],
                ];
                sums[0][vector] = simd.add(simd.add(a, b), simd.add(c, d));
            }
            for inner in 4 * chained..left.cols {
                self.step(simd, &mut sums, [top, col], [first, inner], lanes);
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let to = products.at(top + row, col + vector * S::WIDTH).cast_mut();
                    match vector < last || lanes == S::WIDTH {
                        true => simd.store_float(to, F32, sums[row][vector]),
                        false => simd.store_float_partial(to, F32, sums[row][vector], lanes),
                    }
                }
            }
        }
    }

    /// Adds the products for one place of the inner axis to the `sums` of a [`block`](Self::block).
    #[inline(always)]
    unsafe fn step<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        sums: &mut [[S::Float; VECTORS]; ROWS],
        [top, col]: [usize; 2],
        [first, inner]: [usize; 2],
        lanes: usize,
    ) {
        let mut values = [simd.splat(0.0); VECTORS];
        // SAFETY: the block lies within the matrices.
        unsafe {
            for vector in 0..VECTORS {
                let from = self.right.at(first + inner, col + vector * S::WIDTH);
                values[vector] = match vector + 1 < VECTORS || lanes == S::WIDTH {
                    true => simd.load_float(from, F32),
                    false => simd.load_float_partial(from, F32, lanes),
                };
            }
            for row in 0..ROWS {
                let factor = simd.splat(self.left.at(top + row, inner).cast::<f32>().read());
                for vector in 0..VECTORS {
                    sums[row][vector] = simd.mul_add(factor, values[vector], sums[row][vector]);
                }
            }
        }
    }
}
