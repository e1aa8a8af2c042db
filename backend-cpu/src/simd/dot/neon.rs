//! Pairs go through widening multiplies, and quads through `sdot`, whose intrinsic is not stable.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{ByteDots, TRANSPOSED, read_rows};
use crate::simd::neon::Neon;
use crate::simd::register_methods;

impl ByteDots for Neon {
    const BIASES_QUADS: bool = false;

    fn has_quads(self) -> bool {
        is_aarch64_feature_detected!("dotprod")
    }

    register_methods! {
        fn dot_i16(a: int32x4_t, b: int32x4_t, sum: int32x4_t) -> int32x4_t = {
            let (a, b) = (vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b));
            // A product of two bytes fits 16 bits, and only their sum needs more.
            vpadalq_s16(sum, vmulq_s16(a, b))
        };
        fn dot_nibbles(a: int32x4_t, b: int32x4_t, sums: int32x4_t) -> int32x4_t = {
            let (a, b) = (vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
            let pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
            vreinterpretq_s32_s16(vaddq_s16(vreinterpretq_s16_s32(sums), pairs))
        };
    }

    #[inline(always)]
    unsafe fn dot_i8(self, a: int32x4_t, b: int32x4_t, mut sum: int32x4_t) -> int32x4_t {
        // SAFETY: the caller vouches for the instruction, which touches only these registers.
        unsafe {
            asm!(
                ".arch_extension dotprod",
                "sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sum, in(vreg) a, in(vreg) b,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    }

    #[inline(always)]
    fn bias_quads(self, quads: int32x4_t) -> int32x4_t {
        quads
    }

    #[inline(always)]
    unsafe fn load_i8_pairs(self, pointer: *const u8) -> int32x4_t {
        // SAFETY: the caller vouches for 8 bytes.
        unsafe { vreinterpretq_s32_s16(vmovl_s8(vld1_s8(pointer.cast()))) }
    }

    #[inline(always)]
    unsafe fn load_two_rows(self, pointer: *const u8, row_bytes: isize) -> int32x4_t {
        // SAFETY: the caller vouches for 4 bytes of each row.
        unsafe {
            let [first, second] = read_rows::<u32, 2>(pointer, row_bytes);
            let zipped = vzip1_s8(vcreate_s8(first.into()), vcreate_s8(second.into()));
            vreinterpretq_s32_s16(vmovl_s8(zipped))
        }
    }

    #[inline(always)]
    unsafe fn load_four_rows(self, pointer: *const u8, row_bytes: isize) -> int32x4_t {
        // SAFETY: the caller vouches for 4 bytes of each row.
        unsafe {
            let rows = read_rows::<u32, 4>(pointer, row_bytes);
            let order = vld1q_u8(TRANSPOSED.as_ptr());
            vreinterpretq_s32_s8(vqtbl1q_s8(vld1q_s8(rows.as_ptr().cast()), order))
        }
    }
}
