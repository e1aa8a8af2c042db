//! Plain arrays of 4 lanes, which the compiler maps to whatever every CPU of the target has.
//!
//! No target feature is at stake here, so inlining is left to the compiler: that keeps builds fast.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use half::{bf16, f16};
use tilepipe_tile::expr::{Comparison, Lanes, Rounding};
use tilepipe_tile::{DType, FloatType};

use super::{MAX_WIDTH, Simd, Task, math};

type Float = [f32; 4];
type Int = [i32; 4];
type Mask = [bool; 4];

/// The instruction set that needs no proof.
#[derive(Clone, Copy)]
pub struct Portable;

/// Defines methods that apply a scalar function to each lane.
macro_rules! lane_methods {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty = $scalar:expr;)*) => {$(
        #[inline]
        fn $name(self, $($argument: $kind),*) -> $result {
            let scalar = $scalar;
            [
                scalar($($argument[0]),*),
                scalar($($argument[1]),*),
                scalar($($argument[2]),*),
                scalar($($argument[3]),*),
            ]
        }
    )*};
}

#[inline]
fn larger(a: f32, b: f32) -> f32 {
    if a > b || a.is_nan() { a } else { b }
}

#[inline]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b || a.is_nan() { a } else { b }
}

#[inline]
fn choose<T>(first: bool, a: T, b: T) -> T {
    if first { a } else { b }
}

#[inline]
fn compare<T: PartialOrd + Copy>(comparison: Comparison, a: [T; 4], b: [T; 4]) -> Mask {
    std::array::from_fn(|lane| comparison.holds(a[lane], b[lane]))
}

impl Lanes for Portable {
    type Float = Float;
    type Int = Int;
    type Mask = Mask;

    lane_methods! {
        fn add(a: Float, b: Float) -> Float = f32::add;
        fn sub(a: Float, b: Float) -> Float = f32::sub;
        fn mul(a: Float, b: Float) -> Float = f32::mul;
        fn div(a: Float, b: Float) -> Float = f32::div;
        fn max(a: Float, b: Float) -> Float = larger;
        fn min(a: Float, b: Float) -> Float = smaller;
        fn abs(a: Float) -> Float = f32::abs;
        fn neg(a: Float) -> Float = f32::neg;
        fn sqrt(a: Float) -> Float = f32::sqrt;
        fn select(mask: Mask, a: Float, b: Float) -> Float = choose;

        fn add_int(a: Int, b: Int) -> Int = i32::wrapping_add;
        fn sub_int(a: Int, b: Int) -> Int = i32::wrapping_sub;
        fn mul_int(a: Int, b: Int) -> Int = i32::wrapping_mul;
        fn max_int(a: Int, b: Int) -> Int = i32::max;
        fn min_int(a: Int, b: Int) -> Int = i32::min;
        fn select_int(mask: Mask, a: Int, b: Int) -> Int = choose;
        fn and_int(a: Int, b: Int) -> Int = i32::bitand;
        fn or_int(a: Int, b: Int) -> Int = i32::bitor;
        fn xor_int(a: Int, b: Int) -> Int = i32::bitxor;
        fn shift_left(a: Int, count: Int) -> Int = |a: i32, count| a.unbounded_shl(count as u32);
        fn shift_right(a: Int, count: Int) -> Int = |a: i32, count| a.unbounded_shr(count as u32);

        fn to_bits(value: Float) -> Int = |value: f32| value.to_bits() as i32;
        fn with_bits(bits: Int) -> Float = |bits: i32| f32::from_bits(bits as u32);
        fn int_to_float(a: Int) -> Float = |a: i32| a as f32;
        fn float_to_int(a: Float) -> Int = |a: f32| a as i32;

        fn and(a: Mask, b: Mask) -> Mask = bool::bitand;
        fn or(a: Mask, b: Mask) -> Mask = bool::bitor;
        fn not(a: Mask) -> Mask = bool::not;
    }

    #[inline]
    fn splat(self, value: f32) -> Float {
        [value; 4]
    }

    #[inline]
    fn splat_int(self, value: i32) -> Int {
        [value; 4]
    }

