//! NEON on 64-bit Arm: 4 lanes.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use tilepipe_tile::expr::{Comparison, Lanes, Rounding};
use tilepipe_tile::{DType, FloatType};

use super::{MAX_WIDTH, Simd, Task, math, register_methods};

type Float = float32x4_t;
type Int = int32x4_t;
type Mask = uint32x4_t;

/// Proof that the CPU has NEON.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("neon").then_some(Self(()))
    }

    register_methods! {
        fn widen(halves: uint16x4_t, dtype: DType) -> Float = match dtype.float_type() {
            FloatType::F32 => unreachable!("f32 has 32 bits"),
            FloatType::F16 => vcvt_f32_f16(vreinterpret_f16_u16(halves)),
            FloatType::Bf16 => vreinterpretq_f32_u32(vshll_n_u16::<16>(halves)),
        };
        fn narrow(value: Float, dtype: DType) -> uint16x4_t = match dtype.float_type() {
            FloatType::F32 => unreachable!("f32 has 32 bits"),
            FloatType::F16 => vreinterpret_u16_f16(vcvt_f16_f32(value)),
            FloatType::Bf16 => {
                let bits = vreinterpretq_u32_f32(value);
                let odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
                let rounded = vaddq_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7fff)));
                let quiet = vorrq_u32(bits, vdupq_n_u32(1 << 22));
                vshrn_n_u32::<16>(vbslq_u32(vceqq_f32(value, value), rounded, quiet))
            }
        };
    }
}

impl Lanes for Neon {
    type Float = Float;
    type Int = Int;
    type Mask = Mask;

    register_methods! {
        fn splat(value: f32) -> Float = vdupq_n_f32(value);
        fn add(a: Float, b: Float) -> Float = vaddq_f32(a, b);
        fn sub(a: Float, b: Float) -> Float = vsubq_f32(a, b);
        fn mul(a: Float, b: Float) -> Float = vmulq_f32(a, b);
        fn div(a: Float, b: Float) -> Float = vdivq_f32(a, b);
        fn mul_add(a: Float, b: Float, c: Float) -> Float = vfmaq_f32(c, a, b);
        fn max(a: Float, b: Float) -> Float = vmaxq_f32(a, b);
        fn min(a: Float, b: Float) -> Float = vminq_f32(a, b);
        fn abs(a: Float) -> Float = vabsq_f32(a);
        fn neg(a: Float) -> Float = vnegq_f32(a);
        fn sqrt(a: Float) -> Float = vsqrtq_f32(a);
        fn compare(comparison: Comparison, a: Float, b: Float) -> Mask = match comparison {
            Comparison::Less => vcltq_f32(a, b),
            Comparison::LessOrEqual => vcleq_f32(a, b),
            Comparison::Greater => vcgtq_f32(a, b),
            Comparison::GreaterOrEqual => vcgeq_f32(a, b),
            Comparison::Equal => vceqq_f32(a, b),
            Comparison::NotEqual => vmvnq_u32(vceqq_f32(a, b)),
        };
        fn select(mask: Mask, a: Float, b: Float) -> Float = vbslq_f32(mask, a, b);

        fn splat_int(value: i32) -> Int = vdupq_n_s32(value);
        fn add_int(a: Int, b: Int) -> Int = vaddq_s32(a, b);
        fn sub_int(a: Int, b: Int) -> Int = vsubq_s32(a, b);
        fn mul_int(a: Int, b: Int) -> Int = vmulq_s32(a, b);
        fn max_int(a: Int, b: Int) -> Int = vmaxq_s32(a, b);
        fn min_int(a: Int, b: Int) -> Int = vminq_s32(a, b);
        fn compare_int(comparison: Comparison, a: Int, b: Int) -> Mask = match comparison {
            Comparison::Less => vcltq_s32(a, b),
            Comparison::LessOrEqual => vcleq_s32(a, b),
            Comparison::Greater => vcgtq_s32(a, b),
            Comparison::GreaterOrEqual => vcgeq_s32(a, b),
            Comparison::Equal => vceqq_s32(a, b),
            Comparison::NotEqual => vmvnq_u32(vceqq_s32(a, b)),
        };
        fn select_int(mask: Mask, a: Int, b: Int) -> Int = vbslq_s32(mask, a, b);
        fn and_int(a: Int, b: Int) -> Int = vandq_s32(a, b);
        fn or_int(a: Int, b: Int) -> Int = vorrq_s32(a, b);
        fn xor_int(a: Int, b: Int) -> Int = veorq_s32(a, b);
        fn shift_left(a: Int, count: Int) -> Int = vshlq_s32(a, count);
        fn shift_right(a: Int, count: Int) -> Int = vshlq_s32(a, vnegq_s32(count));

        fn round(rounding: Rounding, a: Float) -> Float = {
            let a = vaddq_f32(a, vdupq_n_f32(0.0));
            match rounding {
                Rounding::Nearest => vrndnq_f32(a),
                Rounding::Down => vrndmq_f32(a),
                Rounding::Up => vrndpq_f32(a),
            }
        };
        fn to_bits(value: Float) -> Int = vreinterpretq_s32_f32(value);
        fn with_bits(bits: Int) -> Float = vreinterpretq_f32_s32(bits);
        fn int_to_float(a: Int) -> Float = vcvtq_f32_s32(a);
        fn float_to_int(a: Float) -> Int = vcvtq_s32_f32(a);

        fn and(a: Mask, b: Mask) -> Mask = vandq_u32(a, b);
        fn or(a: Mask, b: Mask) -> Mask = vorrq_u32(a, b);
        fn not(a: Mask) -> Mask = vmvnq_u32(a);
    }

