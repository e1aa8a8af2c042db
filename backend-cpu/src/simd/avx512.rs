//! AVX-512 with the BW, DQ and VL extensions: 16 lanes.

use std::arch::x86_64::*;
use std::f32::consts::{LN_2, LOG2_E};

use tilepipe_tile::expr::{Comparison, Lanes, Rounding};
use tilepipe_tile::{DType, FloatType};

use super::avx2::Avx2;
use super::{MAX_WIDTH, Simd, Task, math, register_methods};

/// Proof that the CPU has AVX-512.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Avx512(Avx2);

/// `2^(j / 32)` for each `j` below 32.
const POWERS: [[f32; 16]; 2] = {
    let mut powers = [[0.0; 16]; 2];
    let mut power = 1.0f64;
    let mut j = 0;
    while j < 32 {
        powers[j / 16][j % 16] = power as f32;
        power *= 1.021_897_148_654_116_6;
        j += 1;
    }
    powers
};

/// Indices for a permutation of 16-bit lanes: `first + step * (lane / 2) + odd * (lane % 2)`.
const fn word_indices(first: u16, step: u16, odd: u16) -> __m512i {
    let mut indices = [0; 32];
    let mut lane = 0;
    while lane < 32 {
        indices[lane as usize] = first + step * (lane / 2) + odd * (lane % 2);
        lane += 1;
    }
    // SAFETY: any bits are a valid register.
    unsafe { std::mem::transmute::<[u16; 32], __m512i>(indices) }
}

const UPPER_HALVES: __m512i = word_indices(1, 4, 2);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        Avx2::detect().filter(|_| present).map(Self)
    }

    /// AMD's cores, which alone have SSE4a, multiply pairs at twice the rate of `f32`. Intel's
    /// recent ones have the instruction too, but are faster without it.
    pub fn has_pairs(self) -> bool {
        is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("sse4a")
    }

    #[inline(always)]
    fn narrow(self, value: __m512, dtype: DType) -> __m256i {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => unreachable!("f32 has 32 bits"),
                FloatType::F16 => _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(value),
                FloatType::Bf16 => {
                    let rounded = self.round_to_bf16(value);
                    _mm512_castsi512_si256(_mm512_permutexvar_epi16(UPPER_HALVES, rounded))
                }
            }
        }
    }

    register_methods! {
        fn widen(halves: __m256i, dtype: DType) -> __m512 = match dtype.float_type() {
            FloatType::F32 => unreachable!("f32 has 32 bits"),
            FloatType::F16 => _mm512_cvtph_ps(halves),
            FloatType::Bf16 => _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(halves))),
        };
        // Leaves each result in the upper half of its lane.
        fn round_to_bf16(value: __m512) -> __m512i = {
            let bits = _mm512_castps_si512(value);
            // Adding a half is right for all but a tie whose lower neighbour is even.
            let adds = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x1_7fff));
            let rounded = _mm512_mask_add_epi32(bits, adds, bits, _mm512_set1_epi32(0x8000));
            let nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(value, value);
            _mm512_mask_or_epi32(rounded, nan, bits, _mm512_set1_epi32(1 << 22))
        };
        fn low(value: __m512) -> __m256 = _mm512_castps512_ps256(value);
        fn high(value: __m512) -> __m256 = _mm512_extractf32x8_ps::<1>(value);
        // Transposes each 4 x 4 block that four registers hold side by side.
        fn transpose_blocks(a: __m512, b: __m512, c: __m512, d: __m512) -> [__m512; 4] = {
            let (ab_low, ab_high) = (_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
            [
                _mm512_shuffle_ps::<0x44>(ab_low, cd_low),
                _mm512_shuffle_ps::<0xee>(ab_low, cd_low),
                _mm512_shuffle_ps::<0x44>(ab_high, cd_high),
                _mm512_shuffle_ps::<0xee>(ab_high, cd_high),
            ]
        };
    }
}

impl Lanes for Avx512 {
    type Float = __m512;
    type Int = __m512i;
    type Mask = __mmask16;

