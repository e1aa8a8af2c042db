//! How the inner loops read B, and how they multiply by it.

use half::{bf16, f16};
use tilepipe_tile::{DType, Element};

use crate::simd::Simd;

/// A step of an inner loop takes one 32-bit word from each row of A: an `f32`, or two `bf16`.
pub trait Format {
    /// The type that B's strides count.
    const DTYPE: DType;
    /// Rows of B in a step.
    const ROWS: usize = 1;
    /// Whether each word holds two `bf16`.
    const IS_PAIRED: bool = false;
    /// Whether A has contiguous columns instead of rows.
    const TAKES_COLUMNS: bool = false;

    /// One step's registers, from rows that are `row_bytes` apart.
    ///
    /// # Safety
    ///
    /// `ROWS` rows from `pointer` are readable for `VECTORS` registers of elements.
    #[inline(always)]
    unsafe fn load<S: Simd, const VECTORS: usize>(
        simd: S,
        pointer: *const u8,
        _row_bytes: isize,
    ) -> [S::Float; VECTORS] {
        let mut registers = [simd.splat(0.0); VECTORS];
        for (vector, register) in registers.iter_mut().enumerate() {
            let offset = vector * S::WIDTH * Self::DTYPE.size();
            // SAFETY: the caller's promise.
            *register = unsafe { simd.load_float(pointer.add(offset), Self::DTYPE) };
        }
        registers
    }

    /// Asks for what [`load`](Self::load) would read.
    #[inline(always)]
    fn prefetch<S: Simd, const VECTORS: usize>(simd: S, pointer: *const u8, row_bytes: isize) {
        for row in 0..Self::ROWS as isize {
            for line in 0..(VECTORS * S::WIDTH * Self::DTYPE.size()).div_ceil(64) {
                simd.prefetch(
                    pointer
                        .wrapping_offset(row * row_bytes)
                        .wrapping_add(64 * line),
                );
            }
        }
    }

    /// `sum + a · b`
    ///
    /// # Safety
    ///
    /// A paired format needs [`Isa::has_pairs`](crate::Isa::has_pairs).
    #[inline(always)]
    unsafe fn mul_add<S: Simd>(simd: S, a: S::Float, b: S::Float, sum: S::Float) -> S::Float {
        if Self::IS_PAIRED {
            // SAFETY: the caller's promise.
            unsafe { simd.dot_pairs(a, b, sum) }
        } else {
            simd.mul_add(a, b, sum)
        }
    }
}

impl Format for f32 {
    const DTYPE: DType = <Self as Element>::DTYPE;
}

impl Format for f16 {
    const DTYPE: DType = <Self as Element>::DTYPE;
}

impl Format for bf16 {
    const DTYPE: DType = <Self as Element>::DTYPE;
}

/// `f32`, with an A of contiguous columns.
pub struct ByColumns;

impl Format for ByColumns {
    const DTYPE: DType = DType::F32;
    const TAKES_COLUMNS: bool = true;
}

/// Words that each hold two neighbours from a column of `bf16`.
pub struct Pairs;

impl Format for Pairs {
    const DTYPE: DType = DType::F32;
    const IS_PAIRED: bool = true;
}

/// Plain rows of `bf16`, which become [`Pairs`] as they are loaded, an even number of registers
/// at a time.
pub struct TwoRows;

impl Format for TwoRows {
    const DTYPE: DType = DType::Bf16;
    const ROWS: usize = 2;
    const IS_PAIRED: bool = true;

    #[inline(always)]
    unsafe fn load<S: Simd, const VECTORS: usize>(
        simd: S,
        pointer: *const u8,
        row_bytes: isize,
    ) -> [S::Float; VECTORS] {
        let mut registers = [simd.splat(0.0); VECTORS];
        for (index, two) in registers.as_chunks_mut().0.iter_mut().enumerate() {
            // SAFETY: the caller's promise; an `f32` load keeps every bit.
            unsafe {
                let even = pointer.add(index * S::WIDTH * size_of::<f32>());
                *two = simd.interleave(
                    simd.load_float(even, DType::F32),
                    simd.load_float(even.offset(row_bytes), DType::F32),
                );
            }
        }
        registers
    }
}
