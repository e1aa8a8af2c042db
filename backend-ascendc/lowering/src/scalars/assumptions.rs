//! What is known to hold at some point of a kernel, and what follows from it.

use super::polynomial::Polynomial;
use super::proof::Search;
use super::{Node, Scalars, Value};
use tilepipe_tile::backend::Operation::{And, Compare, Div, DivCeil, Max, Min, Mul, Or, Sub};
use tilepipe_tile::expr::Comparison;

/// A stack of conditions whose truth is known: from requirements, loops, branches and checks.
#[derive(Debug, Default)]
pub(crate) struct Assumptions {
    conditions: Vec<(Value, bool)>,
    /// The same, as far as they are inequalities. None of these is negative.
    pub(super) naturals: Vec<Polynomial>,
    /// What has been shown from them not to be negative.
    pub(super) proven: Vec<Polynomial>,
}

/// A height of [`Assumptions`] to go back to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark([usize; 3]);

/// A condition, taken apart.
enum Claim {
    /// Both conditions have this truth.
    Both([Value; 2], bool),
    /// One of them has.
    Either([Value; 2], bool),
    /// `low + gap <= high`
    Ordered {
        low: Value,
        gap: i64,
        high: Value,
    },
    Equal(Value, Value),
    Unequal(Value, Value),
    Opaque,
}

impl Claim {
    /// That `condition` has this `truth`.
    fn of(scalars: &Scalars, condition: Value, truth: bool) -> Self {
        use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        let Node::Binary(operation, a, b) = scalars.node(condition) else {
            return Self::Opaque;
        };
        let is_negation = scalars.as_constant(b) == Some(0)
            && matches!(scalars.node(a), Node::Binary(And | Or | Compare(_), ..));
        let ordered = |low, gap, high| Self::Ordered { low, gap, high };
        match (operation, truth) {
            (And, true) | (Or, false) => Self::Both([a, b], truth),
            (And, false) | (Or, true) => Self::Either([a, b], truth),
            (Compare(Equal), _) if is_negation => Self::of(scalars, a, !truth),
            (Compare(Equal), true) | (Compare(NotEqual), false) => Self::Equal(a, b),
            (Compare(Equal), false) | (Compare(NotEqual), true) => Self::Unequal(a, b),
            (Compare(Less), true) | (Compare(GreaterOrEqual), false) => ordered(a, 1, b),
            (Compare(LessOrEqual), true) | (Compare(Greater), false) => ordered(a, 0, b),
            (Compare(Greater), true) | (Compare(LessOrEqual), false) => ordered(b, 1, a),
            (Compare(GreaterOrEqual), true) | (Compare(Less), false) => ordered(b, 0, a),
            _ => Self::Opaque,
        }
    }
}

impl Assumptions {
    pub(crate) fn mark(&self) -> Mark {
        Mark([
            self.conditions.len(),
            self.naturals.len(),
            self.proven.len(),
        ])
    }

    /// Forgets what has been assumed since `mark`.
    pub(crate) fn retract(&mut self, Mark([conditions, naturals, proven]): Mark) {
        self.conditions.truncate(conditions);
        self.naturals.truncate(naturals);
        self.proven.truncate(proven);
    }

    pub(crate) fn assume(&mut self, scalars: &Scalars, condition: Value, truth: bool) {
        if self.conditions.contains(&(condition, truth)) {
            return;
        }
        self.conditions.push((condition, truth));
        // That may rule out one side of an earlier "or".
        for position in 0..self.conditions.len() {
            let (earlier, was_true) = self.conditions[position];
            if let Claim::Either([rest, ruled_out], wanted) = Claim::of(scalars, earlier, was_true)
                && self.conditions.contains(&(ruled_out, !wanted))
            {
                self.assume(scalars, rest, wanted);
            }
        }
        match Claim::of(scalars, condition, truth) {
            Claim::Both(parts, truth) => {
                (parts.into_iter()).for_each(|part| self.assume(scalars, part, truth));
            }
            Claim::Ordered { low, gap, high } => self.assume_order(scalars, low, gap, high),
            Claim::Equal(a, b) => {
                self.assume_order(scalars, a, 0, b);
                self.assume_order(scalars, b, 0, a);
            }
            Claim::Unequal(a, b) if scalars.is_at_most(b, a) => self.assume_order(scalars, b, 1, a),
            Claim::Either(..) | Claim::Unequal(..) | Claim::Opaque => {}
        }
    }

    /// Whether `condition` itself has been assumed to hold.
    pub(crate) fn include(&self, condition: Value) -> bool {
        self.conditions.contains(&(condition, true))
    }

    /// Whether `condition` can be shown to be 1. An answer of no may only mean that the proof is
    /// too hard.
    pub(crate) fn imply(&mut self, scalars: &Scalars, condition: Value) -> bool {
        self.settle(scalars, condition, true)
    }

    fn settle(&mut self, scalars: &Scalars, condition: Value, truth: bool) -> bool {
        if let Some(known) = scalars.as_constant(condition) {
            return (known != 0) == truth;
        }
        if self.conditions.contains(&(condition, truth)) {
            return true;
        }
        let mut is_ordered =
            |low, gap, high| Search::new(scalars, self).is_natural(&slack(scalars, low, gap, high));
        match Claim::of(scalars, condition, truth) {
            Claim::Ordered { low, gap, high } => is_ordered(low, gap, high),
            Claim::Equal(a, b) => is_ordered(a, 0, b) && is_ordered(b, 0, a),
            Claim::Unequal(a, b) => is_ordered(b, 1, a) || is_ordered(a, 1, b),
            Claim::Both(parts, truth) => {
                (parts.into_iter()).all(|part| self.settle(scalars, part, truth))
            }
            Claim::Either([a, b], truth) => [[a, b], [b, a]].into_iter().any(|[failed, other]| {
                let mark = self.mark();
                self.assume(scalars, failed, !truth);
                let is_settled = self.settle(scalars, other, truth);
                self.retract(mark);
                is_settled
            }),
            Claim::Opaque => false,
        }
    }

    /// Takes in `low + gap <= high`, and what that says about the parts of each.
    pub(super) fn assume_order(&mut self, scalars: &Scalars, low: Value, gap: i64, high: Value) {
        self.naturals.push(slack(scalars, low, gap, high));
        if let Node::Binary(Max, a, b) = scalars.node(low) {
            self.assume_order(scalars, a, gap, high);
            self.assume_order(scalars, b, gap, high);
        }
        let least = scalars.interval(low).low.saturating_add(gap);
        match scalars.node(high) {
            Node::Binary(Min, a, b) => {
                self.assume_order(scalars, low, gap, a);
                self.assume_order(scalars, low, gap, b);
            }
            Node::Binary(Max, a, b) if scalars.interval(b).high < least => {
                self.assume_order(scalars, low, gap, a);
            }
            Node::Binary(Sub, a, b) if scalars.as_constant(low).is_some() => {
                self.assume_order(scalars, b, least, a);
            }
            // A loop runs only if every factor of its count is positive.
            Node::Binary(operation @ (Mul | Div | DivCeil), a, b)
                if (scalars.as_constant(low), gap) == (Some(0), 1)
                    && scalars.interval(b).low >= 0 =>
            {
                self.assume_order(scalars, low, gap, a);
                if operation == Mul {
                    self.assume_order(scalars, low, gap, b);
                }
            }
            _ => {}
        }
    }
}

/// `high - low - gap`
fn slack(scalars: &Scalars, low: Value, gap: i64, high: Value) -> Polynomial {
    Polynomial::of(scalars, high) - &Polynomial::of(scalars, low) - &gap.into()
}
