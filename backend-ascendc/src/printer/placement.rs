//! Which integers get a variable, and before which statement.

use std::collections::{BTreeMap, BTreeSet};

use tilepipe_lowering::{Level, Node, Scalars, Value};
use tilepipe_tile::backend::Operation;

use super::hints::Hints;

/// The most operators that one expression may have.
const LARGEST: usize = 6;

/// A statement of a function: for each block that it lies in, from the outermost, the block's
/// number and that of the statement. Both count up through the function.
#[derive(Clone, Debug, Default)]
pub(super) struct Position(pub(super) Vec<(usize, usize)>);

impl Position {
    pub(super) fn statement(&self) -> usize {
        self.0.last().map_or(0, |&(_, statement)| statement)
    }

    /// The last statement before which a declaration is in scope at both positions.
    pub(super) fn covering(&self, other: &Self) -> Self {
        let pairs = self.0.iter().zip(&other.0);
        let shared = pairs.take_while(|(mine, theirs)| mine.0 == theirs.0);
        Self(shared.map(|(&mine, &theirs)| mine.min(theirs)).collect())
    }
}

/// How often a value is printed, and a position that covers all those places.
#[derive(Clone, Debug)]
struct Demand {
    count: usize,
    position: Position,
}

/// Where a function's statements use values.
#[derive(Debug, Default)]
pub(super) struct Uses(BTreeMap<Value, Demand>);

#[derive(Debug, Default)]
pub(super) struct Placement {
    /// By statement, the values to declare before it, operands first.
    declarations: BTreeMap<usize, BTreeSet<Value>>,
    used: BTreeSet<Value>,
}

impl Uses {
    pub(super) fn add(&mut self, value: Value, position: &Position, count: usize) {
        let demand = self.0.entry(value).or_insert_with(|| Demand {
            count: 0,
            position: position.clone(),
        });
        demand.count += count;
        demand.position = demand.position.covering(position);
    }

    /// Declares what is used twice, what the author named, and parts of long expressions. A value
    /// that `is_given` needs no computing.
    pub(super) fn place(
        mut self,
        scalars: &Scalars,
        hints: &Hints,
        is_given: impl Fn(Value) -> bool,
    ) -> Placement {
        let mut placement = Placement::default();
        let mut inlined = BTreeMap::new();
        // Operands have lower numbers, so each value's demand is complete when its turn comes.
        while let Some((
            value,
            Demand {
                mut count,
                position,
            },
        )) = self.0.pop_last()
        {
            placement.used.insert(value);
            if is_given(value) {
                continue;
            }
            let is_slight = is_slight(scalars, value) && !hints.has(value);
            let is_authors = scalars.level(value) == Level::Host && scalars.name(value).is_some();
            if is_authors || (count > 1 && !is_slight) {
                placement.declare(value, position.statement());
                count = 1;
            } else {
                inlined.insert(value, position.statement());
            }
            for operand in scalars.node(value).operands() {
                self.add(operand, &position, count);
            }
        }
        placement.split_long_expressions(scalars, hints, &inlined);
        placement
    }
}

impl Placement {
    pub(super) fn before(&self, statement: usize) -> Vec<Value> {
        let values = self.declarations.get(&statement);
        values.into_iter().flatten().copied().collect()
    }

    pub(super) fn is_used(&self, value: Value) -> bool {
        self.used.contains(&value)
    }

    fn declare(&mut self, value: Value, statement: usize) {
        self.declarations
            .entry(statement)
            .or_default()
            .insert(value);
    }

    fn split_long_expressions(
        &mut self,
        scalars: &Scalars,
        hints: &Hints,
        inlined: &BTreeMap<Value, usize>,
    ) {
        let mut sizes = BTreeMap::new();
        for (&value, &statement) in inlined {
            let operands = scalars.node(value).operands();
            let size = 1 + operands
                .filter_map(|operand| sizes.get(&operand))
                .sum::<usize>();
            let most = if hints.has(value) {
                LARGEST / 2
            } else {
                LARGEST
            };
            if size > most {
                self.declare(value, statement);
            } else {
                sizes.insert(value, size);
            }
        }
    }
}

/// Whether `value` reads as well as any name for it would, as `rows * 8` does.
pub(super) fn is_slight(scalars: &Scalars, value: Value) -> bool {
    use Operation::{Add, Mul, Sub};
    matches!(scalars.node(value), Node::Binary(Add | Sub | Mul, _, right) if scalars.as_constant(right).is_some())
}
