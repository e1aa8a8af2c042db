//! AVX2 with FMA and F16C: 8 lanes.

use std::arch::x86_64::*;

use tilepipe_tile::expr::{Comparison, Lanes, Rounding};
use tilepipe_tile::{DType, FloatType};

use super::{MAX_WIDTH, Simd, Task, math, register_methods};

/// Proof that the CPU has AVX2, FMA and F16C.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        present.then_some(Self(()))
    }

    #[inline(always)]
    pub fn add_halves(self, value: __m256) -> __m128 {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe { _mm_add_ps(self.low(value), self.high(value)) }
    }

    /// Stores the first `bytes` bytes, an even number, in pieces. AMD's masked store is microcoded,
    /// and takes several times as long.
    #[inline(always)]
    unsafe fn store_start(self, mut pointer: *mut u8, mut value: __m128i, bytes: usize) {
        // SAFETY: the caller vouches for `bytes` bytes, at most 16, which the pieces add up to.
        unsafe {
            if bytes == 16 {
                return _mm_storeu_si128(pointer.cast(), value);
            }
            if bytes & 8 != 0 {
                _mm_storeu_si64(pointer, value);
                (pointer, value) = (pointer.add(8), _mm_bsrli_si128::<8>(value));
            }
            if bytes & 4 != 0 {
                _mm_storeu_si32(pointer, value);
                (pointer, value) = (pointer.add(4), _mm_bsrli_si128::<4>(value));
            }
            if bytes & 2 != 0 {
                _mm_storeu_si16(pointer, value);
            }
        }
    }

    register_methods! {
        fn low(value: __m256) -> __m128 = _mm256_castps256_ps128(value);
        fn high(value: __m256) -> __m128 = _mm256_extractf128_ps::<1>(value);
        fn nan_lanes(value: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_UNORD_Q>(value, value);
        fn greater(a: __m256i, b: __m256i) -> __m256 = _mm256_castsi256_ps(_mm256_cmpgt_epi32(a, b));
        fn equal(a: __m256i, b: __m256i) -> __m256 = _mm256_castsi256_ps(_mm256_cmpeq_epi32(a, b));
        // Lanes that each fit 16 bits, packed.
        fn pack(lanes: __m256i) -> __m128i =
            _mm_packus_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256::<1>(lanes));
        fn narrow(value: __m256, dtype: DType) -> __m128i = match dtype.float_type() {
            FloatType::F32 => unreachable!("f32 has 32 bits"),
            FloatType::F16 => _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(value),
            FloatType::Bf16 => {
                let bits = _mm256_castps_si256(value);
                let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
                let bias = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff));
                let quiet = _mm256_or_si256(bits, _mm256_set1_epi32(1 << 22));
                let nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(value, value));
                let rounded = _mm256_blendv_epi8(_mm256_add_epi32(bits, bias), quiet, nan);
                let halves = _mm256_srli_epi32::<16>(rounded);
                let high = _mm256_extracti128_si256::<1>(halves);
                _mm_packus_epi32(_mm256_castsi256_si128(halves), high)
            }
        };
        // Transposes each 4 x 4 block that four registers hold side by side.
        fn transpose_blocks(a: __m256, b: __m256, c: __m256, d: __m256) -> [__m256; 4] = {
            let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            [
                _mm256_shuffle_ps::<0x44>(ab_low, cd_low),
                _mm256_shuffle_ps::<0xee>(ab_low, cd_low),
                _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                _mm256_shuffle_ps::<0xee>(ab_high, cd_high),
            ]
        };
    }
}

impl Lanes for Avx2 {
    type Float = __m256;
    type Int = __m256i;
    type Mask = __m256;