    register_methods! {
        fn splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        fn add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        fn sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        fn mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        fn div(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        // The instructions return `b` if either is NaN, so only a NaN in `a` needs help.
        fn max(a: __m512, b: __m512) -> __m512 =
            _mm512_mask_max_ps(a, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(a, a), a, b);
        fn min(a: __m512, b: __m512) -> __m512 =
            _mm512_mask_min_ps(a, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(a, a), a, b);
        fn abs(a: __m512) -> __m512 = _mm512_abs_ps(a);
        fn neg(a: __m512) -> __m512 = _mm512_xor_ps(a, _mm512_set1_ps(-0.0));
        fn sqrt(a: __m512) -> __m512 = _mm512_sqrt_ps(a);
        fn compare(comparison: Comparison, a: __m512, b: __m512) -> __mmask16 = match comparison {
            Comparison::Less => _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b),
            Comparison::LessOrEqual => _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b),
            Comparison::Greater => _mm512_cmp_ps_mask::<_CMP_GT_OQ>(a, b),
            Comparison::GreaterOrEqual => _mm512_cmp_ps_mask::<_CMP_GE_OQ>(a, b),
            Comparison::Equal => _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b),
            Comparison::NotEqual => _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(a, b),
        };
        fn select(mask: __mmask16, a: __m512, b: __m512) -> __m512 =
            _mm512_mask_blend_ps(mask, b, a);

        fn splat_int(value: i32) -> __m512i = _mm512_set1_epi32(value);
        fn add_int(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(a, b);
        fn sub_int(a: __m512i, b: __m512i) -> __m512i = _mm512_sub_epi32(a, b);
        fn mul_int(a: __m512i, b: __m512i) -> __m512i = _mm512_mullo_epi32(a, b);
        fn max_int(a: __m512i, b: __m512i) -> __m512i = _mm512_max_epi32(a, b);
        fn min_int(a: __m512i, b: __m512i) -> __m512i = _mm512_min_epi32(a, b);
        fn compare_int(comparison: Comparison, a: __m512i, b: __m512i) -> __mmask16 =
            match comparison {
                Comparison::Less => _mm512_cmplt_epi32_mask(a, b),
                Comparison::LessOrEqual => _mm512_cmple_epi32_mask(a, b),
                Comparison::Greater => _mm512_cmpgt_epi32_mask(a, b),
                Comparison::GreaterOrEqual => _mm512_cmpge_epi32_mask(a, b),
                Comparison::Equal => _mm512_cmpeq_epi32_mask(a, b),
                Comparison::NotEqual => _mm512_cmpneq_epi32_mask(a, b),
            };
        fn select_int(mask: __mmask16, a: __m512i, b: __m512i) -> __m512i =
            _mm512_mask_blend_epi32(mask, b, a);
        fn and_int(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        fn or_int(a: __m512i, b: __m512i) -> __m512i = _mm512_or_si512(a, b);
        fn xor_int(a: __m512i, b: __m512i) -> __m512i = _mm512_xor_si512(a, b);
        fn shift_left(a: __m512i, count: __m512i) -> __m512i = _mm512_sllv_epi32(a, count);
        fn shift_right(a: __m512i, count: __m512i) -> __m512i = _mm512_srav_epi32(a, count);

        fn round(rounding: Rounding, a: __m512) -> __m512 = {
            let a = _mm512_add_ps(a, _mm512_setzero_ps());
            match rounding {
                Rounding::Nearest => _mm512_roundscale_ps::<_MM_FROUND_TO_NEAREST_INT>(a),
                Rounding::Down => _mm512_roundscale_ps::<_MM_FROUND_TO_NEG_INF>(a),
                Rounding::Up => _mm512_roundscale_ps::<_MM_FROUND_TO_POS_INF>(a),
            }
        };
        fn to_bits(value: __m512) -> __m512i = _mm512_castps_si512(value);
        fn with_bits(bits: __m512i) -> __m512 = _mm512_castsi512_ps(bits);
        fn int_to_float(a: __m512i) -> __m512 = _mm512_cvtepi32_ps(a);
        fn float_to_int(a: __m512) -> __m512i = {
            let number = _mm512_cmp_ps_mask::<_CMP_ORD_Q>(a, a);
            let large = _mm512_cmp_ps_mask::<_CMP_GE_OQ>(a, _mm512_set1_ps(i32::MAX as f32));
            let truncated = _mm512_maskz_cvttps_epi32(number, a);
            _mm512_mask_blend_epi32(large, truncated, _mm512_set1_epi32(i32::MAX))
        };
    }

    /// Ten instructions, within 2 ulp: with `x = n ln 2 + r` and `n` a multiple of 1/32, a table
    /// gives the fraction of `2^n`, and `r` is so small that a parabola gives `e^r`.
    #[inline(always)]
    fn exp(self, x: __m512) -> __m512 {
        let rounder = self.splat(math::ROUNDER / 32.0);
        let biased = self.mul_add(x, self.splat(LOG2_E), rounder);
        let n = self.sub(biased, rounder);
        let r = self.mul_add(n, self.splat(-LN_2), x);
        let r = self.mul_add(n, self.splat(1.904_654_3e-9), r);
        let slope = self.mul_add(r, self.splat(0.500_000_2), self.splat(1.000_014_7));
        let (low, high) = (self.load_array(&POWERS[0]), self.load_array(&POWERS[1]));
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe {
            let power = _mm512_permutex2var_ps(low, self.to_bits(biased), high);
            let mantissa = self.mul_add(self.mul(slope, r), power, power);
            // A subnormal result would take a slow path. Scaling by infinity overrides a NaN.
            let normal = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(x, self.splat(-87.3365));
            _mm512_maskz_scalef_ps(normal, mantissa, n)
        }
    }

    #[inline(always)]
    fn ln(self, a: __m512) -> __m512 {
        math::ln(self, a)
    }

    #[inline(always)]
    fn and(self, a: __mmask16, b: __mmask16) -> __mmask16 {
        a & b
    }

    #[inline(always)]
    fn or(self, a: __mmask16, b: __mmask16) -> __mmask16 {
        a | b
    }

    #[inline(always)]
    fn not(self, a: __mmask16) -> __mmask16 {
        !a
    }
}

