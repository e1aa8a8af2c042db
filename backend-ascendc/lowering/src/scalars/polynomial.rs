//! Sums of products of values, in which equal terms cancel.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Sub};

use super::{Interval, Node, Scalars, Value};
use tilepipe_tile::backend::Operation;

/// How far an expression is multiplied out. Values are shared, so its size may double at each level.
const DEPTH: usize = 10;

/// A polynomial whose unknowns are the values that are not sums, differences or products.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Polynomial {
    /// The coefficient, never 0, of each sorted list of factors.
    terms: BTreeMap<Vec<Value>, i64>,
    /// A coefficient has left the range of `i64`, so nothing follows from it.
    pub(super) has_overflowed: bool,
}

impl From<i64> for Polynomial {
    fn from(constant: i64) -> Self {
        Self::default().with_term(Vec::new(), Some(constant))
    }
}

impl Polynomial {
    pub(super) fn of(scalars: &Scalars, value: Value) -> Self {
        Self::expanded(scalars, value, DEPTH)
    }

    fn expanded(scalars: &Scalars, value: Value, depth: usize) -> Self {
        let value = scalars.unaliased(value);
        let Interval { low, high } = scalars.interval(value);
        let of = |operand| Self::expanded(scalars, operand, depth - 1);
        match scalars.node(value) {
            _ if low == high => low.into(),
            _ if depth == 0 => Self::unknown(value),
            Node::Binary(Operation::Add, a, b) => of(a) + &of(b),
            Node::Binary(Operation::Sub, a, b) => of(a) - &of(b),
            Node::Binary(Operation::Mul, a, b) => &of(a) * &of(b),
            _ => Self::unknown(value),
        }
    }

    pub(super) fn unknown(value: Value) -> Self {
        Self::default().with_term(vec![value], Some(1))
    }

    /// The unknown that is defined last. All that it is computed from comes earlier.
    pub(super) fn last_unknown(&self, scalars: &Scalars) -> Option<Value> {
        let unknowns = self.terms.keys().flatten().copied();
        unknowns.max_by_key(|&value| (scalars.level(value), value))
    }

    /// `[slope, rest]`, such that this is `slope * unknown + rest`.
    pub(super) fn split(&self, unknown: Value) -> [Self; 2] {
        let [mut slope, mut rest] = [(); 2].map(|()| Self::default());
        for (factors, &coefficient) in &self.terms {
            let mut factors = factors.clone();
            match factors.binary_search(&unknown) {
                Ok(position) => {
                    factors.remove(position);
                    slope.terms.insert(factors, coefficient)
                }
                Err(_) => rest.terms.insert(factors, coefficient),
            };
        }
        [slope, rest]
    }

    pub(super) fn interval(&self, scalars: &Scalars) -> Interval {
        let times = |product, factor| Interval::apply(Operation::Mul, product, factor);
        let term = |(factors, &coefficient): (&Vec<Value>, &i64)| {
            let factors = factors.iter().map(|&factor| scalars.interval(factor));
            factors.fold(Interval::exactly(coefficient), times)
        };
        let plus = |sum, term| Interval::apply(Operation::Add, sum, term);
        self.terms.iter().map(term).fold(Interval::exactly(0), plus)
    }

    /// Adds a term. A coefficient of `None` is one that overflowed.
    fn with_term(mut self, factors: Vec<Value>, coefficient: Option<i64>) -> Self {
        let before = self.terms.remove(&factors).unwrap_or(0);
        match coefficient.and_then(|coefficient| coefficient.checked_add(before)) {
            Some(0) => {}
            Some(sum) => _ = self.terms.insert(factors, sum),
            None => self.has_overflowed = true,
        }
        self
    }

    fn with_multiple(mut self, other: &Self, times: i64) -> Self {
        self.has_overflowed |= other.has_overflowed;
        (other.terms.iter()).fold(self, |sum, (factors, coefficient)| {
            sum.with_term(factors.clone(), coefficient.checked_mul(times))
        })
    }
}

impl Add<&Self> for Polynomial {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        self.with_multiple(other, 1)
    }
}

impl Sub<&Self> for Polynomial {
    type Output = Self;

    fn sub(self, other: &Self) -> Self {
        self.with_multiple(other, -1)
    }
}

impl Add<i64> for Polynomial {
    type Output = Self;

    fn add(self, constant: i64) -> Self {
        self.with_term(Vec::new(), Some(constant))
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: Self) -> Polynomial {
        let mut product = Polynomial {
            has_overflowed: self.has_overflowed || other.has_overflowed,
            ..Polynomial::default()
        };
        for (own, a) in &self.terms {
            for (others, &b) in &other.terms {
                let mut factors = [&own[..], others].concat();
                factors.sort_unstable();
                product = product.with_term(factors, a.checked_mul(b));
            }
        }
        product
    }
}