    register_methods! {
        fn splat(value: f32) -> __m256 = _mm256_set1_ps(value);
        fn add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        fn sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        fn mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        fn div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        // The instructions return `b` if either is NaN. For a NaN in `a`, all ones is a NaN too.
        fn max(a: __m256, b: __m256) -> __m256 =
            _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        fn min(a: __m256, b: __m256) -> __m256 =
            _mm256_or_ps(_mm256_min_ps(a, b), _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        fn abs(a: __m256) -> __m256 = _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
        fn neg(a: __m256) -> __m256 = _mm256_xor_ps(a, _mm256_set1_ps(-0.0));
        fn sqrt(a: __m256) -> __m256 = _mm256_sqrt_ps(a);
        fn compare(comparison: Comparison, a: __m256, b: __m256) -> __m256 = match comparison {
            Comparison::Less => _mm256_cmp_ps::<_CMP_LT_OQ>(a, b),
            Comparison::LessOrEqual => _mm256_cmp_ps::<_CMP_LE_OQ>(a, b),
            Comparison::Greater => _mm256_cmp_ps::<_CMP_GT_OQ>(a, b),
            Comparison::GreaterOrEqual => _mm256_cmp_ps::<_CMP_GE_OQ>(a, b),
            Comparison::Equal => _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b),
            Comparison::NotEqual => _mm256_cmp_ps::<_CMP_NEQ_UQ>(a, b),
        };
        fn select(mask: __m256, a: __m256, b: __m256) -> __m256 = _mm256_blendv_ps(b, a, mask);

        fn splat_int(value: i32) -> __m256i = _mm256_set1_epi32(value);
        fn add_int(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi32(a, b);
        fn sub_int(a: __m256i, b: __m256i) -> __m256i = _mm256_sub_epi32(a, b);
        fn mul_int(a: __m256i, b: __m256i) -> __m256i = _mm256_mullo_epi32(a, b);
        fn max_int(a: __m256i, b: __m256i) -> __m256i = _mm256_max_epi32(a, b);
        fn min_int(a: __m256i, b: __m256i) -> __m256i = _mm256_min_epi32(a, b);
        fn select_int(mask: __m256, a: __m256i, b: __m256i) -> __m256i =
            _mm256_blendv_epi8(b, a, _mm256_castps_si256(mask));
        fn and_int(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
        fn or_int(a: __m256i, b: __m256i) -> __m256i = _mm256_or_si256(a, b);
        fn xor_int(a: __m256i, b: __m256i) -> __m256i = _mm256_xor_si256(a, b);
        fn shift_left(a: __m256i, count: __m256i) -> __m256i = _mm256_sllv_epi32(a, count);
        fn shift_right(a: __m256i, count: __m256i) -> __m256i = _mm256_srav_epi32(a, count);

        fn round(rounding: Rounding, a: __m256) -> __m256 = {
            let a = _mm256_add_ps(a, _mm256_setzero_ps());
            match rounding {
                Rounding::Nearest => _mm256_round_ps::<_MM_FROUND_TO_NEAREST_INT>(a),
                Rounding::Down => _mm256_round_ps::<_MM_FROUND_TO_NEG_INF>(a),
                Rounding::Up => _mm256_round_ps::<_MM_FROUND_TO_POS_INF>(a),
            }
        };
        fn to_bits(value: __m256) -> __m256i = _mm256_castps_si256(value);
        fn with_bits(bits: __m256i) -> __m256 = _mm256_castsi256_ps(bits);
        fn int_to_float(a: __m256i) -> __m256 = _mm256_cvtepi32_ps(a);
        // Out of range, the instruction gives `i32::MIN`, whose complement is `i32::MAX`.
        fn float_to_int(a: __m256) -> __m256i = {
            let number = _mm256_and_ps(a, _mm256_cmp_ps::<_CMP_ORD_Q>(a, a));
            let large = _mm256_cmp_ps::<_CMP_GE_OQ>(a, _mm256_set1_ps(i32::MAX as f32));
            _mm256_xor_si256(_mm256_cvttps_epi32(number), _mm256_castps_si256(large))
        };

        fn and(a: __m256, b: __m256) -> __m256 = _mm256_and_ps(a, b);
        fn or(a: __m256, b: __m256) -> __m256 = _mm256_or_ps(a, b);
        fn not(a: __m256) -> __m256 = _mm256_xor_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(-1)));
    }

