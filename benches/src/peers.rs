//! The matrix products that a Rust user would otherwise call.

use gemm::Parallelism;
use ndarray::Array2;
use ndarray::linalg::general_mat_mul;

use crate::timing::Run;
use crate::workload::random;

fn operands([rows, inner, cols]: [usize; 3]) -> [Array2<f32>; 3] {
    [[rows, inner], [inner, cols], [rows, cols]].map(random)
}

/// The `gemm` crate, on every thread of the pool.
#[expect(unsafe_code, reason = "gemm has no safe interface")]
pub fn gemm(shape: [usize; 3]) -> Run<'static> {
    let [rows, inner, cols] = shape;
    let [a, b, mut c] = operands(shape);
    let (a_pitch, pitch) = (inner as isize, cols as isize);
    Box::new(move || {
        let threads = Parallelism::Rayon(rayon::current_num_threads());
        let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
        // SAFETY: three separate row-major arrays of these shapes.
        unsafe {
            gemm::gemm(
                rows, cols, inner, c, 1, pitch, false, a, 1, a_pitch, b, 1, pitch, 0.0, 1.0, false,
                false, false, threads,
            );
        }
        Ok(())
    })
}

/// What ndarray's `dot` does, into a reused output. It has one thread by default.
pub fn dot(shape: [usize; 3]) -> Run<'static> {
    let [a, b, mut c] = operands(shape);
    Box::new(move || {
        general_mat_mul(1.0, &a, &b, 0.0, &mut c);
        Ok(())
    })
}
