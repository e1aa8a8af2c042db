//! Pairs go through `vpmaddwd`, and quads through VNNI's `vpdpbusd`. `vpmaddubsw` would take quads
//! on any AVX2, but it saturates unless one factor has only 4 bits.
//!
//! VNNI is written as assembly, since its intrinsics would need a second copy of every task.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{ByteDots, TRANSPOSED, read_rows};
use crate::simd::avx2::Avx2;
use crate::simd::avx512::Avx512;
use crate::simd::register_methods;

macro_rules! vnni {
    ($name:ident, $feature:literal, $register:ty, $class:ident, $instruction:literal) => {
        #[target_feature(enable = $feature)]
        #[inline]
        unsafe fn $name(signed: $register, unsigned: $register, mut sum: $register) -> $register {
            // SAFETY: the caller vouches for the instruction, which touches only these registers.
            unsafe {
                asm!(
                    $instruction, inout($class) sum, in($class) unsigned, in($class) signed,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sum
        }
    };
}

vnni!(
    vnni_256,
    "avx2",
    __m256i,
    ymm_reg,
    "{{vex}} vpdpbusd {}, {}, {}"
);
vnni!(vnni_512, "avx512f", __m512i, zmm_reg, "vpdpbusd {}, {}, {}");

impl ByteDots for Avx2 {
    fn has_quads(self) -> bool {
        is_x86_feature_detected!("avxvnni")
    }

    register_methods! {
        fn dot_i16(a: __m256i, b: __m256i, sum: __m256i) -> __m256i =
            _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
        fn dot_nibbles(a: __m256i, b: __m256i, sums: __m256i) -> __m256i =
            _mm256_add_epi16(sums, _mm256_maddubs_epi16(b, a));
        fn high_bytes(words: __m256i) -> __m256i = _mm256_srli_epi16::<8>(words);
        fn bias_quads(quads: __m256i) -> __m256i = _mm256_xor_si256(quads, _mm256_set1_epi8(i8::MIN));
    }

    #[inline(always)]
    unsafe fn dot_i8(self, a: __m256i, b: __m256i, sum: __m256i) -> __m256i {
        // SAFETY: the caller's promise.
        unsafe { vnni_256(a, b, sum) }
    }

    #[inline(always)]
    unsafe fn load_i8_pairs(self, pointer: *const u8) -> __m256i {
        // SAFETY: the caller vouches for 16 bytes.
        unsafe { _mm256_cvtepi8_epi16(_mm_loadu_si128(pointer.cast())) }
    }

    #[inline(always)]
    unsafe fn load_two_rows(self, pointer: *const u8, row_bytes: isize) -> __m256i {
        // SAFETY: the caller vouches for 8 bytes of each row.
        unsafe { _mm256_cvtepi8_epi16(zip_rows(pointer, row_bytes)) }
    }

    #[inline(always)]
    unsafe fn load_four_rows(self, pointer: *const u8, row_bytes: isize) -> __m256i {
        // SAFETY: the caller vouches for 8 bytes of each row.
        unsafe {
            let top = zip_rows(pointer, row_bytes);
            let bottom = zip_rows(pointer.offset(2 * row_bytes), row_bytes);
            _mm256_set_m128i(
                _mm_unpackhi_epi16(top, bottom),
                _mm_unpacklo_epi16(top, bottom),
            )
        }
    }
}

/// Eight bytes from each of two rows, in turns.
#[inline(always)]
unsafe fn zip_rows(pointer: *const u8, row_bytes: isize) -> __m128i {
    // SAFETY: the caller vouches for those bytes.
    unsafe {
        let [first, second] = read_rows(pointer, row_bytes);
        _mm_unpacklo_epi8(_mm_cvtsi64_si128(first), _mm_cvtsi64_si128(second))
    }
}

impl ByteDots for Avx512 {
    fn has_quads(self) -> bool {
        is_x86_feature_detected!("avx512vnni")
    }

    register_methods! {
        fn dot_i16(a: __m512i, b: __m512i, sum: __m512i) -> __m512i =
            _mm512_add_epi32(sum, _mm512_madd_epi16(a, b));
        fn dot_nibbles(a: __m512i, b: __m512i, sums: __m512i) -> __m512i =
            _mm512_add_epi16(sums, _mm512_maddubs_epi16(b, a));
        fn high_bytes(words: __m512i) -> __m512i = _mm512_srli_epi16::<8>(words);
        fn bias_quads(quads: __m512i) -> __m512i = _mm512_xor_si512(quads, _mm512_set1_epi8(i8::MIN));
    }

    #[inline(always)]
    unsafe fn dot_i8(self, a: __m512i, b: __m512i, sum: __m512i) -> __m512i {
        // SAFETY: the caller's promise.
        unsafe { vnni_512(a, b, sum) }
    }

    #[inline(always)]
    unsafe fn load_i8_pairs(self, pointer: *const u8) -> __m512i {
        // SAFETY: the caller vouches for 32 bytes.
        unsafe { _mm512_cvtepi8_epi16(_mm256_loadu_si256(pointer.cast())) }
    }

    #[inline(always)]
    unsafe fn load_two_rows(self, pointer: *const u8, row_bytes: isize) -> __m512i {
        // SAFETY: the caller vouches for 16 bytes of each row.
        unsafe {
            let [first, second] = read_rows(pointer, row_bytes);
            let (low, high) = (
                _mm_unpacklo_epi8(first, second),
                _mm_unpackhi_epi8(first, second),
            );
            _mm512_cvtepi8_epi16(_mm256_set_m128i(high, low))
        }
    }

    #[inline(always)]
    unsafe fn load_four_rows(self, pointer: *const u8, row_bytes: isize) -> __m512i {
        // SAFETY: the caller vouches for 16 bytes of each row.
        unsafe {
            let [first, second, third, fourth] = read_rows(pointer, row_bytes);
            let top = _mm512_castsi256_si512(_mm256_set_m128i(second, first));
            let rows = _mm512_inserti64x4::<1>(top, _mm256_set_m128i(fourth, third));
            // Each quarter of the register gets four columns of every row, and transposes them.
            let order = _mm_loadu_si128(TRANSPOSED.as_ptr().cast());
            let squares = _mm512_permutexvar_epi32(_mm512_cvtepu8_epi32(order), rows);
            _mm512_shuffle_epi8(squares, _mm512_broadcast_i32x4(order))
        }
    }
}
