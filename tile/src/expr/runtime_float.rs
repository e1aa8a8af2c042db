//! Floats whose value is known only when the kernel runs.

use crate::backend::Scalar;
use crate::expr::Comparison;
use crate::{Backend, Int, RuntimeBool, always_copy};

/// An `f32` known only at run time: one that is [given at launch](crate::Pipe::scalar), or read
/// from a [tensor](crate::Core::read) or a [tile](crate::Core::get).
///
/// It stands in a vector expression wherever an `f32` can, and arithmetic on it gives an
/// expression. To branch on it, compare it with [`lt`](Self::lt) and its kin.
pub struct RuntimeFloat<B: Backend>(
    /// Its bits as an `i32`, so that a backend needs only one kind of scalar.
    pub(crate) B::Int,
);

always_copy!([B: Backend] RuntimeFloat<B>);

impl<B: Backend> From<f32> for RuntimeFloat<B> {
    fn from(value: f32) -> Self {
        Self(B::Int::constant(value.to_raw()))
    }
}

impl<B: Backend> RuntimeFloat<B> {
    /// Compares with `other`. Only `NotEqual` holds for a NaN.
    pub fn compare(self, comparison: Comparison, other: impl Into<Self>) -> RuntimeBool<B> {
        let [a, b] = [self, other.into()].map(Self::ordinal);
        let infinity = f32::INFINITY.to_raw();
        let is_ordered = a.max(b).le(infinity) & a.min(b).ge(-infinity);
        match comparison {
            Comparison::NotEqual => !is_ordered | a.differs(b),
            _ => is_ordered & a.compare(comparison, b),
        }
    }

    /// An integer that is ordered as the floats are. Both zeros give 0, and NaNs lie beyond the
    /// infinities.
    pub fn ordinal(self) -> Int<B> {
        let bits = Int::<B>(self.0);
        bits.lt(0).select(Int::from(i32::MIN) - bits, bits)
    }

    /// The float that has this [`ordinal`](Self::ordinal). With the two, a loop can carry a float,
    /// step to the next one, or bisect a range of them.
    pub fn from_ordinal(ordinal: Int<B>) -> Self {
        // The mapping is its own inverse.
        Self(Self(ordinal.0).ordinal().0)
    }
}

/// A plain number that has a run-time form: [`RuntimeFloat`] for `f32`, [`RuntimeBool`] for `bool`
/// and [`Int`] for the integers.
pub trait ScalarValue: Copy {
    /// The run-time form.
    type Runtime<B: Backend>: Copy;

    #[doc(hidden)]
    const IS_FLOAT: bool;

    #[doc(hidden)]
    fn to_raw(self) -> i64;

    #[doc(hidden)]
    fn runtime<B: Backend>(raw: B::Int) -> Self::Runtime<B>;
}

macro_rules! scalar_values {
    ($($type:ty: $runtime:ident, $is_float:literal, $to_raw:expr, $from_raw:expr;)*) => {$(
        impl ScalarValue for $type {
            type Runtime<B: Backend> = $runtime<B>;
            const IS_FLOAT: bool = $is_float;

            fn to_raw(self) -> i64 {
                $to_raw(self)
            }

            fn runtime<B: Backend>(raw: B::Int) -> $runtime<B> {
                $from_raw(raw)
            }
        }
    )*};
}

scalar_values! {
    f32: RuntimeFloat, true, |value: f32| value.to_bits().cast_signed().into(), RuntimeFloat;
    bool: RuntimeBool, false, i64::from, |raw| Int::<B>(raw).differs(0);
    i32: Int, false, i64::from, Int;
    i64: Int, false, i64::from, Int;
    usize: Int, false, |value| i64::try_from(value).unwrap_or(i64::MAX), Int;
}
