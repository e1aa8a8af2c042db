//! An expression's inputs at one register's worth of a row.

use std::cell::Cell;

use tilepipe_tile::backend::{Operands, Spread, Tagged};
use tilepipe_tile::expr::{Axis, Comparison};
use tilepipe_tile::{DType, Float, with_element};

use super::{MAX_INPUTS, PartialTable, Rows};
use crate::simd::{MAX_WIDTH, Simd, integers};

/// How many rows ahead a partial load asks for. AMD's prefetchers follow masked loads poorly.
const ROWS_AHEAD: isize = 32;

/// Made only by a sweep, at a position within its statement. It has `count` lanes, which unless
/// `PARTIAL` are all of a register's.
#[derive(Clone, Copy)]
pub struct Cursor<'a, S, const PARTIAL: bool> {
    pub simd: S,
    pub inputs: &'a [Rows; MAX_INPUTS],
    pub bad_gather: &'a Cell<Option<usize>>,
    pub partial_tables: &'a [PartialTable],
    pub row: usize,
    pub col: usize,
    /// How far `col` lies into a step of two registers.
    pub lane: usize,
    pub count: usize,
}

impl<S: Simd, const PARTIAL: bool> Cursor<'_, S, PARTIAL> {
    /// # Safety
    ///
    /// `row` is a readable row of the statement's width.
    #[inline(always)]
    pub unsafe fn load(&self, row: *const u8, dtype: DType) -> S::Float {
        // SAFETY: `count` elements are left in the row.
        unsafe { self.load_at(row.wrapping_add(self.col * dtype.size()), dtype) }
    }

    /// # Safety
    ///
    /// `count` elements are readable at `pointer`.
    #[inline(always)]
    unsafe fn load_at(&self, pointer: *const u8, dtype: DType) -> S::Float {
        // SAFETY: the caller's promise.
        unsafe {
            if PARTIAL {
                self.simd.load_float_partial(pointer, dtype, self.count)
            } else {
                self.simd.load_float(pointer, dtype)
            }
        }
    }

    /// # Safety
    ///
    /// `row` is a writable row of the statement's width, whose `dtype` suits `value`. If
    /// `is_streamed`, the terms of [`Simd::stream_float`] hold for whole registers.
    #[inline(always)]
    pub unsafe fn store(&self, row: *const u8, dtype: DType, value: Tagged<S>, is_streamed: bool) {
        let (simd, pointer) = (
            self.simd,
            row.wrapping_add(self.col * dtype.size()).cast_mut(),
        );
        // SAFETY: `count` elements are left in the row.
        unsafe {
            match (value, PARTIAL) {
                (Tagged::Float(value), true) => {
                    simd.store_float_partial(pointer, dtype, value, self.count)
                }
                (Tagged::Float(value), false) if is_streamed => {
                    simd.stream_float(pointer, dtype, value)
                }
                (Tagged::Float(value), false) => simd.store_float(pointer, dtype, value),
                (Tagged::Int(value), _) => {
                    integers::store(simd, pointer, dtype, value, self.width())
                }
                (Tagged::Mask(value), true) => simd.store_mask_partial(pointer, value, self.count),
                (Tagged::Mask(value), false) => simd.store_mask(pointer, value),
            }
        }
    }

    /// `count`, as a constant where it can be one.
    #[inline(always)]
    fn width(&self) -> usize {
        if PARTIAL { self.count } else { S::WIDTH }
    }

    /// The start of the row that an input gives to this position.
    #[inline(always)]
    fn row_of(&self, slot: usize, spread: Spread) -> *const u8 {
        let input = self.inputs[slot];
        match spread {
            Spread::PerCol => input.pointer,
            Spread::PerMatrix => input.repeated_row(self.row),
            _ => input.row(self.row),
        }
    }

    /// A gather whose columns are this register's own in another order, as swapped pairs are.
    #[inline(always)]
    fn gather_own(&self, table: Rows, dtype: DType, columns: S::Int) -> Option<S::Float> {
        let simd = self.simd;
        let offsets = simd.sub_int(columns, simd.splat_int(i32::try_from(self.col).ok()?));
        let beyond = simd.and_int(offsets, simd.splat_int(-(S::WIDTH as i32)));
        let is_outside = simd.compare_int(Comparison::NotEqual, beyond, simd.splat_int(0));
        if PARTIAL || self.col + S::WIDTH > table.cols || simd.any(is_outside) {
            return None;
        }
        // SAFETY: a table has this row, in which a register's worth is left from this column.
        let own = unsafe { self.load(table.row(self.row), dtype) };
        Some(simd.permute(own, own, offsets))
    }

    /// A gather whose columns all lie in two registers, from one before the first lane's. That
    /// covers shifts, a stride of 2 and swapped pairs.
    #[inline(always)]
    fn gather_nearby(&self, table: Rows, dtype: DType, columns: S::Int) -> Option<S::Float> {
        let simd = self.simd;
        let first = simd.to_int_array(columns)[0].max(1) - 1;
        let length = table.cols.checked_sub(first as usize)?.min(2 * S::WIDTH);
        let offsets = simd.sub_int(columns, simd.splat_int(first));
        let is_outside = simd.or(
            simd.compare_int(Comparison::Less, offsets, simd.splat_int(0)),
            simd.compare_int(
                Comparison::GreaterOrEqual,
                offsets,
                simd.splat_int(length as i32),
            ),
        );
        if simd.any(if PARTIAL {
            simd.and(is_outside, simd.first_lanes(self.count))
        } else {
            is_outside
        }) {
            return None;
        }
        let start = table
            .row(self.row)
            .wrapping_add(first as usize * dtype.size());
        let low_length = length.min(S::WIDTH);
        // SAFETY: a table has this row, in which `length` elements are left from `first`.
        unsafe {
            let low = simd.load_float_partial(start, dtype, low_length);
            let high = simd.load_float_partial(
                start.add(low_length * dtype.size()),
                dtype,
                length - low_length,
            );
            Some(simd.permute(low, high, offsets))
        }
    }

    /// This row's value of a per-row input of `T`.
    #[inline(always)]
    fn per_row<T: Copy>(&self, slot: usize) -> T {
        // SAFETY: such an input has an element for each of the statement's rows.
        unsafe { self.inputs[slot].pointer.cast::<T>().add(self.row).read() }
    }
}