    #[inline(always)]
    fn compare_int(self, comparison: Comparison, a: __m256i, b: __m256i) -> __m256 {
        match comparison {
            Comparison::Less => self.greater(b, a),
            Comparison::LessOrEqual => self.not(self.greater(a, b)),
            Comparison::Greater => self.greater(a, b),
            Comparison::GreaterOrEqual => self.not(self.greater(b, a)),
            Comparison::Equal => self.equal(a, b),
            Comparison::NotEqual => self.not(self.equal(a, b)),
        }
    }

    #[inline(always)]
    fn exp(self, a: __m256) -> __m256 {
        math::exp(self, a)
    }

    #[inline(always)]
    fn ln(self, a: __m256) -> __m256 {
        math::ln(self, a)
    }
}

impl Simd for Avx2 {
    const WIDTH: usize = 8;
    const REGISTERS: usize = 16;

    #[inline(never)]
    fn enter<T: Task>(self, task: T) -> T::Output {
        #[target_feature(enable = "avx2,fma,f16c")]
        #[inline]
        fn enabled<T: Task>(simd: Avx2, task: T) -> T::Output {
            task.run(simd)
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(self, task) }
    }

    register_methods! {
        fn permute(low: __m256, high: __m256, indices: __m256i) -> __m256 = _mm256_blendv_ps(
            _mm256_permutevar8x32_ps(low, indices),
            _mm256_permutevar8x32_ps(high, indices),
            _mm256_castsi256_ps(_mm256_slli_epi32::<28>(indices)),
        );
        fn any(mask: __m256) -> bool = _mm256_movemask_ps(mask) != 0;
        fn bits(mask: __m256) -> u32 = _mm256_movemask_ps(mask).cast_unsigned();
        fn fence() -> () = _mm_sfence();
        fn prefetch(pointer: *const u8) -> () = _mm_prefetch::<_MM_HINT_T0>(pointer.cast());
        fn prefetch_far(pointer: *const u8) -> () = _mm_prefetch::<_MM_HINT_T1>(pointer.cast());
    }

