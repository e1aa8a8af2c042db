//! The arithmetic that a backend gives to expressions.

use super::{Function, Lane};

/// How two values are compared. Only `NotEqual` holds for a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    /// `a < b`
    Less,
    /// `a <= b`
    LessOrEqual,
    /// `a > b`
    Greater,
    /// `a >= b`
    GreaterOrEqual,
    /// `a == b`
    Equal,
    /// `a != b`
    NotEqual,
}

impl Comparison {
    /// Compares two plain values.
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterOrEqual => a >= b,
            Self::Equal => a == b,
            Self::NotEqual => a != b,
        }
    }
}

/// Which whole number a float becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// The nearest, with ties to even.
    Nearest,
    /// The largest that is not above it.
    Down,
    /// The smallest that is not below it.
    Up,
}

impl Rounding {
    /// Rounds a plain value as [`Lanes::round`] does.
    #[inline(always)]
    pub fn apply(self, a: f32) -> f32 {
        match self {
            Self::Nearest => (a + 0.0).round_ties_even(),
            Self::Down => (a + 0.0).floor(),
            Self::Up => (a + 0.0).ceil(),
        }
    }
}

/// Element-wise arithmetic on some number of lanes: a SIMD register on the CPU, a whole tile when
/// a kernel is recorded for a chip.
///
/// Code that is generic over `Lanes` must be `#[inline(always)]`: only then is it compiled for the
/// instruction set that the CPU device picks at run time.
pub trait Lanes: Copy {
    /// Lanes of `f32`.
    type Float: Copy;
    /// Lanes of `i32`.
    type Int: Copy;
    /// Lanes of `bool`.
    type Mask: Copy;

    /// `value` in every lane.
    fn splat(self, value: f32) -> Self::Float;
    /// `a + b`
    fn add(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// `a - b`
    fn sub(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// `a * b`
    fn mul(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// `a / b`
    fn div(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// The larger value, or NaN if either is NaN. Cheapest with a constant as `a`.
    fn max(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// The smaller value, or NaN if either is NaN. Cheapest with a constant as `a`.
    fn min(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// `|a|`
    fn abs(self, a: Self::Float) -> Self::Float;
    /// The square root.
    fn sqrt(self, a: Self::Float) -> Self::Float;
    /// `e` to the power `a`: exactly 1 at 0, 0 at minus infinity. Results below 2e-38 may be 0.
    fn exp(self, a: Self::Float) -> Self::Float;
    /// The natural logarithm: minus infinity at 0, NaN below.
    fn ln(self, a: Self::Float) -> Self::Float;
    /// A whole number. As on the chip, -0 counts as 0.
    fn round(self, rounding: Rounding, a: Self::Float) -> Self::Float;
    /// Compares lane by lane.
    fn compare(self, comparison: Comparison, a: Self::Float, b: Self::Float) -> Self::Mask;
    /// `a` where `mask` is set, else `b`.
    fn select(self, mask: Self::Mask, a: Self::Float, b: Self::Float) -> Self::Float;

    /// `value` in every lane.
    fn splat_int(self, value: i32) -> Self::Int;
    /// `a + b`, wrapping.
    fn add_int(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// `a - b`, wrapping.
    fn sub_int(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// `a * b`, wrapping.
    fn mul_int(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// The larger value.
    fn max_int(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// The smaller value.
    fn min_int(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// `a & b`
    fn and_int(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// `a | b`
    fn or_int(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// `a ^ b`
    fn xor_int(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// `a << count`, where `count` is from 0 to 32.
    fn shift_left(self, a: Self::Int, count: Self::Int) -> Self::Int;
    /// `a >> count`, keeping the sign, where `count` is from 0 to 32.
    fn shift_right(self, a: Self::Int, count: Self::Int) -> Self::Int;
    /// Compares lane by lane.
    fn compare_int(self, comparison: Comparison, a: Self::Int, b: Self::Int) -> Self::Mask;
    /// `a` where `mask` is set, else `b`.
    fn select_int(self, mask: Self::Mask, a: Self::Int, b: Self::Int) -> Self::Int;

    /// The nearest `f32`, ties to even.
    fn int_to_float(self, a: Self::Int) -> Self::Float;
    /// Like `a as i32`: towards zero, saturating, and 0 for NaN.
    fn float_to_int(self, a: Self::Float) -> Self::Int;
    /// The bits of each float.
    fn to_bits(self, a: Self::Float) -> Self::Int;
    /// The floats that have these bits.
    fn with_bits(self, bits: Self::Int) -> Self::Float;

    /// Set where both are.
    fn and(self, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    /// Set where either is.
    fn or(self, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    /// Set where `a` is not.
    fn not(self, a: Self::Mask) -> Self::Mask;

    /// `a * b + c`, rounded once or twice.
    #[inline(always)]
    fn mul_add(self, a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float {
        self.add(self.mul(a, b), c)
    }

    /// `-a`
    #[inline(always)]
    fn neg(self, a: Self::Float) -> Self::Float {
        self.mul(a, self.splat(-1.0))
    }

    /// The value of `a`, if a backend that records expressions knows it to be a constant.
    #[inline(always)]
    fn known_int(self, _a: Self::Int) -> Option<i32> {
        None
    }

    /// Applies a user's function. A backend that emits source overrides this to honour
    /// [`Function::instruction`].
    #[inline(always)]
    fn call<const N: usize, F: Function<N>>(
        self,
        function: &F,
        arguments: [Self::Float; N],
    ) -> Self::Float {
        // `array::map` takes a closure, which would not inherit the caller's instruction set.
        let mut wrapped = [Lane::new(self, self.splat(0.0)); N];
        for index in 0..N {
            wrapped[index] = Lane::new(self, arguments[index]);
        }
        function.apply(wrapped).value()
    }
}
