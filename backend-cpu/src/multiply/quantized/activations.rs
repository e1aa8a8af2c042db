//! A in the order, and in the type, in which the strips read it.
//!
//! Each block of a row becomes an *entry*: its words, its negated sum and its scale. A strip's
//! entries are stored block by block, with those of all its rows side by side.

use std::marker::PhantomData;

use tilepipe_tile::DType;

use super::method::{Fixed, Method, with_method};
use super::{BLOCK, Left, strip};
use crate::matrix::{Matrix, copy};
use crate::multiply::workspace::Buffer;
use crate::simd::{Isa, Simd, Task};

/// Adding this to a small float rounds it to even, and leaves the integer in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;
/// A block whose values are all below this rounds to zeros, as 127 over them would overflow.
const TINY: f32 = 1e-36;

/// The words of an entry.
#[inline(always)]
pub const fn entry_words(method: Method) -> usize {
    method.words() + 2
}

#[derive(Default)]
pub struct Activations {
    entries: Buffer,
    row: Buffer,
    /// The constant that the entries were made from. Tasks that share rows thus round them once.
    source: Option<(Matrix, Method, Isa)>,
}

impl Activations {
    pub fn forget(&mut self) {
        self.source = None;
    }

    /// The entries of `a`, which are valid until the next call.
    ///
    /// # Safety
    ///
    /// `a` is readable floats, whole blocks wide.
    pub unsafe fn prepare(&mut self, isa: Isa, method: Method, a: Left) -> *const f32 {
        let (source, matrix) = (Some((a.matrix, method, isa)), a.matrix);
        let (blocks, entry) = (matrix.cols / BLOCK, entry_words(method));
        let entries = self.entries.reserve(matrix.rows * blocks * entry);
        if a.is_constant && self.source == source {
            return entries;
        }
        self.source = source.filter(|_| a.is_constant);
        for rows in strip::strips(isa, matrix.rows) {
            for row in rows.clone() {
                // SAFETY: the caller vouches for the row, and its entries were reserved.
                unsafe {
                    let job = Row {
                        from: self.floats(isa, matrix.block(row..row + 1, 0..matrix.cols)),
                        to: entries.add((rows.start * blocks + row - rows.start) * entry),
                        blocks,
                        pitch: rows.len() * entry,
                    };
                    with_method!(method, M => isa.dispatch(Convert::<M>(job, PhantomData)));
                }
            }
        }
        entries
    }

    /// The readable `row` as contiguous `f32`.
    unsafe fn floats(&mut self, isa: Isa, row: Matrix) -> *const f32 {
        if row.dtype == DType::F32 && row.col_stride == 1 {
            return row.pointer.cast();
        }
        let room = self.row.reserve(row.cols);
        // SAFETY: the room was just reserved.
        unsafe {
            copy(
                isa,
                Matrix::row_major(room.cast(), DType::F32, 1, row.cols, row.cols),
                row,
            )
        };
        room
    }
}

/// `from` is readable for `blocks`, and `to` is writable for as many entries, `pitch` words apart.
struct Row {
    from: *const f32,
    to: *mut f32,
    blocks: usize,
    pitch: usize,
}

struct Convert<M>(Row, PhantomData<M>);

impl<M: Fixed> Task for Convert<M> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Row {
            from,
            to,
            blocks,
            pitch,
        } = self.0;
        for block in 0..blocks {
            // SAFETY: the terms of a `Row`.
            unsafe {
                let (from, to) = (from.add(block * BLOCK), to.add(block * pitch));
                let tail = match M::METHOD.rounds() {
                    true => round::<S, M>(simd, from, to),
                    false => keep::<S, M>(simd, from, to),
                };
                to.add(M::METHOD.words()).cast::<[f32; 2]>().write(tail);
            }
        }
    }
}

/// Writes the words of a block of floats, and returns the rest of its entry.
#[inline(always)]
unsafe fn keep<S: Simd, M: Fixed>(simd: S, from: *const f32, to: *mut f32) -> [f32; 2] {
    let factors: &[f32; BLOCK] = &const {
        let (mut factors, mut place) = ([0.0; BLOCK], 0);
        while place < BLOCK {
            factors[place] = 1.0 / (1 << M::METHOD.shift(place)) as f32;
            place += 1;
        }
        factors
    };
    let mut sum = simd.splat(0.0);
    for vector in 0..BLOCK / S::WIDTH {
        let at = vector * S::WIDTH;
        // SAFETY: all three have a block of floats.
        unsafe {
            let values = simd.load_float(from.add(at).cast(), DType::F32);
            let factors = simd.load_float(factors.as_ptr().add(at).cast(), DType::F32);
            simd.store_float(to.add(at).cast(), DType::F32, simd.mul(values, factors));
            sum = simd.add(sum, values);
        }
    }
    [-simd.reduce_sum(sum), 1.0]
}

/// Like [`keep`], rounding to 8 bits. A NaN or an infinity reaches the result through the scale.
#[inline(always)]
unsafe fn round<S: Simd, M: Fixed>(simd: S, from: *const f32, to: *mut f32) -> [f32; 2] {
    let mut values = [simd.splat(0.0); BLOCK / 4];
    let (values, mut largest) = (&mut values[..BLOCK / S::WIDTH], simd.splat_int(0));
    for (vector, values) in values.iter_mut().enumerate() {
        // SAFETY: the caller vouches for a block.
        *values = unsafe { simd.load_float(from.add(vector * S::WIDTH).cast(), DType::F32) };
        // The bits of magnitudes have their order, with NaN last.
        largest = simd.max_int(largest, simd.to_bits(simd.abs(*values)));
    }
    let largest = simd.reduce_max(simd.with_bits(largest));
    let factor = simd.splat(if largest > TINY { 127.0 / largest } else { 0.0 });
    let (mut codes, mut sum) = ([0i8; BLOCK], simd.splat(0.0));
    for (vector, &values) in values.iter().enumerate() {
        let shifted = simd.mul_add(values, factor, simd.splat(ROUNDER));
        sum = simd.add(sum, simd.sub(shifted, simd.splat(ROUNDER)));
        // SAFETY: `codes` holds a block.
        unsafe {
            simd.store_bytes(
                codes.as_mut_ptr().add(vector * S::WIDTH).cast(),
                simd.to_bits(shifted),
            )
        };
    }
    for place in 0..BLOCK {
        let code = codes[M::METHOD.source(place)];
        // SAFETY: the method's words hold a block of this type.
        unsafe {
            match M::METHOD {
                Method::Pairs8 => to.cast::<i16>().add(place).write(code.into()),
                _ => to.cast::<i8>().add(place).write(code),
            }
        }
    }
    [-simd.reduce_sum(sum), largest * (1.0 / 127.0)]
}
