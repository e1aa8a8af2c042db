//! Integer arithmetic that no device has an instruction for, and that is the same on all.

use super::Lanes;

/// Just below 1, by more than the five roundings of an estimated quotient can add.
const UNDERESTIMATE: f32 = 1.0 - 4.0 * f32::EPSILON;

/// `-a`, wrapping.
#[inline(always)]
pub(super) fn negate<L: Lanes>(lanes: L, a: L::Int) -> L::Int {
    lanes.mul_int(a, lanes.splat_int(-1))
}

#[inline(always)]
pub(super) fn clamp<L: Lanes>(lanes: L, a: L::Int, low: i32, high: i32) -> L::Int {
    let raised = lanes.max_int(a, lanes.splat_int(low));
    lanes.min_int(raised, lanes.splat_int(high))
}

/// `a / b` exactly, rounded towards zero and wrapping, where `b` is not 0.
///
/// A quotient in `f32` is right to 20 bits. It is made to fall short, so that what is left of `a`
/// keeps its sign and cannot overflow. After two such steps at most one more `b` is left.
#[inline(always)]
pub(super) fn divide<L: Lanes>(lanes: L, a: L::Int, b: L::Int) -> L::Int {
    if let Some(divisor @ 1..) = lanes.known_int(b)
        && divisor.count_ones() == 1
    {
        let sign = lanes.shift_right(a, lanes.splat_int(31));
        let raised = lanes.add_int(a, lanes.mul_int(sign, lanes.splat_int(1 - divisor)));
        return lanes.shift_right(raised, lanes.splat_int(divisor.ilog2().cast_signed()));
    }
    let inverse = lanes.div(lanes.splat(UNDERESTIMATE), lanes.int_to_float(b));
    let first = lanes.float_to_int(lanes.mul(lanes.int_to_float(a), inverse));
    let rest = lanes.sub_int(a, lanes.mul_int(first, b));
    let second = lanes.float_to_int(lanes.mul(lanes.int_to_float(rest), inverse));
    let rest = lanes.sub_int(rest, lanes.mul_int(second, b));

    // The largest remainder, `|b| - 1`, which unlike `|b|` fits for every `b`.
    let sign = clamp(lanes, b, -1, 1);
    let most = lanes.mul_int(lanes.sub_int(b, sign), sign);
    let within = lanes.min_int(lanes.max_int(rest, negate(lanes, most)), most);
    let last = clamp(lanes, lanes.sub_int(rest, within), -1, 1);
    lanes.add_int(lanes.add_int(first, second), lanes.mul_int(last, sign))
}
