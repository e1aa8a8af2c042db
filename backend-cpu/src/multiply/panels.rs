//! Laying out a block of B for the strips.

use half::{bf16, f16};
use tilepipe_tile::DType;

use super::format::{Format, TwoRows};
use super::workspace::Buffer;
use super::{Problem, ranges, strip};
use crate::matrix::{Matrix, copy};
use crate::simd::{Isa, Simd, Task};

/// A block of B as whole panels, and a narrower one for the columns left over.
pub struct Panels {
    pub whole: Matrix,
    pub panel_bytes: isize,
    pub rest: Matrix,
}

impl Panels {
    /// Lays out B in panels of `width` columns, leaving the whole ones `in_place` if told to.
    ///
    /// # Safety
    ///
    /// The terms of [`multiply`](super::multiply) hold, and B has contiguous rows if it stays in place.
    pub unsafe fn new(
        isa: Isa,
        buffer: &mut Buffer,
        problem: Problem,
        width: usize,
        in_place: bool,
    ) -> Self {
        // Columns of pairs are moved as if they were `f32`. Rows have to be interleaved.
        let (b, step) = match problem.b.transposed().pairs() {
            Some(columns) if problem.is_paired => (columns.transposed(), 1),
            _ => (problem.b, problem.step()),
        };
        let steps = b.rows / step;
        let whole_cols = b.cols - b.cols % width;
        let whole = b.block(0..b.rows, 0..whole_cols);
        let rest = b.block(0..b.rows, whole_cols..b.cols);
        let packed_cols = if in_place { 0 } else { whole_cols };
        let rest_pitch = rest.cols.next_multiple_of(isa.width());
        let room = buffer.reserve(steps * (packed_cols + rest_pitch));
        let packed = |col: usize, cols, pitch| {
            let pointer = room.wrapping_add(col * steps).cast();
            Matrix::row_major(pointer, DType::F32, steps, cols, pitch)
        };
        let packed_rest = packed(packed_cols, rest.cols, rest_pitch);
        // SAFETY: every panel lies in the room just reserved.
        unsafe {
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
        if in_place {
            Self {
                whole,
                panel_bytes: (width * b.dtype.size()) as isize,
                rest: packed_rest,
            }
        } else {
            Self {
                whole: packed(0, whole_cols, width),
                panel_bytes: (width * steps * size_of::<f32>()) as isize,
                rest: packed_rest,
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
        match self.b.dtype {
            DType::F32 => self.pack::<S, f32>(simd),
            DType::F16 => self.pack::<S, f16>(simd),
            _ if S::MAY_HAVE_PAIRS && self.is_paired => self.pack::<S, TwoRows>(simd),
            _ => self.pack::<S, bf16>(simd),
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
