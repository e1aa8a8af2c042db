//! Gathering and scattering whole rows by index.

use std::ptr;

use super::Matrix;
use crate::simd::{Isa, Simd, Task};

/// How many rows ahead to ask for, since no hardware foresees an index.
const AHEAD: usize = 8;

/// Row `i` of `tile`, paired with row `indices[i]` of `table`.
#[derive(Clone, Copy)]
pub struct PickedRows<'a> {
    pub tile: Matrix,
    pub table: Matrix,
    pub indices: &'a [usize],
}

impl PickedRows<'_> {
    /// Copies each row from the table to the tile, or the other way if `is_scatter`.
    ///
    /// # Safety
    ///
    /// Both have contiguous rows of one type and length, and the tile has one for each index. Those
    /// that are copied from are readable, and those that are copied to are writable and apart.
    pub unsafe fn copy(self, isa: Isa, is_scatter: bool) {
        isa.dispatch(Checked(self, is_scatter));
    }
}

/// A copy for which the terms of [`PickedRows::copy`] hold.
struct Checked<'a>(PickedRows<'a>, bool);

impl Task for Checked<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        // A short row is two moves, where a call to `memcpy` would cost several times as much.
        match self.0.tile.cols * self.0.tile.dtype.size() {
            4..8 => self.rows::<S, 4>(simd),
            8..16 => self.rows::<S, 8>(simd),
            16..32 => self.rows::<S, 16>(simd),
            32..64 => self.rows::<S, 32>(simd),
            64..128 => self.rows::<S, 64>(simd),
            128..=256 => self.rows::<S, 128>(simd),
            _ => self.rows::<S, 0>(simd),
        }
    }
}

impl Checked<'_> {
    /// Copies the first and the last `END` bytes of each row, which has from `END` to twice as
    /// many. With 0, a row has any length.
    #[inline(always)]
    fn rows<S: Simd, const END: usize>(self, simd: S) {
        let Self(rows, is_scatter) = self;
        let (bytes, pitch) = (
            rows.tile.cols * rows.tile.dtype.size(),
            rows.table.row_bytes(),
        );
        let (mut of_tile, step) = (rows.tile.pointer, rows.tile.row_bytes());
        for (row, &index) in rows.indices.iter().enumerate() {
            if let Some(&later) = rows.indices.get(row + AHEAD) {
                simd.prefetch(rows.table.pointer.wrapping_offset(later as isize * pitch));
            }
            let of_table = rows.table.pointer.wrapping_offset(index as isize * pitch);
            let (from, to) = match is_scatter {
                true => (of_tile, of_table.cast_mut()),
                false => (of_table, of_tile.cast_mut()),
            };
            // SAFETY: the terms on which this task is made. Both ends lie within the row.
            unsafe {
                ptr::copy_nonoverlapping(from, to, if END == 0 { bytes } else { END });
                ptr::copy_nonoverlapping(from.add(bytes - END), to.add(bytes - END), END);
            }
            of_tile = of_tile.wrapping_offset(step);
        }
    }
}