    #[inline]
    fn round(self, rounding: Rounding, a: Float) -> Float {
        a.map(|lane| rounding.apply(lane))
    }

    #[inline]
    fn compare(self, comparison: Comparison, a: Float, b: Float) -> Mask {
        compare(comparison, a, b)
    }

    #[inline]
    fn compare_int(self, comparison: Comparison, a: Int, b: Int) -> Mask {
        compare(comparison, a, b)
    }

    #[inline(never)]
    fn exp(self, a: Float) -> Float {
        math::exp(self, a)
    }

    #[inline(never)]
    fn ln(self, a: Float) -> Float {
        math::ln(self, a)
    }
}

impl Simd for Portable {
    const WIDTH: usize = 4;
    const REGISTERS: usize = 16;

    #[inline(never)]
    fn enter<T: Task>(self, task: T) -> T::Output {
        task.run(self)
    }

    #[inline]
    unsafe fn load_float(self, pointer: *const u8, dtype: DType) -> Float {
        // SAFETY: the caller vouches for 4 elements.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => pointer.cast::<Float>().read_unaligned(),
                FloatType::F16 | FloatType::Bf16 => {
                    widen(pointer.cast::<[u16; 4]>().read_unaligned(), dtype)
                }
            }
        }
    }

    #[inline]
    unsafe fn store_float(self, pointer: *mut u8, dtype: DType, value: Float) {
        // SAFETY: the caller vouches for 4 aligned elements.
        unsafe {
            match dtype.float_type() {
                FloatType::F32 => pointer.cast::<Float>().write(value),
                FloatType::F16 | FloatType::Bf16 => {
                    pointer.cast::<[u16; 4]>().write(narrow(value, dtype))
                }
            }
        }
    }

    #[inline]
    unsafe fn load_bytes(self, pointer: *const u8, is_signed: bool) -> Int {
        // SAFETY: the caller vouches for 4 bytes.
        let bytes = unsafe { pointer.cast::<[u8; 4]>().read() };
        match is_signed {
            true => bytes.map(|byte| byte.cast_signed().into()),
            false => bytes.map(i32::from),
        }
    }

    #[inline]
    unsafe fn store_bytes(self, pointer: *mut u8, value: Int) {
        // SAFETY: the caller vouches for 4 bytes.
        unsafe {
            pointer
                .cast::<[u8; 4]>()
                .write(value.map(|lane| lane as u8))
        }
    }

    #[inline]
    fn any(self, mask: Mask) -> bool {
        mask != [false; 4]
    }

    #[inline]
    fn reduce_sum(self, [a, b, c, d]: Float) -> f32 {
        (a + c) + (b + d)
    }

    #[inline]
    fn reduce_max(self, [a, b, c, d]: Float) -> f32 {
        larger(larger(a, c), larger(b, d))
    }

    #[inline]
    unsafe fn store_four_sums(self, pointer: *mut f32, values: [Float; 4]) {
        let sums = values.map(|value| self.reduce_sum(value));
        // SAFETY: the caller vouches for four elements.
        unsafe { pointer.cast::<Float>().write(sums) }
    }

    #[inline]
    fn transpose(self, rows: &mut [Float; MAX_WIDTH]) {
        let [a, b, c, d, ..] = *rows;
        for lane in 0..4 {
            rows[lane] = [a[lane], b[lane], c[lane], d[lane]];
        }
    }
}

#[inline(never)]
fn widen(halves: [u16; 4], dtype: DType) -> Float {
    match dtype.float_type() {
        FloatType::F32 => unreachable!("f32 has 32 bits"),
        FloatType::F16 => halves.map(|bits| f16::from_bits(bits).to_f32()),
        FloatType::Bf16 => halves.map(|bits| f32::from_bits(u32::from(bits) << 16)),
    }
}

#[inline(never)]
fn narrow(value: Float, dtype: DType) -> [u16; 4] {
    match dtype.float_type() {
        FloatType::F32 => unreachable!("f32 has 32 bits"),
        FloatType::F16 => value.map(|lane| f16::from_f32(lane).to_bits()),
        FloatType::Bf16 => value.map(|lane| bf16::from_f32(lane).to_bits()),
    }
}