    #[inline(always)]
    unsafe fn load_float(self, pointer: *const u8, dtype: DType) -> __m256 {
        // SAFETY: the caller vouches for 8 elements.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => _mm256_loadu_ps(pointer.cast()),
                FloatType::F16 => _mm256_cvtph_ps(_mm_loadu_si128(pointer.cast())),
                FloatType::Bf16 => {
                    let halves = _mm256_cvtepu16_epi32(_mm_loadu_si128(pointer.cast()));
                    self.with_bits(_mm256_slli_epi32::<16>(halves))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn load_every_other(self, pointer: *const u8, count: usize) -> __m256 {
        // SAFETY: the caller vouches for the even elements below `2 * count`, and no other is touched.
        let [low, high] = unsafe {
            let even = _mm256_set1_epi64x(0xffff_ffff);
            let low = self.to_bits(self.first_lanes((2 * count).min(8)));
            let high = self.to_bits(self.first_lanes((2 * count).saturating_sub(8)));
            [
                _mm256_maskload_ps(pointer.cast(), _mm256_and_si256(even, low)),
                _mm256_maskload_ps(
                    pointer.wrapping_add(32).cast(),
                    _mm256_and_si256(even, high),
                ),
            ]
        };
        self.permute(low, high, self.add_int(self.iota(), self.iota()))
    }

    #[inline(always)]
    unsafe fn load_float_partial(self, pointer: *const u8, dtype: DType, count: usize) -> __m256 {
        // SAFETY: the caller vouches for `count` elements, and no other is touched.
        unsafe {
            if matches!(dtype, DType::F32) {
                return _mm256_maskload_ps(pointer.cast(), self.to_bits(self.first_lanes(count)));
            }
            // A masked load takes whole pairs, so an odd element joins them by itself.
            let pairs = _mm_castps_si128(self.low(self.first_lanes(count / 2)));
            let mut halves = _mm_maskload_epi32(pointer.cast(), pairs);
            if count % 2 == 1 {
                let last = pointer.cast::<u16>().add(count - 1).read_unaligned();
                let lanes = _mm_setr_epi32(0, 1, 2, 3);
                let place = _mm_cmpeq_epi32(lanes, _mm_set1_epi32((count / 2) as i32));
                halves = _mm_or_si128(halves, _mm_and_si128(place, _mm_set1_epi32(last.into())));
            }
            self.load_float((&raw const halves).cast(), dtype)
        }
    }

    #[inline(always)]
    unsafe fn store_float(self, pointer: *mut u8, dtype: DType, value: __m256) {
        // SAFETY: the caller vouches for 8 elements.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => _mm256_storeu_ps(pointer.cast(), value),
                FloatType::F16 | FloatType::Bf16 => {
                    _mm_storeu_si128(pointer.cast(), self.narrow(value, dtype))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_float_partial(
        self,
        pointer: *mut u8,
        dtype: DType,
        value: __m256,
        count: usize,
    ) {
        // SAFETY: the caller vouches for `count` elements, and no other is touched.
        unsafe {
            if !matches!(dtype, DType::F32) {
                return self.store_start(pointer, self.narrow(value, dtype), 2 * count);
            }
            let (mut pointer, mut half, mut count) = (pointer, self.low(value), count);
            if count > 4 {
                _mm_storeu_ps(pointer.cast(), half);
                (pointer, half, count) = (pointer.add(16), self.high(value), count - 4);
            }
            self.store_start(pointer, _mm_castps_si128(half), 4 * count);
        }
    }

    #[inline(always)]
    unsafe fn stream_float(self, pointer: *mut u8, dtype: DType, value: __m256) {
        // SAFETY: the caller vouches for 8 elements, their alignment and the fence.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => _mm256_stream_ps(pointer.cast(), value),
                FloatType::F16 | FloatType::Bf16 => {
                    _mm_stream_si128(pointer.cast(), self.narrow(value, dtype))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, pointer: *const u8, is_signed: bool) -> __m256i {
        // SAFETY: the caller vouches for 8 bytes.
        unsafe {
            match is_signed {
                true => _mm256_cvtepi8_epi32(_mm_loadu_si64(pointer)),
                false => _mm256_cvtepu8_epi32(_mm_loadu_si64(pointer)),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, pointer: *mut u8, value: __m256i) {
        let halves = self.pack(self.and_int(value, self.splat_int(0xff)));
        // SAFETY: the caller vouches for 8 bytes.
        unsafe { _mm_storeu_si64(pointer, _mm_packus_epi16(halves, halves)) }
    }

    #[inline(always)]
    fn reduce_sum(self, value: __m256) -> f32 {
        let four = self.add_halves(value);
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe {
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
    }

    #[inline(always)]
    fn reduce_max(self, value: __m256) -> f32 {
        if self.any(self.nan_lanes(value)) {
            return f32::NAN;
        }
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe {
            let four = _mm_max_ps(self.low(value), self.high(value));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
    }

    #[inline(always)]
    unsafe fn store_four_sums(self, pointer: *mut f32, [a, b, c, d]: [__m256; 4]) {
        // SAFETY: `self` proves the instructions, and the caller vouches for four elements.
        unsafe {
            let sums = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
            _mm_storeu_ps(pointer, self.add_halves(sums));
        }
    }

    #[inline(always)]
    fn transpose(self, rows: &mut [__m256; MAX_WIDTH]) {
        let top = self.transpose_blocks(rows[0], rows[1], rows[2], rows[3]);
        let bottom = self.transpose_blocks(rows[4], rows[5], rows[6], rows[7]);
        for i in 0..4 {
            // SAFETY: `self` proves that the CPU has these instructions.
            unsafe {
                rows[i] = _mm256_permute2f128_ps::<0x20>(top[i], bottom[i]);
                rows[i + 4] = _mm256_permute2f128_ps::<0x31>(top[i], bottom[i]);
            }
        }
    }
}
