//! Integers whose value is known only when the kernel runs.

use std::fmt;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Not, Rem, Sub};

use crate::backend::{Operation, Scalar};
use crate::expr::{Comparison, RuntimeFloat};
use crate::{Backend, always_copy};

/// A 64-bit integer known only at run time: a number on the CPU, a symbol in emitted source.
///
/// It has arithmetic but no `PartialOrd`, so a Rust `if` cannot depend on it. Compare with
/// [`lt`](Self::lt) and its kin, and branch with [`Core::when`](crate::Core::when). Division rounds
/// towards zero. Dividing by zero or overflowing gives an unspecified value, never a panic.
pub struct Int<B: Backend>(pub(crate) B::Int);

/// A condition known only at run time. Branch on it with [`Core::when`](crate::Core::when).
pub struct RuntimeBool<B: Backend>(pub(crate) B::Int);

always_copy!([B: Backend] Int<B>);
always_copy!([B: Backend] RuntimeBool<B>);

impl<B: Backend> Int<B> {
    fn apply(self, operation: Operation, other: impl Into<Self>) -> B::Int {
        B::Int::apply(operation, self.0, other.into().0)
    }

    /// The smaller value.
    pub fn min(self, other: impl Into<Self>) -> Self {
        Self(self.apply(Operation::Min, other))
    }

    /// The larger value.
    pub fn max(self, other: impl Into<Self>) -> Self {
        Self(self.apply(Operation::Max, other))
    }

    /// At least `low`, then at most `high`.
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// Division that rounds up, for values that are not negative.
    pub fn div_ceil(self, divisor: impl Into<Self>) -> Self {
        Self(self.apply(Operation::DivCeil, divisor))
    }

    /// The same value. If emitted source needs a variable for it, that gets this name.
    #[must_use]
    pub fn called(self, name: &'static str) -> Self {
        Self(self.0.called(name))
    }

    /// Compares with `other`.
    pub fn compare(self, comparison: Comparison, other: impl Into<Self>) -> RuntimeBool<B> {
        RuntimeBool(self.apply(Operation::Compare(comparison), other))
    }
}

macro_rules! comparisons {
    ($($method:ident $comparison:ident $doc:literal)*) => {
        comparisons!(Int: $($method $comparison $doc)*);
        comparisons!(RuntimeFloat: $($method $comparison $doc)*);
    };
    ($type:ident: $($method:ident $comparison:ident $doc:literal)*) => {
        impl<B: Backend> $type<B> {$(
            #[doc = $doc]
            pub fn $method(self, other: impl Into<Self>) -> RuntimeBool<B> {
                self.compare(Comparison::$comparison, other)
            }
        )*}
    };
}

comparisons! {
    lt Less "`self < other`"
    le LessOrEqual "`self <= other`"
    gt Greater "`self > other`"
    ge GreaterOrEqual "`self >= other`"
    equals Equal "`self == other`"
    differs NotEqual "`self != other`"
}

macro_rules! operators {
    ($type:ident: $($operator:ident $method:ident $operation:ident)*) => {$(
        impl<B: Backend, R: Into<Self>> $operator<R> for $type<B> {
            type Output = Self;

            fn $method(self, right: R) -> Self {
                Self(B::Int::apply(Operation::$operation, self.0, right.into().0))
            }
        }
    )*};
}

operators!(Int: Add add Add Sub sub Sub Mul mul Mul Div div Div Rem rem Rem);
operators!(RuntimeBool: BitAnd bitand And BitOr bitor Or);

// For `usize` alone: with a second integer type, the compiler could not infer that of `2 * n`.
macro_rules! constant_on_the_left {
    ($($operator:ident $method:ident)*) => {$(
        impl<B: Backend> $operator<Int<B>> for usize {
            type Output = Int<B>;

            fn $method(self, right: Int<B>) -> Int<B> {
                Int::from(self).$method(right)
            }
        }
    )*};
}

constant_on_the_left!(Add add Sub sub Mul mul Div div Rem rem);

macro_rules! constants {
    ($($source:ty)*) => {$(
        impl<B: Backend> From<$source> for Int<B> {
            fn from(value: $source) -> Self {
                Self(B::Int::constant(i64::try_from(value).unwrap_or(i64::MAX)))
            }
        }
    )*};
}

constants!(usize i32 i64);

impl<B: Backend> fmt::Debug for Int<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<B: Backend> RuntimeBool<B> {
    /// `then` if the condition holds, else `otherwise`.
    pub fn select(self, then: impl Into<Int<B>>, otherwise: impl Into<Int<B>>) -> Int<B> {
        Int(B::Int::select(self.0, then.into().0, otherwise.into().0))
    }
}

impl<B: Backend> From<bool> for RuntimeBool<B> {
    fn from(value: bool) -> Self {
        Self(B::Int::constant(value.into()))
    }
}

impl<B: Backend> Not for RuntimeBool<B> {
    type Output = Self;

    fn not(self) -> Self {
        Int::<B>(self.0).equals(0)
    }
}

/// Rows and columns: `[rows, cols]`, or `(rows, cols)` to mix constants with run-time values.
pub trait IntoShape<B: Backend> {
    /// The two lengths.
    fn into_shape(self) -> [Int<B>; 2];
}

impl<B: Backend, X: Into<Int<B>>> IntoShape<B> for [X; 2] {
    fn into_shape(self) -> [Int<B>; 2] {
        self.map(Into::into)
    }
}

impl<B: Backend, X: Into<Int<B>>, Y: Into<Int<B>>> IntoShape<B> for (X, Y) {
    fn into_shape(self) -> [Int<B>; 2] {
        [self.0.into(), self.1.into()]
    }
}
