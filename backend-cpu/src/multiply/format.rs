//! How the inner loops read B, and how they multiply by it.

use half::{bf16, f16};
use tilepipe_tile::{DType, Element};

use super::Words;
use crate::simd::{MAX_WIDTH, Simd};

/// A step of an inner loop takes one 32-bit word from each row of A.
pub(super) trait Format {
    /// The type that B's strides count.
    const DTYPE: DType;
    /// Rows of B in a step.
    const ROWS: usize = 1;
    /// What the words hold once they are loaded.
    const WORDS: Words = Words::Float;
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

    /// A register of steps from a contiguous column.
    ///
    /// # Safety
    ///
    /// Those steps are readable.
    #[inline(always)]
    unsafe fn load_column<S: Simd>(simd: S, pointer: *const u8) -> S::Float {
        // SAFETY: the caller's promise.
        unsafe { simd.load_float(pointer, Self::DTYPE) }
    }

    /// Like [`load_column`](Self::load_column), for `count` steps followed by zeros.
    #[inline(always)]
    unsafe fn load_column_partial<S: Simd>(simd: S, pointer: *const u8, count: usize) -> S::Float {
        // SAFETY: the caller vouches for `count` steps.
        unsafe { simd.load_float_partial(pointer, Self::DTYPE, count) }
    }

    /// `sum + a · b`
    ///
    /// # Safety
    ///
    /// The CPU can multiply these words.
    #[inline(always)]
    unsafe fn mul_add<S: Simd>(simd: S, a: S::Float, b: S::Float, sum: S::Float) -> S::Float {
        // SAFETY: the caller's promise.
        unsafe {
            match Self::WORDS {
                Words::Float => simd.mul_add(a, b, sum),
                Words::Bf16Pairs => simd.dot_pairs(a, b, sum),
                Words::I8Pairs => simd.with_bits(simd.dot_i16(
                    simd.to_bits(a),
                    simd.to_bits(b),
                    simd.to_bits(sum),
                )),
                Words::I8Quads => {
                    simd.with_bits(simd.dot_i8(simd.to_bits(a), simd.to_bits(b), simd.to_bits(sum)))
                }
            }
        }
    }

    /// Adds two registers of sums.
    #[inline(always)]
    fn add<S: Simd>(simd: S, a: S::Float, b: S::Float) -> S::Float {
        if Self::WORDS.are_integers() {
            simd.with_bits(simd.add_int(simd.to_bits(a), simd.to_bits(b)))
        } else {
            simd.add(a, b)
        }
    }

    /// Adds two sums.
    #[inline(always)]
    fn add_one(a: f32, b: f32) -> f32 {
        if Self::WORDS.are_integers() {
            f32::from_bits(a.to_bits().wrapping_add(b.to_bits()))
        } else {
            a + b
        }
    }

    /// What the sums of these rows of A start from. It is 0 unless it has to cancel the 128 that
    /// [`bias_quads`](crate::simd::ByteDots::bias_quads) adds to each element of B.
    ///
    /// # Safety
    ///
    /// The CPU can multiply these words, and each row is readable for `steps` of them.
    #[inline(always)]
    unsafe fn initial_sums<S: Simd, const ROWS: usize>(
        simd: S,
        rows: [*const f32; ROWS],
        steps: usize,
    ) -> [f32; ROWS] {
        let mut initial = [0.0; ROWS];
        if const { !matches!(Self::WORDS, Words::I8Quads) || !S::BIASES_QUADS } {
            return initial;
        }
        let (bias, mut sums) = (
            simd.bias_quads(simd.splat_int(0)),
            [simd.splat_int(0); ROWS],
        );
        let whole = steps - steps % S::WIDTH;
        // SAFETY: the caller's promise.
        unsafe {
            for step in (0..whole).step_by(S::WIDTH) {
                for (sum, row) in sums.iter_mut().zip(&rows) {
                    *sum = simd.dot_i8(simd.load_i8_quads(row.add(step).cast()), bias, *sum);
                }
            }
            for (index, mut sum) in sums.into_iter().enumerate() {
                if whole < steps {
                    let rest = padded(rows[index].add(whole).cast(), 4 * (steps - whole));
                    sum = simd.dot_i8(simd.load_i8_quads(rest.as_ptr()), bias, sum);
                }
                initial[index] = f32::from_bits(sum_of_lanes(simd, sum).wrapping_neg());
            }
        }
        initial
    }
}

#[inline(always)]
pub fn sum_of_lanes<S: Simd>(simd: S, value: S::Int) -> u32 {
    let mut sum = 0u32;
    for &lane in &simd.to_int_array(value)[..S::WIDTH] {
        sum = sum.wrapping_add(lane as u32);
    }
    sum
}

/// The `count` readable bytes at `pointer`, followed by zeros to fill a register.
#[inline(always)]
unsafe fn padded(pointer: *const u8, count: usize) -> [u8; 4 * MAX_WIDTH] {
    let mut bytes = [0; _];
    // SAFETY: the caller's promise.
    unsafe { pointer.copy_to_nonoverlapping(bytes[..count].as_mut_ptr(), count) };
    bytes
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
    const WORDS: Words = Words::Bf16Pairs;
}

/// Plain rows of `bf16`, which become [`Pairs`] as they are loaded, an even number of registers
/// at a time.
pub struct TwoRows;

impl Format for TwoRows {
    const DTYPE: DType = DType::Bf16;
    const ROWS: usize = 2;
    const WORDS: Words = Words::Bf16Pairs;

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

/// Packed words that each hold `STEP` neighbours from a column of `i8`.
pub struct ByteWords<const STEP: usize>;

impl<const STEP: usize> Format for ByteWords<STEP> {
    const DTYPE: DType = DType::F32;
    const WORDS: Words = if STEP == 4 {
        Words::I8Quads
    } else {
        Words::I8Pairs
    };
}

/// Plain `i8`, which become [`ByteWords`] as they are loaded.
pub struct Bytes<const STEP: usize>;

impl<const STEP: usize> Format for Bytes<STEP> {
    const DTYPE: DType = DType::I8;
    const ROWS: usize = STEP;
    const WORDS: Words = ByteWords::<STEP>::WORDS;

    #[inline(always)]
    unsafe fn load<S: Simd, const VECTORS: usize>(
        simd: S,
        pointer: *const u8,
        row_bytes: isize,
    ) -> [S::Float; VECTORS] {
        let mut registers = [simd.splat(0.0); VECTORS];
        for (vector, register) in registers.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *register = simd.with_bits(unsafe {
                let pointer = pointer.add(vector * S::WIDTH);
                match STEP {
                    4 => simd.bias_quads(simd.load_four_rows(pointer, row_bytes)),
                    _ => simd.load_two_rows(pointer, row_bytes),
                }
            });
        }
        registers
    }

    #[inline(always)]
    unsafe fn load_column<S: Simd>(simd: S, pointer: *const u8) -> S::Float {
        // SAFETY: the caller's promise.
        simd.with_bits(unsafe {
            match STEP {
                4 => simd.bias_quads(simd.load_i8_quads(pointer)),
                _ => simd.load_i8_pairs(pointer),
            }
        })
    }

    #[inline(always)]
    unsafe fn load_column_partial<S: Simd>(simd: S, pointer: *const u8, count: usize) -> S::Float {
        // SAFETY: the caller vouches for `count` steps, and the copy holds a whole register.
        unsafe { Self::load_column(simd, padded(pointer, count * STEP).as_ptr()) }
    }
}
