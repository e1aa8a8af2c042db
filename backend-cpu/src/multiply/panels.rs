//! Laying out a block of B for the strips.

use half::{bf16, f16};
use tilepipe_tile::{DType, FloatType};

use super::bytes::PackBytes;
use super::format::{Format, TwoRows};
use super::{Problem, Words, ranges, strip};
use crate::matrix::{Matrix, copy};
use crate::simd::{Isa, Simd, Task};

/// A block of B as whole panels, and a narrower one for the columns left over.
#[derive(Clone, Copy)]
pub struct Panels {
    pub whole: Matrix,
    pub panel_bytes: isize,
    pub rest: Matrix,
    width: usize,
}

impl Panels {
    /// The floats of room that [`new`](Self::new) needs.
    pub fn room(isa: Isa, problem: Problem, width: usize, in_place: bool) -> usize {
        let Matrix { rows, cols, .. } = problem.b;
        let packed_cols = if in_place { cols % width } else { cols };
        rows / problem.step() * packed_cols.next_multiple_of(isa.width())
    }

    /// The first `steps` and `cols` of panels that are not in place.
    pub fn corner(&self, steps: usize, cols: usize) -> Self {
        let whole_cols = cols - cols % self.width;
        let rest = if whole_cols < self.whole.cols {
            let offset = (whole_cols / self.width) as isize * self.panel_bytes;
            let pointer = self.whole.pointer.wrapping_offset(offset);
            Matrix {
                pointer,
                ..self.whole
            }
        } else {
            self.rest
        };
        Self {
            whole: self.whole.block(0..steps, 0..whole_cols),
            rest: rest.block(0..steps, 0..cols - whole_cols),
            ..*self
        }
    }

    /// Lays out B in panels of `width` columns, leaving the whole ones `in_place` if told to.
    ///
    /// # Safety
    ///
    /// The terms of [`multiply`](super::multiply) hold, B has contiguous rows if it stays in place,
    /// and `room` is aligned and writable for [`room`](Self::room) floats.
    pub unsafe fn new(
        isa: Isa,
        room: *mut f32,
        problem: Problem,
        width: usize,
        in_place: bool,
    ) -> Self {
        // Columns of pairs are moved as if they were `f32`. Rows have to be interleaved.
        let (b, step) = match problem.b.transposed().words() {
            Some(columns) if problem.words == Words::Bf16Pairs => (columns.transposed(), 1),
            _ => (problem.b, problem.step()),
        };
        let steps = b.rows / step;
        let whole_cols = b.cols - b.cols % width;
        let whole = b.block(0..b.rows, 0..whole_cols);
        let rest = b.block(0..b.rows, whole_cols..b.cols);
        let packed_cols = if in_place { 0 } else { whole_cols };
        let rest_pitch = rest.cols.next_multiple_of(isa.width());
        let packed = |col: usize, cols, pitch| {
            let pointer = room.wrapping_add(col * steps).cast();
            Matrix::row_major(pointer, DType::F32, steps, cols, pitch)
        };
        let packed_rest = packed(packed_cols, rest.cols, rest_pitch);
        // SAFETY: every panel lies in the room.
        unsafe {
            if problem.words.are_integers() {
                isa.dispatch(PackBytes { room, problem });
            } else {
                if b.col_stride == 1 && packed_cols > 0 {
                    isa.dispatch(PackRows {
                        room,
                        b: whole,
                        is_paired: step == 2,
                    });
                } else {
                    for cols in ranges(packed_cols, width) {
                        copy(
                            isa,
                            packed(cols.start, width, width),
                            b.block(0..b.rows, cols),
                        );
                    }
                }
                if rest.cols < rest_pitch {
                    room.add(packed_cols * steps)
                        .write_bytes(0, steps * rest_pitch);
                }
                if step == 2 {
                    interleave_rows(packed_rest, rest);
                } else {
                    copy(isa, packed_rest, rest);
                }
            }
        }
        if in_place {
            Self {
                whole,
                panel_bytes: (width * b.dtype.size()) as isize,
                rest: packed_rest,
                width,
            }
        } else {
            Self {
                whole: packed(0, whole_cols, width),
                panel_bytes: (width * steps * size_of::<f32>()) as isize,
                rest: packed_rest,
                width,
            }
        }
    }
}

/// Packs whole panels from contiguous rows into `room`, reading each row from end to end.
struct PackRows {
    room: *mut f32,
    b: Matrix,
    is_paired: bool,
}

impl Task for PackRows {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        match self.b.dtype.float_type() {
            FloatType::F32 => self.pack::<S, f32>(simd),
            FloatType::F16 => self.pack::<S, f16>(simd),
            FloatType::Bf16 if S::MAY_HAVE_PAIRS && self.is_paired => self.pack::<S, TwoRows>(simd),
            FloatType::Bf16 => self.pack::<S, bf16>(simd),
        }
    }
}

impl PackRows {
    #[inline(always)]
    fn pack<S: Simd, B: Format>(self, simd: S) {
        let Self { room, b, .. } = self;
        let (width, steps) = (strip::panel_vectors::<S>() * S::WIDTH, b.rows / B::ROWS);
        let rows_ahead = (2048 / (b.cols * B::DTYPE.size())).max(B::ROWS);
        let ahead = b.row_bytes().wrapping_mul(rows_ahead as isize);
        for step in 0..steps {
            let mut from = b.at(step * B::ROWS, 0);
            for panel in 0..b.cols / width {
                for vector in (0..strip::panel_vectors::<S>()).step_by(2) {
                    B::prefetch::<S, 2>(simd, from.wrapping_offset(ahead), b.row_bytes());
                    // SAFETY: the steps add up to whole rows of B, and to a row of each panel.
                    unsafe {
                        let to = room.add((panel * steps + step) * width + vector * S::WIDTH);
                        let [first, second] = B::load(simd, from, b.row_bytes());
                        simd.store_float(to.cast(), DType::F32, first);
                        simd.store_float(to.add(S::WIDTH).cast(), DType::F32, second);
                        from = from.add(2 * S::WIDTH * B::DTYPE.size());
                    }
                }
            }
        }
    }
}

/// Makes each row of `words` from two rows of `b`, for fewer columns than a panel has.
///
/// # Safety
///
/// `b` is readable, with contiguous rows of `bf16`. `words` is writable, with contiguous rows.
unsafe fn interleave_rows(words: Matrix, b: Matrix) {
    for row in 0..words.rows {
        let to = words.at(row, 0).cast::<[u16; 2]>().cast_mut();
        let [even, odd] = [2 * row, 2 * row + 1].map(|row| b.at(row, 0).cast::<u16>());
        for col in 0..b.cols {
            // SAFETY: the caller's promise.
            unsafe { to.add(col).write([*even.add(col), *odd.add(col)]) };
        }
    }
}
