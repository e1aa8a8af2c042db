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
        let Products {
            count,
            height,
            left,
            right,
            products,
        } = self.0;
        // A constant type and stride make the addresses cheaper.
        let [left, right, products] = [left, right, products].map(|matrix| Matrix {
            dtype: F32,
            col_stride: 1,
            ..matrix
        });
        for col in (0..products.cols).step_by(S::WIDTH) {
            let lanes = S::WIDTH.min(products.cols - col);
            for matrix in 0..count {
                for row in matrix * height..(matrix + 1) * height {
                    let mut sum = simd.splat(0.0);
                    // SAFETY: the terms of `compute`, and `lanes` elements are left in a row.
                    unsafe {
                        for inner in 0..left.cols {
                            let factor = left.at(row, inner).cast::<f32>().read();
                            let values = right.at(matrix * left.cols + inner, col);
                            let values = simd.load_float_partial(values, F32, lanes);
                            sum = simd.mul_add(simd.splat(factor), values, sum);
                        }
                        simd.store_float_partial(products.at(row, col).cast_mut(), F32, sum, lanes);
                    }
                }
            }
        }
    }
}
