//! What the branches around a statement say about its integers.

use crate::{Interval, Node, Scalars, Value};
use tilepipe_tile::backend::Operation;
use tilepipe_tile::expr::Comparison;

/// How far into an expression a fact is looked for.
const DEPTH: usize = 4;

/// The condition of each enclosing branch, and whether it holds.
#[derive(Default)]
pub(super) struct Facts(pub(super) Vec<(Value, bool)>);

impl Facts {
    /// Bounds on `value` here.
    pub(super) fn interval(&self, scalars: &Scalars, value: Value) -> Interval {
        self.narrowed(scalars, value, if self.0.is_empty() { 0 } else { DEPTH })
    }

    fn narrowed(&self, scalars: &Scalars, value: Value, depth: usize) -> Interval {
        let derived = match scalars.node(value) {
            Node::Binary(operation, a, b) if depth > 0 => {
                let [a, b] = [a, b].map(|operand| self.narrowed(scalars, operand, depth - 1));
                Interval::apply(operation, a, b)
            }
            _ => Interval::ANY,
        };
        let stated = (self.0.iter()).filter_map(|&fact| stated(scalars, fact, value));
        stated
            .chain([derived])
            .fold(scalars.interval(value), |all, next| {
                let both = Interval::new(all.low.max(next.low), all.high.min(next.high));
                // Bounds that contradict each other belong to code that never runs.
                if both.low <= both.high { both } else { all }
            })
    }
}

/// The bound that a comparison of `value` with something else puts on it.
fn stated(scalars: &Scalars, (condition, holds): (Value, bool), value: Value) -> Option<Interval> {
    let Node::Binary(Operation::Compare(comparison), a, b) = scalars.node(condition) else {
        return None;
    };
    let (less, greater, gap) = match (comparison, holds) {
        (Comparison::Less, true) | (Comparison::GreaterOrEqual, false) => (a, b, 1),
        (Comparison::LessOrEqual, true) | (Comparison::Greater, false) => (a, b, 0),
        (Comparison::Greater, true) | (Comparison::LessOrEqual, false) => (b, a, 1),
        (Comparison::GreaterOrEqual, true) | (Comparison::Less, false) => (b, a, 0),
        (Comparison::Equal | Comparison::NotEqual, _) => return None,
    };
    if value == less {
        let most = scalars.interval(greater).high;
        // The end of `i64` stands for no bound, and must stay so.
        (most < i64::MAX).then(|| Interval::new(i64::MIN, most.saturating_sub(gap)))
    } else {
        let least = scalars.interval(less).low;
        (value == greater && least > i64::MIN)
            .then(|| Interval::new(least.saturating_add(gap), i64::MAX))
    }
}
