//! Making values: constant folding, identities, and what requirements imply.

use std::collections::HashMap;

use super::{Entry, Interval, Level, Node, Scalars, Value, Variable};
use tilepipe_tile::backend::{Operation, Scalar};
use tilepipe_tile::expr::Comparison;

use Operation::{Add, And, Compare, Div, DivCeil, Max, Min, Mul, Or, Rem, Sub};

/// A [`Value`], or a number to make one from.
pub trait IntoValue: Copy {
    fn into_value(self, scalars: &mut Scalars) -> Value;
}

impl IntoValue for Value {
    fn into_value(self, scalars: &mut Scalars) -> Value {
        scalars.simplest(self)
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl IntoValue for $number {
            fn into_value(self, scalars: &mut Scalars) -> Value {
                scalars.constant(i64::try_from(self).unwrap_or(i64::MAX))
            }
        }
    )*};
}

numbers!(usize i32 i64);

macro_rules! shorthands {
    ($($method:ident $operation:ident)*) => {
        impl Scalars {$(
            pub(crate) fn $method(&mut self, a: impl IntoValue, b: impl IntoValue) -> Value {
                self.apply($operation, a, b)
            }
        )*}
    };
}

shorthands!(add Add sub Sub mul Mul div Div rem Rem div_ceil DivCeil min Min max Max and And or Or);

impl Scalars {
    pub(crate) fn value(&mut self, value: impl IntoValue) -> Value {
        value.into_value(self)
    }

    pub(crate) fn compare(
        &mut self,
        a: impl IntoValue,
        comparison: Comparison,
        b: impl IntoValue,
    ) -> Value {
        self.apply(Compare(comparison), a, b)
    }

    /// The least multiple of `step` that is not below `value`.
    pub(crate) fn round_up(&mut self, value: impl IntoValue, step: usize) -> Value {
        let steps = self.div_ceil(value, step);
        self.mul(steps, step)
    }

    pub(crate) fn apply(
        &mut self,
        operation: Operation,
        a: impl IntoValue,
        b: impl IntoValue,
    ) -> Value {
        let (mut a, mut b) = (self.value(a), self.value(b));
        if let (Some(a), Some(b)) = (self.as_constant(a), self.as_constant(b)) {
            return self.constant(i64::apply(operation, a, b));
        }
        let commutes = matches!(operation, Add | Mul | Min | Max | And | Or);
        let is_reversed = self.known.contains_key(&Node::Binary(operation, b, a));
        if commutes && (self.as_constant(a).is_some() || is_reversed) {
            (a, b) = (b, a);
        }
        let simpler = self
            .as_constant(b)
            .and_then(|constant| self.with_constant(operation, a, constant))
            .or_else(|| self.by_identity(operation, a, b));
        simpler.unwrap_or_else(|| self.binary(operation, a, b))
    }

    pub(crate) fn select(
        &mut self,
        condition: Value,
        then: impl IntoValue,
        otherwise: impl IntoValue,
    ) -> Value {
        let (condition, a, b) = (
            self.value(condition),
            self.value(then),
            self.value(otherwise),
        );
        match self.as_constant(condition) {
            Some(0) => b,
            Some(_) => a,
            None if a == b => a,
            None => {
                let interval = self.interval(a).hull(self.interval(b));
                let zeros = self.entry(a).zeros.min(self.entry(b).zeros);
                self.composite(Node::Select(condition, a, b), interval, zeros, None)
            }
        }
    }

    /// `value`, with `replacement` in place of `variable`.
    pub(crate) fn substitute(
        &mut self,
        value: Value,
        variable: Variable,
        replacement: Value,
    ) -> Value {
        let mut replaced = HashMap::from([(self.value_of(variable), replacement)]);
        for old in (self.value_of(variable).0..=value.0).map(Value) {
            let (node, new) = (self.node(old), |it| *replaced.get(&it).unwrap_or(&it));
            let new = match node {
                _ if !node.operands().any(|it| replaced.contains_key(&it)) => continue,
                Node::Binary(operation, a, b) => self.apply(operation, new(a), new(b)),
                Node::Select(condition, a, b) => self.select(new(condition), new(a), new(b)),
                _ => continue,
            };
            replaced.insert(old, new);
        }
        *replaced.get(&value).unwrap_or(&value)
    }

