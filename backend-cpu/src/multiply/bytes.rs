//! What is particular to products of `i8`: packing bytes into words, and ragged inner lengths.

use tilepipe_tile::DType;

use super::format::{Bytes, Format};
use super::{Problem, Words, Workspace, by_best_method, strip};
use crate::matrix::{Matrix, copy};
use crate::simd::{Isa, MAX_WIDTH, Simd, Task};

/// The form in which `isa` multiplies bytes fastest.
pub(super) fn best_words(isa: Isa) -> Words {
    struct HasQuads;
    impl Task for HasQuads {
        type Output = bool;

        #[inline(always)]
        fn run<S: Simd>(self, simd: S) -> bool {
            simd.has_quads()
        }
    }
    if isa.dispatch(HasQuads) {
        Words::I8Quads
    } else {
        Words::I8Pairs
    }
}

/// # Safety
///
/// The terms of [`multiply`](super::multiply) hold for factors of `i8`, no dimension is zero, and
/// `isa` can multiply the problem's words.
pub(super) unsafe fn multiply(isa: Isa, workspace: &mut Workspace, problem: Problem) {
    let (depth, step) = (problem.b.rows, problem.step());
    let is_dense = problem.b.row_stride == 1 || problem.b.col_stride == 1;
    let whole = if is_dense { depth - depth % step } else { 0 };
    // SAFETY: both parts lie within the problem. The rest is copied, with zeros to fill its words.
    unsafe {
        if whole > 0 {
            by_best_method(isa, workspace, problem.depth(0..whole));
        }
        if whole < depth {
            let rest = problem.depth(whole..depth);
            let padded = rest.b.rows.next_multiple_of(step);
            let (_left, a) = with_zeros(isa, rest.a, [rest.a.rows, padded]);
            let (_right, b) = with_zeros(isa, rest.b, [padded, rest.b.cols]);
            workspace.set_b_constant(false);
            by_best_method(isa, workspace, Problem { a, b, ..rest });
        }
    }
}

/// A copy of the readable `matrix` in the corner of a larger one, and the memory that holds that.
unsafe fn with_zeros(isa: Isa, matrix: Matrix, [rows, cols]: [usize; 2]) -> (Vec<u8>, Matrix) {
    let mut bytes = vec![0; rows * cols];
    let padded = Matrix::row_major(bytes.as_mut_ptr(), DType::I8, rows, cols, cols);
    // SAFETY: the corner lies in `bytes`.
    unsafe { copy(isa, padded.block(0..matrix.rows, 0..matrix.cols), matrix) };
    (bytes, padded)
}

/// Widens the readable bytes `from` to `i16`, in the writable rows of pairs `to`.
pub struct Widen {
    pub to: Matrix,
    pub from: Matrix,
}

impl Task for Widen {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { to, from } = self;
        let chunk = 2 * S::WIDTH;
        let in_registers = if from.col_stride == 1 {
            from.cols - from.cols % chunk
        } else {
            0
        };
        for row in 0..from.rows {
            let wide = to.at(row, 0).cast::<i16>().cast_mut();
            // SAFETY: each element of the row is read and written once.
            unsafe {
                for col in (0..in_registers).step_by(chunk) {
                    simd.store_int(wide.add(col).cast(), simd.load_i8_pairs(from.at(row, col)));
                }
                for col in in_registers..from.cols {
                    wide.add(col)
                        .write(from.at(row, col).cast::<i8>().read().into());
                }
            }
        }
    }
}

/// Packs the problem's B into `room`: whole panels, then one that is a whole number of registers
/// wide. The lanes beyond B's last column hold any values.
pub(super) struct PackBytes {
    pub room: *mut f32,
    pub problem: Problem,
}

impl Task for PackBytes {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        match (self.problem.words, self.problem.b.col_stride) {
            (Words::I8Quads, 1) => self.pack_rows::<S, Bytes<4>>(simd),
            (Words::I8Quads, _) => self.pack_columns::<S, Bytes<4>>(simd),
            (_, 1) => self.pack_rows::<S, Bytes<2>>(simd),
            (_, _) => self.pack_columns::<S, Bytes<2>>(simd),
        }
    }
}

impl PackBytes {
    /// Where the register goes that starts at `col` of `step`.
    #[inline(always)]
    fn place<S: Simd, B: Format>(&self, step: usize, col: usize) -> *mut u8 {
        let (b, width) = (self.problem.b, strip::panel_vectors::<S>() * S::WIDTH);
        let first = col - col % width;
        let pitch = width.min((b.cols - first).next_multiple_of(S::WIDTH));
        let offset = first * (b.rows / B::ROWS) + step * pitch + col % width;
        self.room.wrapping_add(offset).cast()
    }

    #[inline(always)]
    fn pack_rows<S: Simd, B: Format>(&self, simd: S) {
        let b = self.problem.b;
        let whole = b.cols - b.cols % S::WIDTH;
        let ahead = b
            .row_bytes()
            .wrapping_mul((2048 / b.cols).max(B::ROWS) as isize);
        for step in 0..b.rows / B::ROWS {
            let rows = b.block(step * B::ROWS..(step + 1) * B::ROWS, 0..b.cols);
            // SAFETY: whole registers are read from B, and its last columns from a copy.
            unsafe {
                for col in (0..whole).step_by(S::WIDTH) {
                    let from = rows.pointer.add(col);
                    if col.is_multiple_of(64) {
                        B::prefetch::<S, 1>(simd, from.wrapping_offset(ahead), b.row_bytes());
                    }
                    let [words] = B::load(simd, from, b.row_bytes());
                    simd.store_float(self.place::<S, B>(step, col), DType::F32, words);
                }
                if whole < b.cols {
                    let mut rest = [[0; MAX_WIDTH]; 4];
                    for (row, to) in rest[..B::ROWS].iter_mut().enumerate() {
                        rows.at(row, whole).copy_to(to.as_mut_ptr(), b.cols - whole);
                    }
                    let [words] = B::load(simd, rest.as_ptr().cast(), MAX_WIDTH as isize);
                    simd.store_float(self.place::<S, B>(step, whole), DType::F32, words);
                }
            }
        }
    }

    /// Transposes squares of words.
    #[inline(always)]
    fn pack_columns<S: Simd, B: Format>(&self, simd: S) {
        let (b, steps) = (self.problem.b, self.problem.b.rows / B::ROWS);
        let mut square = [simd.splat(0.0); MAX_WIDTH];
        for col in (0..b.cols).step_by(S::WIDTH) {
            for first in (0..steps).step_by(S::WIDTH) {
                let count = S::WIDTH.min(steps - first);
                // SAFETY: `count` words are left in each column, and B's last stands in for any beyond.
                unsafe {
                    for (lane, words) in square[..S::WIDTH].iter_mut().enumerate() {
                        let from = b.at(first * B::ROWS, (col + lane).min(b.cols - 1));
                        simd.prefetch(from.wrapping_offset(S::WIDTH as isize * b.col_stride));
                        *words = if count == S::WIDTH {
                            B::load_column(simd, from)
                        } else {
                            B::load_column_partial(simd, from, count)
                        };
                    }
                    simd.transpose(&mut square);
                    for (step, &words) in square[..count].iter().enumerate() {
                        simd.store_float(self.place::<S, B>(first + step, col), DType::F32, words);
                    }
                }
            }
        }
    }
}
