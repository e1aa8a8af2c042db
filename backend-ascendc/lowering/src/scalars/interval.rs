//! Bounds on integers.

use tilepipe_tile::backend::Operation;
use tilepipe_tile::expr::Comparison;

/// The least and the greatest that a value can be. The ends of `i64` stand for no bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The least.
    pub low: i64,
    /// The greatest.
    pub high: i64,
}

impl Interval {
    pub(crate) const ANY: Self = Self::new(i64::MIN, i64::MAX);
    pub(crate) const NATURAL: Self = Self::new(0, i64::MAX);
    pub(crate) const I32: Self = Self::new(i32::MIN as i64, i32::MAX as i64);

    pub(crate) const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    pub(crate) const fn exactly(value: i64) -> Self {
        Self::new(value, value)
    }

    /// Whether all of it lies in `low..=high`.
    pub fn is_within(self, low: i64, high: i64) -> bool {
        low <= self.low && self.high <= high
    }

    pub(crate) fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// Bounds on the result. That of dividing by 0 is unspecified, so it is left out.
    pub(crate) fn apply(operation: Operation, a: Self, b: Self) -> Self {
        let corners = |combine: fn(i64, i64) -> i64, b: Self| {
            let with = |x| Self::exactly(combine(x, b.low)).hull(Self::exactly(combine(x, b.high)));
            with(a.low).hull(with(a.high))
        };
        let divisor = Self::new(b.low.max(1), b.high.max(1));
        match operation {
            Operation::Add => corners(i64::saturating_add, b),
            Operation::Sub => corners(i64::saturating_sub, b),
            Operation::Mul => corners(i64::saturating_mul, b),
            Operation::Min => corners(i64::min, b),
            Operation::Max => corners(i64::max, b),
            Operation::Div if b.low >= 0 => corners(|a, b| a / b, divisor),
            Operation::DivCeil if b.low >= 0 => corners(quotient_rounded_up, divisor),
            Operation::Rem if b.low >= 0 => {
                let most = divisor.high - 1;
                Self::new(a.low.clamp(-most, 0), a.high.clamp(0, most))
            }
            Operation::Div | Operation::DivCeil | Operation::Rem => Self::ANY,
            Operation::And | Operation::Or => Self::new(0, 1),
            Operation::Compare(comparison) => a
                .decides(comparison, b)
                .map_or(Self::new(0, 1), |holds| Self::exactly(holds.into())),
        }
    }

    /// The result of the comparison, if it is the same for all values.
    pub(crate) fn decides(self, comparison: Comparison, other: Self) -> Option<bool> {
        if matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
            let are_apart = self.high < other.low || other.high < self.low;
            let are_same = self == other && self.low == self.high;
            return (are_apart || are_same)
                .then_some(are_same == (comparison == Comparison::Equal));
        }
        let verdict = comparison.holds(self.low, other.high);
        (verdict == comparison.holds(self.high, other.low)).then_some(verdict)
    }
}

fn quotient_rounded_up(a: i64, b: i64) -> i64 {
    ((i128::from(a) + i128::from(b) - 1) / i128::from(b)) as i64
}
