//! Shows that a polynomial is not negative, by replacing its unknowns with their bounds, the last
//! defined first. This is Fourier-Motzkin elimination, led by the goal.

use super::polynomial::Polynomial;
use super::{Assumptions, Interval, Node, Scalars, Value};
use tilepipe_tile::backend::Operation::{Div, DivCeil, Max, Min, Rem};

/// The eliminations after which a search gives up, and leaves its goal to a run-time check.
const MOST_STEPS: usize = 200;

/// An interval's end beyond this is taken for no bound.
const LARGEST_BOUND: u64 = 1 << 40;

pub(super) struct Search<'a> {
    scalars: &'a Scalars,
    assumptions: &'a mut Assumptions,
    steps: usize,
}

impl<'a> Search<'a> {
    pub(super) fn new(scalars: &'a Scalars, assumptions: &'a mut Assumptions) -> Self {
        Self {
            scalars,
            assumptions,
            steps: 0,
        }
    }

    /// Whether `goal >= 0` can be shown.
    pub(super) fn is_natural(&mut self, goal: &Polynomial) -> bool {
        if self.is_plainly_natural(goal) || self.assumptions.proven.contains(goal) {
            return true;
        }
        let is_hopeless = goal.has_overflowed || goal.interval(self.scalars).high < 0;
        let Some(unknown) = goal.last_unknown(self.scalars).filter(|_| !is_hopeless) else {
            return false;
        };
        self.steps += 1;
        let holds = self.steps <= MOST_STEPS
            && (self.by_bounds(goal, unknown) || self.by_cases(goal, unknown));
        // The signs of a division's operands are needed again and again.
        if holds {
            self.assumptions.proven.push(goal.clone());
        }
        holds
    }

    fn is_plainly_natural(&self, goal: &Polynomial) -> bool {
        !goal.has_overflowed && goal.interval(self.scalars).low >= 0
    }

    /// Cancels `unknown` against each inequality that bounds it from the side that matters.
    fn by_bounds(&mut self, goal: &Polynomial, unknown: Value) -> bool {
        let [slope, _] = goal.split(unknown);
        let mut signs = [1, -1].map(Polynomial::from).into_iter();
        let Some(sign) = signs.find(|sign| self.is_natural(&(sign * &slope))) else {
            return false;
        };
        let slope = &sign * &slope;
        let mut bounds = self.bounds_of(unknown);
        let assumed = self.assumptions.naturals.iter().rev();
        let assumed = assumed.filter(|bound| bound.last_unknown(self.scalars) == Some(unknown));
        bounds.extend(assumed.cloned());
        let mut goals = Vec::new();
        for bound in bounds {
            let weight = &sign * &bound.split(unknown)[0];
            let simpler = if weight == slope {
                goal.clone() - &bound
            } else if self.is_natural(&(weight.clone() + -1)) {
                // The goal is a whole number, so it is enough that it exceeds -1.
                &weight * &(goal.clone() + 1) - &(&slope * &bound) + -1
            } else {
                continue;
            };
            if self.is_plainly_natural(&simpler) {
                return true;
            }
            if !goals.contains(&simpler) {
                goals.push(simpler);
            }
        }
        goals.iter().any(|goal| self.is_natural(goal))
    }

    /// Tries each of the two values that `unknown` chooses between.
    fn by_cases(&mut self, goal: &Polynomial, unknown: Value) -> bool {
        let (scalars, [slope, rest]) = (self.scalars, goal.split(unknown));
        let node = scalars.node(unknown);
        let (Node::Binary(Min | Max, a, b) | Node::Select(_, a, b)) = node else {
            return false;
        };
        [(a, b, true), (b, a, false)]
            .into_iter()
            .all(|(chosen, other, truth)| {
                let mark = self.assumptions.mark();
                match node {
                    Node::Select(condition, ..) => {
                        self.assumptions.assume(scalars, condition, truth)
                    }
                    Node::Binary(Min, ..) => {
                        self.assumptions.assume_order(scalars, chosen, 0, other)
                    }
                    _ => self.assumptions.assume_order(scalars, other, 0, chosen),
                }
                let holds = self.is_natural(&(&slope * &Polynomial::of(scalars, chosen) + &rest));
                self.assumptions.retract(mark);
                holds
            })
    }

    /// Polynomials in `unknown` that its definition keeps from being negative.
    fn bounds_of(&mut self, unknown: Value) -> Vec<Polynomial> {
        let scalars = self.scalars;
        let of = |value| Polynomial::of(scalars, value);
        let own = Polynomial::unknown(unknown);
        let mut bounds =
            Vec::from_iter((scalars.entry(unknown).below).map(|end| of(end) - &own + -1));
        match scalars.node(unknown) {
            // What else is known of these follows from their cases.
            Node::Binary(Min, a, b) => return [a, b].map(|each| of(each) - &own).into(),
            Node::Binary(Max, a, b) => return [a, b].map(|each| own.clone() - &of(each)).into(),
            Node::Binary(operation @ (Div | DivCeil), a, b) if self.is_natural(&(of(b) + -1)) => {
                let dividend = match operation {
                    Div => of(a),
                    _ => of(a) + &of(b) + -1,
                };
                let multiple = &own * &of(b);
                // Rounding is towards zero, so a negative dividend lies below the multiple.
                if self.is_natural(&dividend) {
                    bounds.extend([dividend.clone() - &multiple, own.clone()]);
                }
                bounds.push(multiple + &of(b) + -1 - &dividend);
            }
            Node::Binary(Rem, a, b) if self.is_natural(&(of(b) + -1)) => {
                bounds.push(of(b) - &own + -1);
                if self.is_natural(&of(a)) {
                    bounds.extend([of(a) - &own, own.clone()]);
                }
            }
            _ => {}
        }
        let Interval { low, high } = scalars.interval(unknown);
        let is_bound = |end: i64| end.unsigned_abs() <= LARGEST_BOUND;
        bounds.extend(is_bound(low).then(|| own.clone() + -low));
        bounds.extend(is_bound(high).then(|| Polynomial::from(high) - &own));
        bounds
    }
}