    /// Takes in a requirement on host values. Only values made from now on rely on it, so earlier
    /// requirements stay checkable.
    pub(crate) fn assume(&mut self, found: Value, comparison: Comparison, wanted: Value) {
        let bound = self.interval(wanted);
        let interval = &mut self.entries[found.index()].interval;
        let (low, high) = match comparison {
            Comparison::Less => (i64::MIN, bound.high.saturating_sub(1)),
            Comparison::LessOrEqual => (i64::MIN, bound.high),
            Comparison::Greater => (bound.low.saturating_add(1), i64::MAX),
            Comparison::GreaterOrEqual => (bound.low, i64::MAX),
            Comparison::Equal => (bound.low, bound.high),
            Comparison::NotEqual => return,
        };
        let narrowed = Interval::new(interval.low.max(low), interval.high.min(high));
        if narrowed.low > narrowed.high {
            return;
        }
        *interval = narrowed;
        if comparison == Comparison::Equal && found != wanted {
            self.entries[wanted.index()].interval = narrowed;
            self.aliases.insert(found.max(wanted), found.min(wanted));
        }
    }

    /// Whether `a <= b` can be shown.
    pub(crate) fn is_at_most(&self, a: Value, b: Value) -> bool {
        self.proves_at_most(a, b, 5)
    }

    fn proves_at_most(&self, a: Value, b: Value, depth: usize) -> bool {
        if a == b || self.interval(a).high <= self.interval(b).low || self.entry(a).below == Some(b)
        {
            return true;
        }
        let holds = |a, b| depth > 0 && self.proves_at_most(a, b, depth - 1);
        let is_natural = |value| self.interval(value).low >= 0;
        let by_left = match self.node(a) {
            Node::Binary(Min, x, y) => holds(x, b) || holds(y, b),
            Node::Binary(Max, x, y) => holds(x, b) && holds(y, b),
            Node::Binary(Sub, x, y) => match self.node(b) {
                Node::Binary(Sub, z, same) if same == y => holds(x, z),
                _ => is_natural(y) && holds(x, b),
            },
            _ => false,
        };
        by_left
            || match self.node(b) {
                Node::Binary(Max, x, y) => holds(a, x) || holds(a, y),
                Node::Binary(Min, x, y) => holds(a, x) && holds(a, y),
                Node::Binary(Add, x, y) => is_natural(y) && holds(a, x),
                _ => false,
            }
    }

    /// The earliest value that requirements have made equal to `value`.
    pub(super) fn unaliased(&self, mut value: Value) -> Value {
        while let Some(&earlier) = self.aliases.get(&value) {
            value = earlier;
        }
        value
    }

    fn simplest(&mut self, value: Value) -> Value {
        let value = self.unaliased(value);
        let Interval { low, high } = self.interval(value);
        if low == high {
            self.constant(low)
        } else {
            value
        }
    }

    fn with_constant(&mut self, operation: Operation, a: Value, constant: i64) -> Option<Value> {
        let inner = match self.node(a) {
            Node::Binary(inner, x, y) => self.as_constant(y).map(|y| (inner, x, y)),
            _ => None,
        };
        let interval = self.interval(a);
        Some(match (operation, constant, inner) {
            (Add | Sub, 0, _) | (Mul | Div | DivCeil, 1, _) => a,
            (Mul | And, 0, _) | (Rem, 1, _) => self.constant(0),
            (And, _, _) | (Or, 0, _) if interval.is_within(0, 1) => a,
            (Or, 1.., _) => self.constant(1),
            (Add, ..0, _) => self.sub(a, constant.checked_neg()?),
            (Add, _, Some((Add, x, y))) => self.add(x, y.checked_add(constant)?),
            (Add, _, Some((Sub, x, y))) => self.add(x, constant.checked_sub(y)?),
            (Sub, _, Some((Add, x, y))) => self.add(x, y.checked_sub(constant)?),
            (Mul, _, Some((Mul, x, y))) => self.mul(x, y.checked_mul(constant)?),
            (Min, _, Some((Min, x, y))) => self.min(x, y.min(constant)),
            (Div, 1.., Some((Mul, x, y))) if y % constant == 0 => self.mul(x, y / constant),
            (DivCeil, 1.., Some((Mul, x, y))) if y % constant == 0 && interval.low >= 0 => {
                self.mul(x, y / constant)
            }
            (Rem, 1.., _) if interval.is_within(0, constant - 1) => a,
            (Rem, 1.., _)
                if constant.count_ones() == 1 && self.is_multiple_of(a, constant as usize) =>
            {
                self.constant(0)
            }
            _ => return None,
        })
    }

