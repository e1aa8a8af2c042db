//! The fixpipe's ReLU.
#![allow(unsafe_code)]

use tilepipe_tile::DType::F32;

use crate::Isa;
use crate::matrix::Matrix;
use crate::simd::{Simd, Task};

/// # Safety
///
/// `to` is writable and `from` readable. Both are contiguous `f32` rows of one shape.
pub unsafe fn copy(isa: Isa, to: Matrix, from: Matrix) {
    isa.dispatch(Relu { to, from });
}

struct Relu {
    to: Matrix,
    from: Matrix,
}

impl Task for Relu {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { to, from } = self;
        for row in 0..to.rows {
            let mut col = 0;
            while col < to.cols {
                let count = S::WIDTH.min(to.cols - col);
                // SAFETY: the terms of `copy`, and `count` elements are left in the row.
                unsafe {
                    let value = simd.load_float_partial(from.at(row, col), F32, count);
                    let clamped = simd.max(simd.splat(0.0), value);
                    simd.store_float_partial(to.at(row, col).cast_mut(), F32, clamped, count);
                }
                col += count;
            }
        }
    }
}