impl Simd for Avx512 {
    const WIDTH: usize = 16;
    const REGISTERS: usize = 32;
    const MAY_HAVE_PAIRS: bool = true;

    #[inline(never)]
    fn enter<T: Task>(self, task: T) -> T::Output {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c")]
        #[inline]
        fn enabled<T: Task>(simd: Avx512, task: T) -> T::Output {
            task.run(simd)
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(self, task) }
    }

    register_methods! {
        fn permute(low: __m512, high: __m512, indices: __m512i) -> __m512 =
            _mm512_permutex2var_ps(low, indices, high);
        fn interleave(even: __m512, odd: __m512) -> [__m512; 2] = {
            let (even, odd) = (_mm512_castps_si512(even), _mm512_castps_si512(odd));
            let low = _mm512_permutex2var_epi16(even, const { word_indices(0, 1, 32) }, odd);
            let high = _mm512_permutex2var_epi16(even, const { word_indices(16, 1, 32) }, odd);
            [_mm512_castsi512_ps(low), _mm512_castsi512_ps(high)]
        };
    }

    #[inline(always)]
    unsafe fn dot_pairs(self, a: __m512, b: __m512, sum: __m512) -> __m512 {
        // The intrinsic would need a second token, and so a second copy of every task.
        #[target_feature(enable = "avx512f")]
        #[inline]
        unsafe fn instruction(a: __m512, b: __m512, mut sum: __m512) -> __m512 {
            // SAFETY: the caller vouches for the instruction, which touches only these registers.
            unsafe {
                std::arch::asm!(
                    "vdpbf16ps {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sum
        }
        // SAFETY: the caller's promise.
        unsafe { instruction(a, b, sum) }
    }

    #[inline(always)]
    unsafe fn load_float(self, pointer: *const u8, dtype: DType) -> __m512 {
        // SAFETY: the caller vouches for 16 elements.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => _mm512_loadu_ps(pointer.cast()),
                FloatType::F16 | FloatType::Bf16 => {
                    self.widen(_mm256_loadu_si256(pointer.cast()), dtype)
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn load_every_other(self, pointer: *const u8, count: usize) -> __m512 {
        let lanes = ((1_u64 << (2 * count)) - 1) & 0x5555_5555;
        // SAFETY: the caller vouches for the elements in `lanes`, and no other is touched.
        let [low, high] = unsafe {
            [
                _mm512_maskz_loadu_ps(lanes as u16, pointer.cast()),
                _mm512_maskz_loadu_ps((lanes >> 16) as u16, pointer.wrapping_add(64).cast()),
            ]
        };
        self.permute(low, high, self.add_int(self.iota(), self.iota()))
    }

    #[inline(always)]
    unsafe fn load_float_partial(self, pointer: *const u8, dtype: DType, count: usize) -> __m512 {
        let lanes = self.first_lanes(count);
        // SAFETY: the caller vouches for `count` elements, and no other is touched.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => _mm512_maskz_loadu_ps(lanes, pointer.cast()),
                FloatType::F16 | FloatType::Bf16 => {
                    self.widen(_mm256_maskz_loadu_epi16(lanes, pointer.cast()), dtype)
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_float(self, pointer: *mut u8, dtype: DType, value: __m512) {
        // SAFETY: the caller vouches for 16 elements.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => _mm512_storeu_ps(pointer.cast(), value),
                FloatType::F16 | FloatType::Bf16 => {
                    _mm256_storeu_si256(pointer.cast(), self.narrow(value, dtype))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_float_partial(
        self,
        pointer: *mut u8,
        dtype: DType,
        value: __m512,
        count: usize,
    ) {
        let lanes = self.first_lanes(count);
        // SAFETY: the caller vouches for `count` elements, and no other is touched.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => _mm512_mask_storeu_ps(pointer.cast(), lanes, value),
                FloatType::F16 | FloatType::Bf16 => {
                    _mm256_mask_storeu_epi16(pointer.cast(), lanes, self.narrow(value, dtype))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn stream_float(self, pointer: *mut u8, dtype: DType, value: __m512) {
        // SAFETY: the caller vouches for 16 elements, their alignment and the fence.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => _mm512_stream_ps(pointer.cast(), value),
                FloatType::F16 | FloatType::Bf16 => {
                    _mm256_stream_si256(pointer.cast(), self.narrow(value, dtype))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_halves(
        self,
        pointer: *mut u8,
        dtype: DType,
        [low, high]: [__m512; 2],
        is_streamed: bool,
    ) {
        // SAFETY: the caller vouches for 32 elements, and for their alignment and the fence.
        unsafe {
            let both = if matches!(dtype, DType::Bf16) {
                let (low, high) = (self.round_to_bf16(low), self.round_to_bf16(high));
                _mm512_permutex2var_epi16(low, UPPER_HALVES, high)
            } else {
                let low = _mm512_castsi256_si512(self.narrow(low, dtype));
                _mm512_inserti64x4::<1>(low, self.narrow(high, dtype))
            };
            if is_streamed {
                _mm512_stream_si512(pointer.cast(), both);
            } else {
                _mm512_storeu_si512(pointer.cast(), both);
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, pointer: *const u8, is_signed: bool) -> __m512i {
        // SAFETY: the caller vouches for 16 bytes.
        unsafe {
            match is_signed {
                true => _mm512_cvtepi8_epi32(_mm_loadu_si128(pointer.cast())),
                false => _mm512_cvtepu8_epi32(_mm_loadu_si128(pointer.cast())),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, pointer: *mut u8, value: __m512i) {
        // SAFETY: the caller vouches for 16 bytes.
        unsafe { _mm_storeu_si128(pointer.cast(), _mm512_cvtepi32_epi8(value)) }
    }

    #[inline(always)]
    unsafe fn load_mask(self, pointer: *const u8) -> __mmask16 {
        // SAFETY: the caller vouches for 16 bytes.
        unsafe {
            let bytes = _mm_loadu_si128(pointer.cast());
            _mm_test_epi8_mask(bytes, bytes)
        }
    }

    #[inline(always)]
    unsafe fn load_mask_partial(self, pointer: *const u8, count: usize) -> __mmask16 {
        // SAFETY: the caller vouches for `count` bytes, and no other is touched.
        unsafe {
            let bytes = _mm_maskz_loadu_epi8(self.first_lanes(count), pointer.cast());
            _mm_test_epi8_mask(bytes, bytes)
        }
    }

    #[inline(always)]
    unsafe fn store_mask(self, pointer: *mut u8, value: __mmask16) {
        // SAFETY: the caller vouches for 16 bytes.
        unsafe { _mm_storeu_si128(pointer.cast(), _mm_maskz_set1_epi8(value, 1)) }
    }

    #[inline(always)]
    unsafe fn store_mask_partial(self, pointer: *mut u8, value: __mmask16, count: usize) {
        let lanes = self.first_lanes(count);
        // SAFETY: the caller vouches for `count` bytes, and no other is touched.
        unsafe { _mm_mask_storeu_epi8(pointer.cast(), lanes, _mm_maskz_set1_epi8(value, 1)) }
    }

    #[inline(always)]
    fn fence(self) {
        self.0.fence();
    }

    #[inline(always)]
    fn prefetch(self, pointer: *const u8) {
        self.0.prefetch(pointer);
    }

    #[inline(always)]
    fn prefetch_far(self, pointer: *const u8) {
        self.0.prefetch_far(pointer);
    }

    #[inline(always)]
    fn first_lanes(self, count: usize) -> __mmask16 {
        1u32.wrapping_shl(count as u32).wrapping_sub(1) as __mmask16
    }

    #[inline(always)]
    fn any(self, mask: __mmask16) -> bool {
        mask != 0
    }

    #[inline(always)]
    fn bits(self, mask: __mmask16) -> u32 {
        mask.into()
    }

    #[inline(always)]
    fn reduce_sum(self, value: __m512) -> f32 {
        let half = self.0;
        half.reduce_sum(half.add(self.low(value), self.high(value)))
    }

    #[inline(always)]
    fn reduce_max(self, value: __m512) -> f32 {
        let half = self.0;
        half.reduce_max(half.max(self.low(value), self.high(value)))
    }

    #[inline(always)]
    unsafe fn store_four_sums(self, pointer: *mut f32, [a, b, c, d]: [__m512; 4]) {
        // SAFETY: `self` proves the instructions, and the caller vouches for four elements.
        unsafe {
            let ab = self.add(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
            let cd = self.add(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
            let even = _mm512_shuffle_ps::<0x44>(ab, cd);
            let sums = self.add(even, _mm512_shuffle_ps::<0xee>(ab, cd));
            let sums = self.0.add(self.low(sums), self.high(sums));
            _mm_storeu_ps(pointer, self.0.add_halves(sums));
        }
    }

    #[inline(always)]
    fn transpose(self, rows: &mut [__m512; MAX_WIDTH]) {
        let a = self.transpose_blocks(rows[0], rows[1], rows[2], rows[3]);
        let b = self.transpose_blocks(rows[4], rows[5], rows[6], rows[7]);
        let c = self.transpose_blocks(rows[8], rows[9], rows[10], rows[11]);
        let d = self.transpose_blocks(rows[12], rows[13], rows[14], rows[15]);
        for i in 0..4 {
            // SAFETY: `self` proves that the CPU has these instructions.
            unsafe {
                let ab_even = _mm512_shuffle_f32x4::<0x88>(a[i], b[i]);
                let ab_odd = _mm512_shuffle_f32x4::<0xdd>(a[i], b[i]);
                let cd_even = _mm512_shuffle_f32x4::<0x88>(c[i], d[i]);
                let cd_odd = _mm512_shuffle_f32x4::<0xdd>(c[i], d[i]);
                rows[i] = _mm512_shuffle_f32x4::<0x88>(ab_even, cd_even);
                rows[i + 4] = _mm512_shuffle_f32x4::<0x88>(ab_odd, cd_odd);
                rows[i + 8] = _mm512_shuffle_f32x4::<0xdd>(ab_even, cd_even);
                rows[i + 12] = _mm512_shuffle_f32x4::<0xdd>(ab_odd, cd_odd);
            }
        }
    }
}