/// Only the language's sealed nodes call these, each with what it declared for its slot. The terms
/// of [`run`](super::run) then make every read valid.
impl<S: Simd, const PARTIAL: bool> Operands<S> for Cursor<'_, S, PARTIAL> {
    #[inline(always)]
    fn lanes(&self) -> S {
        self.simd
    }

    #[inline(always)]
    fn float(&self, slot: usize, dtype: DType, spread: Spread) -> S::Float {
        match spread {
            Spread::PerRow if dtype.size() == 4 => {
                self.simd.splat(f32::from_bits(self.inputs[slot].word))
            }
            Spread::PerRow => {
                let repeated = [self.per_row::<u16>(slot); MAX_WIDTH];
                // SAFETY: the array holds the widest register.
                unsafe { self.simd.load_float(repeated.as_ptr().cast(), dtype) }
            }
            Spread::Full => {
                let input = self.inputs[slot];
                let offset = (self.col - self.lane) * input.step + self.lane * dtype.size();
                let pointer = input.row(self.row).wrapping_add(offset);
                if PARTIAL {
                    let ahead = input.pitch.wrapping_mul(ROWS_AHEAD);
                    self.simd.prefetch(pointer.wrapping_offset(ahead));
                }
                // SAFETY: the input has the statement's width, or two registers and a step of 0.
                unsafe { self.load_at(pointer, dtype) }
            }
            // SAFETY: the input has the statement's width.
            _ => unsafe { self.load(self.row_of(slot, spread), dtype) },
        }
    }

    #[inline(always)]
    fn int(&self, slot: usize, dtype: DType, spread: Spread) -> S::Int {
        let (simd, size) = (self.simd, dtype.size());
        // SAFETY: a per-row input has an element for each row, and any other the statement's width.
        unsafe {
            match spread {
                Spread::PerRow => {
                    let element = self.inputs[slot].pointer.add(self.row * size);
                    simd.splat_int(integers::read(element, dtype))
                }
                Spread::Nibbles => {
                    integers::load_nibbles(simd, self.row_of(slot, spread), self.col, self.width())
                }
                _ => {
                    let first = self.row_of(slot, spread).add(self.col * size);
                    integers::load(simd, first, dtype, self.width())
                }
            }
        }
    }

    #[inline(always)]
    fn mask(&self, slot: usize, spread: Spread) -> S::Mask {
        if matches!(spread, Spread::PerRow) {
            return self.simd.first_lanes(if self.per_row::<u8>(slot) == 0 {
                0
            } else {
                S::WIDTH
            });
        }
        let pointer = self.row_of(slot, spread).wrapping_add(self.col);
        // SAFETY: a full or per-column input has the statement's width.
        unsafe {
            if PARTIAL {
                self.simd.load_mask_partial(pointer, self.count)
            } else {
                self.simd.load_mask(pointer)
            }
        }
    }

    #[inline(always)]
    fn scalar(&self, slot: usize) -> S::Int {
        self.simd.splat_int(self.inputs[slot].pitch as i32)
    }

    #[inline(always)]
    fn gather(&self, slot: usize, dtype: DType, columns: S::Int) -> S::Float {
        if self.partial_tables.is_empty() {
            if let Some(values) = self.gather_own(self.inputs[slot], dtype, columns) {
                return values;
            }
            if let Some(values) = self.gather_nearby(self.inputs[slot], dtype, columns) {
                return values;
            }
        }
        let (table, columns) = (self.inputs[slot], self.simd.to_int_array(columns));
        if let Some(table) = self.partial_tables.iter().find(|table| table.slot == slot) {
            table.note_reads(self.row, &columns[..self.count]);
        }
        // SAFETY: a table has this row, or a single one with pitch 0, of `cols` elements.
        let values = unsafe {
            pick(
                table.row(self.row),
                table.cols,
                dtype,
                &columns[..self.count],
            )
        };
        if values.is_none() {
            self.bad_gather.set(Some(slot));
        }
        self.simd.load_array(&values.unwrap_or_default())
    }

    #[inline(always)]
    fn index(&self, axis: Axis) -> S::Int {
        match axis {
            Axis::Row => self.simd.splat_int(self.row as i32),
            Axis::Col => self
                .simd
                .add_int(self.simd.iota(), self.simd.splat_int(self.col as i32)),
        }
    }
}

/// # Safety
///
/// `row` is `cols` readable floats of `dtype`.
unsafe fn pick(
    row: *const u8,
    cols: usize,
    dtype: DType,
    columns: &[i32],
) -> Option<[f32; MAX_WIDTH]> {
    let mut values = [0.0; MAX_WIDTH];
    for (value, &column) in values.iter_mut().zip(columns) {
        let column = usize::try_from(column)
            .ok()
            .filter(|&column| column < cols)?;
        *value = with_element!(dtype, F: Float => {
            // SAFETY: the column is within the row.
            unsafe { row.cast::<F>().add(column).read() }.widen()
        });
    }
    Some(values)
}
