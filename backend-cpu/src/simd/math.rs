//! `exp` and `ln`, for any instruction set.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use tilepipe_tile::expr::Comparison;

use super::Simd;

/// The bits below a float's exponent field.
const FRACTION_BITS: i32 = 23;

/// ln 2 in two parts. The first is so short that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = -2.121_944_4e-4;

/// Adding this rounds a small float to an integer, and leaves that in the low bits.
pub const ROUNDER: f32 = (3 << 22) as f32;

/// `e^x` within 1.5 ulp. Results below 1.7e-38 are 0, so no step meets a subnormal.
///
/// With `x = n ln 2 + r` this is `2 e^r * 2^(n - 1)`. Halving the scale keeps it finite where `n`
/// is 128, and makes it 0 at the lower clamp.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::Float) -> S::Float {
    let x = simd.min(simd.splat(89.0), simd.max(simd.splat(-87.3), x));
    let rounder = simd.splat(ROUNDER + 126.0);
    let biased = simd.mul_add(x, simd.splat(LOG2_E), rounder);
    let n = simd.sub(biased, rounder);
    let r = simd.mul_add(n, simd.splat(-LN_2_HIGH), x);
    let r = simd.mul_add(n, simd.splat(-LN_2_LOW), r);

    // A minimax fit on |r| <= ln 2 / 2, with a relative error of 2e-9.
    let sum = simd.splat(2.0 * 0.001_384_356);
    let sum = simd.mul_add(sum, r, simd.splat(2.0 * 0.008_374_236));
    let sum = simd.mul_add(sum, r, simd.splat(2.0 * 0.041_668_01));
    let sum = simd.mul_add(sum, r, simd.splat(2.0 * 0.166_664_3));
    let sum = simd.mul_add(sum, r, simd.splat(2.0 * 0.499_999_94));
    let sum = simd.mul_add(sum, r, simd.splat(2.0));
    let sum = simd.mul_add(sum, r, simd.splat(2.0));

    let scale =
        simd.with_bits(simd.shift_left(simd.to_bits(biased), simd.splat_int(FRACTION_BITS)));
    simd.mul(sum, scale)
}

/// The natural logarithm within 2 ulp.
#[inline(always)]
pub fn ln<S: Simd>(simd: S, x: S::Float) -> S::Float {
    let zero = simd.splat(0.0);
    let subnormal = simd.compare(Comparison::Less, x, simd.splat(f32::MIN_POSITIVE));
    let normal = simd.select(subnormal, simd.mul(x, simd.splat((1 << 24) as f32)), x);

    // normal = 2^exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    let (bits, fraction) = (simd.to_bits(normal), simd.splat_int(FRACTION_BITS));
    let lowest = simd.splat_int(FRAC_1_SQRT_2.to_bits() as i32);
    let exponent = simd.shift_right(simd.sub_int(bits, lowest), fraction);
    let mantissa = simd.with_bits(simd.sub_int(bits, simd.shift_left(exponent, fraction)));
    let lift = simd.select(subnormal, simd.splat(24.0), zero);
    let exponent = simd.sub(simd.int_to_float(exponent), lift);

    let small = simd.mul_add(exponent, simd.splat(LN_2_LOW), ln_near_one(simd, mantissa));
    let result = simd.mul_add(exponent, simd.splat(LN_2_HIGH), small);

    let finite = simd.compare(Comparison::Less, x, simd.splat(f32::INFINITY));
    let is_zero = simd.compare(Comparison::Equal, x, zero);
    let negative = simd.compare(Comparison::Less, x, zero);
    let result = simd.select(finite, result, x);
    let result = simd.select(is_zero, simd.splat(f32::NEG_INFINITY), result);
    simd.select(negative, simd.splat(f32::NAN), result)
}

/// `ln(1 + f) = 2 atanh(s)` with `s = f / (2 + f)`. Since `2s = f - sf`, the series becomes a small
/// correction to `f`, which is exact.
#[inline(always)]
fn ln_near_one<S: Simd>(simd: S, mantissa: S::Float) -> S::Float {
    let f = simd.sub(mantissa, simd.splat(1.0));
    let s = simd.div(f, simd.add(f, simd.splat(2.0)));
    let square = simd.mul(s, s);
    let series = simd.mul_add(simd.splat(2.0 / 9.0), square, simd.splat(2.0 / 7.0));
    let series = simd.mul_add(series, square, simd.splat(2.0 / 5.0));
    let series = simd.mul_add(series, square, simd.splat(2.0 / 3.0));
    simd.mul_add(s, simd.sub(simd.mul(series, square), f), f)
}