    #[inline(always)]
    fn exp(self, a: Float) -> Float {
        math::exp(self, a)
    }

    #[inline(always)]
    fn ln(self, a: Float) -> Float {
        math::ln(self, a)
    }
}

impl Simd for Neon {
    const WIDTH: usize = 4;
    const REGISTERS: usize = 32;

    #[inline(never)]
    fn enter<T: Task>(self, task: T) -> T::Output {
        #[target_feature(enable = "neon")]
        #[inline]
        fn enabled<T: Task>(simd: Neon, task: T) -> T::Output {
            task.run(simd)
        }
        // SAFETY: `self` proves that the CPU has this feature.
        unsafe { enabled(self, task) }
    }

    register_methods! {
        fn any(mask: Mask) -> bool = vmaxvq_u32(mask) != 0;
        fn reduce_sum(value: Float) -> f32 = vaddvq_f32(value);
        fn reduce_max(value: Float) -> f32 = vmaxvq_f32(value);
        fn prefetch(pointer: *const u8) -> () =
            asm!("prfm pldl1keep, [{}]", in(reg) pointer, options(nostack, readonly, preserves_flags));
        fn prefetch_far(pointer: *const u8) -> () =
            asm!("prfm pldl2keep, [{}]", in(reg) pointer, options(nostack, readonly, preserves_flags));
    }

    #[inline(always)]
    unsafe fn load_float(self, pointer: *const u8, dtype: DType) -> Float {
        // SAFETY: the caller vouches for 4 elements.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => vld1q_f32(pointer.cast()),
                FloatType::F16 | FloatType::Bf16 => self.widen(vld1_u16(pointer.cast()), dtype),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_float(self, pointer: *mut u8, dtype: DType, value: Float) {
        // SAFETY: the caller vouches for 4 elements.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => vst1q_f32(pointer.cast(), value),
                FloatType::F16 | FloatType::Bf16 => {
                    vst1_u16(pointer.cast(), self.narrow(value, dtype))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, pointer: *const u8, is_signed: bool) -> Int {
        // SAFETY: the caller vouches for 4 bytes.
        unsafe {
            let word = pointer.cast::<u32>().read_unaligned().to_le().into();
            let halves = match is_signed {
                true => vmovl_s8(vcreate_s8(word)),
                false => vreinterpretq_s16_u16(vmovl_u8(vcreate_u8(word))),
            };
            vmovl_s16(vget_low_s16(halves))
        }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, pointer: *mut u8, value: Int) {
        // SAFETY: the caller vouches for 4 bytes.
        unsafe {
            let halves = vmovn_s32(value);
            let bytes = vreinterpret_u32_s8(vmovn_s16(vcombine_s16(halves, halves)));
            let word = vget_lane_u32::<0>(bytes);
            pointer.cast::<u32>().write_unaligned(word.to_le());
        }
    }

    #[inline(always)]
    unsafe fn store_four_sums(self, pointer: *mut f32, [a, b, c, d]: [Float; 4]) {
        // SAFETY: the caller vouches for four elements.
        unsafe { vst1q_f32(pointer, vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d))) }
    }

    #[inline(always)]
    fn transpose(self, rows: &mut [Float; MAX_WIDTH]) {
        // SAFETY: `self` proves that the CPU has these instructions.
        unsafe {
            let (even, odd) = (vzipq_f32(rows[0], rows[2]), vzipq_f32(rows[1], rows[3]));
            let (left, right) = (vzipq_f32(even.0, odd.0), vzipq_f32(even.1, odd.1));
            rows[..4].copy_from_slice(&[left.0, left.1, right.0, right.1]);
        }
    }
}
