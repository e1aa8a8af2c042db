//! What is defined, and known to hold, at the point being recorded.

use std::collections::{HashMap, HashSet};

use crate::recorded::Work;
use crate::scalars::{Assumptions, Mark};
use crate::{Node, Scalars, Statement, Tile, Value};
use tilepipe_tile::backend::TileId;

/// One list of statements that is still being recorded.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) statements: Vec<Statement<Work>>,
    /// The variables that end with it.
    pub(super) variables: Vec<Value>,
    pub(super) tiles: HashMap<TileId, Tile>,
    /// The shapes of the tiles that it has allocated, or that a pipeline's producer has for it.
    pub(super) allocated: HashMap<TileId, [Value; 2]>,
    /// It can never run, so its numbers need not make sense.
    pub(super) is_unreachable: bool,
}

/// The open scopes, outermost first.
#[derive(Default)]
pub(super) struct Scopes {
    /// Each with what was assumed before it.
    open: Vec<(Scope, Mark)>,
    pub(super) assumptions: Assumptions,
    /// Leaves that have no meaning here.
    ended: HashSet<Value>,
    /// Whether each of the first values depends on one of those.
    is_tainted: Vec<bool>,
}

impl Scopes {
    pub(super) fn open(&mut self, scope: Scope) {
        self.open.push((scope, self.assumptions.mark()));
    }

    pub(super) fn close(&mut self) -> Vec<Statement<Work>> {
        let (scope, mark) = self.open.pop().unwrap_or_default();
        self.assumptions.retract(mark);
        scope.variables.iter().for_each(|&value| self.end(value));
        scope.statements
    }

    pub(super) fn innermost(&mut self) -> &mut Scope {
        &mut self.open.last_mut().expect("cores exist only in a phase").0
    }

    pub(super) fn end(&mut self, leaf: Value) {
        self.ended.insert(leaf);
        self.is_tainted.truncate(leaf.index());
    }

    pub(super) fn revive(&mut self, leaf: Value) {
        self.ended.remove(&leaf);
        self.is_tainted.truncate(leaf.index());
    }

    /// Whether all that `value` depends on is defined here.
    pub(super) fn defines(&mut self, scalars: &Scalars, value: Value) -> bool {
        for next in scalars
            .values()
            .take(value.index() + 1)
            .skip(self.is_tainted.len())
        {
            let is_tainted = match scalars.node(next) {
                Node::Variable(_) | Node::Core(_) => self.ended.contains(&next),
                node => node
                    .operands()
                    .any(|operand| self.is_tainted[operand.index()]),
            };
            self.is_tainted.push(is_tainted);
        }
        !self.is_tainted[value.index()]
    }

    pub(super) fn tile(&self, id: TileId) -> Option<Tile> {
        let mut outwards = self.open.iter().rev();
        outwards.find_map(|(scope, _)| scope.tiles.get(&id).copied())
    }

    /// The shape that `id` was allocated with, if that is known here.
    pub(super) fn allocated_shape(&mut self, scalars: &Scalars, id: TileId) -> Option<[Value; 2]> {
        let Some(&shape) = self.innermost().allocated.get(&id) else {
            // A loop or a branch replaces an older tile, so `id` may stand for others too.
            for (scope, _) in &mut self.open {
                scope.allocated.retain(|other, _| other.buffer != id.buffer);
            }
            return None;
        };
        shape
            .iter()
            .all(|&length| self.defines(scalars, length))
            .then_some(shape)
    }

    pub(super) fn is_unreachable(&self) -> bool {
        self.open.iter().any(|(scope, _)| scope.is_unreachable)
    }
}
