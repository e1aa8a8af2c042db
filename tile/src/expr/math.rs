//! Functions that are built from the basic arithmetic, and so are the same on every device.

use super::Comparison::Less;
use super::{Function, Lane, Lanes};

/// The hyperbolic tangent, within 3 ulp.
#[derive(Clone, Copy, Debug)]
pub struct Tanh;

impl Function<1> for Tanh {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x]: [Lane<L>; 1]) -> Lane<L> {
        // A minimax fit of (tanh(x) / x - 1) / x² in x², where the other form would cancel.
        const NEAR_ZERO: [f32; 5] = [
            -0.333_332_84,
            0.133_314_91,
            -0.053_743_48,
            0.020_650_54,
            -0.005_716_99,
        ];
        let square = x * x;
        let near = (square.polynomial(NEAR_ZERO) * square).mul_add(x, x);
        let far = 1.0 - 2.0 / ((x.abs() * 2.0).exp() + 1.0);
        square.choose(Less, 0.625 * 0.625, near, x.choose(Less, 0.0, -far, far))
    }
}

/// `1 / (1 + exp(-x))`
#[derive(Clone, Copy, Debug)]
pub struct Sigmoid;

impl Function<1> for Sigmoid {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x]: [Lane<L>; 1]) -> Lane<L> {
        1.0 / ((-x).exp() + 1.0)
    }
}

/// `ln(1 + exp(x))`
#[derive(Clone, Copy, Debug)]
pub struct Softplus;

impl Function<1> for Softplus {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x]: [Lane<L>; 1]) -> Lane<L> {
        // It is max(x, 0) + ln(1 + e), for e = exp(-|x|). Forming 1 + e would lose a small e, so
        // the logarithm is the series of 2 atanh(s), for s = e / (2 + e) <= 1/3.
        const SERIES: [f32; 7] = [
            2.0,
            2.0 / 3.0,
            0.4,
            2.0 / 7.0,
            2.0 / 9.0,
            2.0 / 11.0,
            2.0 / 13.0,
        ];
        let power = (-x.abs()).exp();
        let s = power / (power + 2.0);
        (s * s).polynomial(SERIES).mul_add(s, x.max(0.0))
    }
}

/// `x / (1 + exp(-x))`
#[derive(Clone, Copy, Debug)]
pub struct Silu;

impl Function<1> for Silu {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x]: [Lane<L>; 1]) -> Lane<L> {
        times_sigmoid(x, -x)
    }
}

/// `x/2 * (1 + erf(x / sqrt(2)))`, within `1e-7 + 2e-7 * |result|`.
#[derive(Clone, Copy, Debug)]
pub struct Gelu;

impl Function<1> for Gelu {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x]: [Lane<L>; 1]) -> Lane<L> {
        // A weighted minimax fit of ln(erfc(t / sqrt(2))) / t on 0..6. Beyond that it falls
        // steeply, so the tail is exactly 0 where `t` is capped.
        const LOG_TAIL: [f32; 8] = [
            -0.797_887_86,
            -0.318_270_36,
            -0.036_489_91,
            0.005_061_486_3,
            -2.316_953_2e-4,
            -6.941_594e-5,
            1.431_746_3e-5,
            -8.609_752e-7,
        ];
        let t = x.abs().min(16.0);
        let tail = (t.polynomial(LOG_TAIL) * t).exp();
        (t * -0.5).mul_add(tail, x.max(0.0))
    }
}

/// `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x³)))`
#[derive(Clone, Copy, Debug)]
pub struct GeluTanh;

impl Function<1> for GeluTanh {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [x]: [Lane<L>; 1]) -> Lane<L> {
        // (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel for negative u.
        const SLOPE: f32 =
            -2.0 * std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::FRAC_1_SQRT_2;
        times_sigmoid(x, (x * x).mul_add(SLOPE * 0.044_715, SLOPE) * x)
    }
}

/// `x / (1 + exp(exponent))`. A finite numerator makes that 0 at `x = -inf`, and not `-inf / inf`.
#[inline(always)]
fn times_sigmoid<L: Lanes>(x: Lane<L>, exponent: Lane<L>) -> Lane<L> {
    let denominator = exponent.exp() + 1.0;
    x.max(f32::MIN) / denominator
}
