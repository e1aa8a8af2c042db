//! Laying out a block of B for the strips.

use tilepipe_tile::DType;

use super::workspace::Buffer;
use super::{ranges, strip};
use crate::matrix::{Matrix, copy};
use crate::simd::{Isa, Simd, Task};

/// A block of B as whole panels, and a narrower one for the columns left over.
pub struct Panels {
    pub whole: Matrix,
    pub panel_bytes: isize,
    pub rest: Matrix,
}

impl Panels {
    /// Lays out `b` in panels of `width` columns, leaving the whole ones `in_place` if told to.
    ///
    /// # Safety
    ///
    /// `b` is a readable float matrix, and has contiguous rows if it stays in place.
    pub unsafe fn new(
        isa: Isa,
        buffer: &mut Buffer,
        b: Matrix,
        width: usize,
        in_place: bool,
    ) -> Self {
        let whole_cols = b.cols - b.cols % width;
        let whole = b.block(0..b.rows, 0..whole_cols);
        let rest = b.block(0..b.rows, whole_cols..b.cols);
        let packed_cols = if in_place { 0 } else { whole_cols };
        let rest_pitch = rest.cols.next_multiple_of(isa.width());
        let room = buffer.reserve(b.rows * (packed_cols + rest_pitch));
        let packed = |col: usize, cols, pitch| {
            let pointer = room.wrapping_add(col * b.rows).cast();
            Matrix::row_major(pointer, DType::F32, b.rows, cols, pitch)
        };
        let packed_rest = packed(packed_cols, rest.cols, rest_pitch);
        // SAFETY: every panel lies in the room just reserved.
        unsafe {
            if b.col_stride == 1 && packed_cols > 0 {
                isa.dispatch(PackRows(room, whole));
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
                room.add(packed_cols * b.rows)
                    .write_bytes(0, b.rows * rest_pitch);
            }
            copy(isa, packed_rest, rest);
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
                panel_bytes: (width * b.rows * size_of::<f32>()) as isize,
                rest: packed_rest,
            }
        }
    }
}

/// Packs whole panels from contiguous rows into room for them, reading each row from end to end.
struct PackRows(*mut f32, Matrix);

impl Task for PackRows {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        match self.1.dtype {
            DType::F32 => self.pack(simd, DType::F32),
            DType::F16 => self.pack(simd, DType::F16),
            _ => self.pack(simd, DType::Bf16),
        }
    }
}

impl PackRows {
    #[inline(always)]
    fn pack<S: Simd>(self, simd: S, dtype: DType) {
        let Self(room, b) = self;
        let width = strip::panel_vectors::<S>() * S::WIDTH;
        let rows_ahead = (2048 / (b.cols * dtype.size())).max(1);
        let ahead = b.row_bytes().wrapping_mul(rows_ahead as isize);
        for row in 0..b.rows {
            let mut from = b.at(row, 0);
            for panel in 0..b.cols / width {
                for vector in 0..strip::panel_vectors::<S>() {
                    simd.prefetch(from.wrapping_offset(ahead));
                    // SAFETY: the steps add up to a row of B, and to a row of each panel.
                    unsafe {
                        let to = room.add((panel * b.rows + row) * width + vector * S::WIDTH);
                        simd.store_float(to.cast(), DType::F32, simd.load_float(from, dtype));
                        from = from.add(S::WIDTH * dtype.size());
                    }
                }
            }
        }
    }
}