    fn by_identity(&mut self, operation: Operation, a: Value, b: Value) -> Option<Value> {
        let is_below = self.entry(a).below == Some(b);
        Some(match (operation, self.node(a), self.node(b)) {
            (Sub, ..) if a == b => self.constant(0),
            (Sub, Node::Binary(Add, x, y), _) if x == b => y,
            (Sub, Node::Binary(Add, x, y), _) if y == b => x,
            (Add, _, Node::Binary(Sub, x, y)) if y == a => x,
            (Add, Node::Binary(Sub, x, y), _) if y == b => x,
            (Min, ..) if self.is_at_most(a, b) => a,
            (Min, ..) if self.is_at_most(b, a) => b,
            (Min, Node::Binary(Min, x, y), _) if self.is_at_most(b, y) => self.min(x, b),
            (Max, ..) if self.is_at_most(a, b) => b,
            (Max, ..) if self.is_at_most(b, a) => a,
            (Rem, ..) if is_below => a,
            (Div, ..) if is_below => self.constant(0),
            (Div | DivCeil, ..) if self.interval(b).is_within(0, 1) => a,
            (Div | Rem, Node::Constant(0), _) => a,
            (And | Or, ..) if a == b && self.interval(a).is_within(0, 1) => a,
            (Compare(comparison), ..) if a == b => self.constant(comparison.holds(0, 0).into()),
            (Compare(Comparison::Less), ..) if is_below => self.constant(1),
            (Compare(Comparison::Less), _, Node::Binary(Add, x, y))
                if x == a && self.interval(y).low > 0 =>
            {
                self.constant(1)
            }
            (Compare(Comparison::LessOrEqual), ..) if self.is_at_most(a, b) => self.constant(1),
            _ => return None,
        })
    }

    fn binary(&mut self, operation: Operation, a: Value, b: Value) -> Value {
        let mut interval = Interval::apply(operation, self.interval(a), self.interval(b));
        if operation == Sub && self.is_start_of_tile(b, a) {
            interval.low = interval.low.max(1).min(interval.high);
        } else if operation == Sub && self.is_at_most(b, a) {
            interval.low = interval.low.max(0).min(interval.high);
        }
        if operation == DivCeil && self.interval(a).low >= 0 && self.is_at_most(a, b) {
            interval.high = interval.high.min(1);
        }
        let [left, right] = [a, b].map(|value| self.entry(value).zeros);
        let zeros = match operation {
            Add | Sub | Min | Max | Rem => left.min(right),
            Mul => (left + right).min(i64::BITS),
            _ => 0,
        };
        let below = match operation {
            Rem if self.interval(a).low >= 0 && self.interval(b).low >= 0 => Some(b),
            Div => self.bound_of_quotient(a, b),
            _ => None,
        };
        self.composite(Node::Binary(operation, a, b), interval, zeros, below)
    }

    /// If `a` is below `x * b`, then `a / b` is below `x`.
    fn bound_of_quotient(&self, a: Value, b: Value) -> Option<Value> {
        let bound = self.entry(a).below.filter(|_| self.interval(b).low >= 0)?;
        match self.node(bound) {
            Node::Binary(Mul, x, y) if y == b => Some(x),
            Node::Binary(Mul, x, y) if x == b => Some(y),
            _ => None,
        }
    }

    /// Whether `start` is `i * size` for an `i` below `length.div_ceil(size)`, so that at least one
    /// element follows it.
    fn is_start_of_tile(&self, start: Value, length: Value) -> bool {
        let counts_tiles = |index: Value, size| {
            let bound = self.entry(index).below.map(|bound| self.node(bound));
            bound == Some(Node::Binary(DivCeil, length, size)) && self.interval(size).low >= 0
        };
        self.entry(start).below == Some(length)
            || matches!(self.node(start), Node::Binary(Mul, x, y) if counts_tiles(x, y) || counts_tiles(y, x))
    }

    fn composite(
        &mut self,
        node: Node,
        interval: Interval,
        zeros: u32,
        below: Option<Value>,
    ) -> Value {
        let operands = || node.operands().map(|operand| self.entry(operand));
        let level = operands().map(|entry| entry.level).max();
        let value = self.intern(Entry {
            node,
            level: level.unwrap_or(Level::Constant),
            interval,
            zeros,
            is_data: operands().any(|entry| entry.is_data),
            below,
        });
        self.simplest(value)
    }
}
