//! Whether the tasks of a loop keep to their own parts of a tensor.
//!
//! A core may keep state in a workspace or an in-out tensor from one task to the next, and its
//! accesses must then be ordered. But most tasks only touch their own tile, and ordering those
//! would stop one task's copies from overlapping the next one's.

use super::extent::Extent;
use crate::scalars::Assumptions;
use crate::{Level, Node, Scalars, Value, Variable};
use tilepipe_tile::backend::Operation::{Add, Div, Mul, Rem};
use tilepipe_tile::expr::Comparison::LessOrEqual;

/// Whether `accesses`, each with an extent for each axis, can be shown to share no element with
/// those of another `task`: the tile that holds them all gives the task's number back.
pub(super) fn are_disjoint(scalars: &mut Scalars, task: Variable, accesses: &[&[Extent]]) -> bool {
    let rank = accesses.iter().map(|axes| axes.len()).min().unwrap_or(0);
    let mut known = Vec::new();
    for axis in 0..rank {
        let extents: Vec<_> = accesses.iter().map(|axes| axes[axis]).collect();
        known.extend(tile_number(scalars, task, &extents));
    }
    // A quotient and a remainder give their dividend.
    let mut next = 0;
    while let Some(&number) = known.get(next) {
        if let Node::Binary(operation @ (Div | Rem), dividend, divisor) = scalars.node(number)
            && scalars.level(divisor) < Level::After(task)
        {
            let other = Node::Binary(if operation == Div { Rem } else { Div }, dividend, divisor);
            if known.iter().any(|&each| scalars.node(each) == other) {
                known.push(dividend);
            }
        }
        next += 1;
    }
    known.contains(&scalars.value_of(task))
}

/// The number of the tile that holds all `extents`, if they lie in one of an even grid.
fn tile_number(scalars: &mut Scalars, task: Variable, extents: &[Extent]) -> Option<Value> {
    let Extent::Between { start, .. } = extents[0] else {
        return None;
    };
    let of_task = Level::After(task);
    let (mut origin, mut offsets, mut terms) = (scalars.constant(0), Vec::new(), vec![start]);
    while let Some(term) = terms.pop() {
        match scalars.node(term) {
            _ if scalars.level(term) < of_task => origin = scalars.add(origin, term),
            Node::Binary(Add, a, b) => terms.extend([a, b]),
            _ if scalars.level(term) == of_task => offsets.push(term),
            _ => {}
        }
    }
    offsets.into_iter().find_map(|offset| {
        let (number, size) = match scalars.node(offset) {
            Node::Binary(Mul, a, b) if scalars.level(b) < of_task => (a, b),
            Node::Binary(Mul, a, b) if scalars.level(a) < of_task => (b, a),
            _ => (offset, scalars.constant(1)),
        };
        let first = scalars.add(origin, offset);
        let last = scalars.add(first, size);
        let mut is_at_most = |a, b| {
            let condition = scalars.compare(a, LessOrEqual, b);
            Assumptions::default().imply(scalars, condition)
        };
        let is_inside = |extent: &Extent| match *extent {
            Extent::Between { start, end, .. } => is_at_most(first, start) && is_at_most(end, last),
            Extent::Any | Extent::Before(_) => false,
        };
        extents.iter().all(is_inside).then_some(number)
    })
}
