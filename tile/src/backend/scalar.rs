//! A backend's run-time integer.

use std::fmt;

use crate::expr::Comparison;

/// Arithmetic on two [`Scalar`]s. A condition is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`, rounded towards zero.
    Div,
    /// `a % b`, with the sign of `a`.
    Rem,
    /// `(a + b - 1) / b`
    DivCeil,
    /// The smaller value.
    Min,
    /// The larger value.
    Max,
    /// Both conditions hold.
    And,
    /// Either condition holds.
    Or,
    /// The comparison holds.
    Compare(Comparison),
}

/// A 64-bit integer, or a symbol for one.
pub trait Scalar: Copy + Send + Sync + fmt::Debug {
    /// A known value.
    fn constant(value: i64) -> Self;

    /// The value, unless it is a symbol.
    fn known(self) -> Option<i64>;

    /// Combines two values.
    fn apply(operation: Operation, a: Self, b: Self) -> Self;

    /// `then` if `condition` is not 0, else `otherwise`.
    fn select(condition: Self, then: Self, otherwise: Self) -> Self;

    /// The same value, with a name for emitted source.
    #[inline(always)]
    #[must_use]
    fn called(self, _name: &'static str) -> Self {
        self
    }
}

/// Saturates, and divides by zero to the lowest value, so that neither can wrap into bounds.
impl Scalar for i64 {
    #[inline(always)]
    fn constant(value: i64) -> Self {
        value
    }

    #[inline(always)]
    fn known(self) -> Option<i64> {
        Some(self)
    }

    #[inline(always)]
    fn apply(operation: Operation, a: Self, b: Self) -> Self {
        match operation {
            Operation::Add => a.saturating_add(b),
            Operation::Sub => a.saturating_sub(b),
            Operation::Mul => a.saturating_mul(b),
            Operation::Div => a.checked_div(b).unwrap_or(Self::MIN),
            Operation::Rem => a.checked_rem(b).unwrap_or(Self::MIN),
            Operation::DivCeil => a
                .saturating_add(b.saturating_sub(1))
                .checked_div(b)
                .unwrap_or(Self::MIN),
            Operation::Min => a.min(b),
            Operation::Max => a.max(b),
            Operation::And => (a != 0 && b != 0).into(),
            Operation::Or => (a != 0 || b != 0).into(),
            Operation::Compare(comparison) => comparison.holds(a, b).into(),
        }
    }

    #[inline(always)]
    fn select(condition: Self, then: Self, otherwise: Self) -> Self {
        if condition != 0 { then } else { otherwise }
    }
}
