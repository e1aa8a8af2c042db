//! The integers of a program: one graph of pure expressions, each stored once.

mod assumptions;
mod evaluator;
mod interval;
mod polynomial;
mod proof;
mod simplify;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub(crate) use assumptions::{Assumptions, Mark};
pub use evaluator::Evaluator;
pub use interval::Interval;
pub(crate) use simplify::IntoValue;

use tilepipe_tile::Name;
use tilepipe_tile::backend::{LaunchScalar, Operation, TensorId};

/// A 64-bit integer expression in [`Scalars`]. Equal expressions are equal values, and a value's
/// operands have lower numbers than it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    /// Its number, below [`Scalars::count`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A number that exactly one statement defines: a loop's index, a carried value, a read or a slot.
///
/// Of two variables that are both in scope, the higher was defined later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variable(u32);

impl Variable {
    /// Its number.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Which core is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CoreQuery {
    /// The block of the launch: `GetBlockIdx()`, on a vector core divided by the task ratio.
    Block,
    /// `GetSubBlockIdx()` on a vector core.
    SubBlock,
    /// `GetBlockIdx()` on a vector core.
    VectorCore,
}

/// What a [`Value`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A known number.
    Constant(i64),
    /// The length of an axis of one of the caller's tensors.
    Extent(TensorId, usize),
    /// The stride, in elements, of an axis other than the last of one of the caller's tensors. It
    /// may be 0, negative or huge.
    Stride(TensorId, usize),
    /// The bits of a number that is given at launch.
    Launch(LaunchScalar),
    /// The cube cores that the device offers a launch: at least 1, and at most this planned number.
    CubeCores(usize),
    /// The core's identity.
    Core(CoreQuery),
    /// What a statement defined.
    Variable(Variable),
    /// Arithmetic. A divisor may be 0 where the result is never used, as for an empty tensor, so
    /// code that computes a value ahead of its use must not trap on that.
    Binary(Operation, Value, Value),
    /// The second value if the first is not 0, else the third.
    Select(Value, Value, Value),
}

impl Node {
    /// The values it is computed from.
    pub fn operands(self) -> impl Iterator<Item = Value> {
        let operands = match self {
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Select(a, b, c) => [Some(a), Some(b), Some(c)],
            _ => [None; 3],
        };
        operands.into_iter().flatten()
    }
}

/// The earliest point at which a value can be computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Now.
    Constant,
    /// On the host, from shapes and strides. It reaches the cores as tiling data.
    Host,
    /// When a core starts.
    Core,
    /// Once this variable, the last that it depends on, is defined.
    After(Variable),
}

#[derive(Clone, Debug)]
struct Entry {
    node: Node,
    level: Level,
    interval: Interval,
    /// It is a multiple of two to this power.
    zeros: u32,
    /// It depends on a number read from GM.
    is_data: bool,
    /// It is not negative, and less than this value.
    below: Option<Value>,
}

/// Every integer expression of a program. Making one folds constants and simplifies.
#[derive(Clone, Debug, Default)]
pub struct Scalars {
    entries: Vec<Entry>,
    known: HashMap<Node, Value>,
    variables: Vec<(Value, &'static str)>,
    names: HashMap<Value, Name>,
    labels: HashMap<Value, &'static str>,
    /// Values that a requirement has made equal to a simpler one.
    aliases: HashMap<Value, Value>,
}

impl Scalars {
    /// The number of values, unused ones included.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// Every value, in order.
    pub fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.entries.len() as u32).map(Value)
    }

    /// The numbers that are given at launch, in the order of their declaration.
    pub fn given_at_launch(&self) -> impl Iterator<Item = LaunchScalar> {
        self.entries.iter().filter_map(|entry| match entry.node {
            Node::Launch(scalar) => Some(scalar),
            _ => None,
        })
    }

    /// What `value` is.
    pub fn node(&self, value: Value) -> Node {
        self.entry(value).node
    }

    /// Where `value` can first be computed.
    pub fn level(&self, value: Value) -> Level {
        self.entry(value).level
    }

    /// Bounds on `value`, given that the program's requirements hold.
    pub fn interval(&self, value: Value) -> Interval {
        self.entry(value).interval
    }

    /// The number, if `value` is a constant.
    pub fn as_constant(&self, value: Value) -> Option<i64> {
        match self.node(value) {
            Node::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// Whether `value` is known to be a multiple of `factor`, a power of two.
    pub fn is_multiple_of(&self, value: Value, factor: usize) -> bool {
        self.entry(value).zeros >= factor.trailing_zeros()
    }

    /// Whether `value` depends on a number read from GM.
    pub fn depends_on_data(&self, value: Value) -> bool {
        self.entry(value).is_data
    }

    /// The value of `variable`.
    pub fn value_of(&self, variable: Variable) -> Value {
        self.variables[variable.index()].0
    }

    /// A word for `variable`, such as `task` or `row`. Several may have the same.
    pub fn variable_name(&self, variable: Variable) -> &'static str {
        self.variables[variable.index()].1
    }

    /// The author's name for `value`, or one that the lowering suggests. It may not be unique.
    pub fn name(&self, value: Value) -> Option<&str> {
        self.names.get(&value).map(|name| &**name)
    }

    /// Names `value`, unless it is a constant or has a name.
    pub(crate) fn suggest_name(&mut self, value: Value, name: impl Into<Name>) {
        if self.as_constant(value).is_none() {
            self.names.entry(value).or_insert_with(|| name.into());
        }
    }

    /// What the kernel calls `value`. Unlike a name, that is no reason to give it a variable.
    pub fn label_of(&self, value: Value) -> Option<&'static str> {
        self.labels.get(&value).copied()
    }

    /// A later label replaces an earlier one, since a caller knows more than what it calls.
    pub(crate) fn label(&mut self, value: Value, label: &'static str) -> Value {
        if self.node(value).operands().next().is_some() {
            self.labels.insert(value, label);
        }
        value
    }

    /// A known number.
    pub fn constant(&mut self, value: i64) -> Value {
        self.leaf(Node::Constant(value), Interval::exactly(value))
    }

    /// A value without operands.
    pub(crate) fn leaf(&mut self, node: Node, interval: Interval) -> Value {
        let (level, zeros) = match node {
            Node::Constant(value) => (Level::Constant, value.trailing_zeros()),
            Node::Core(_) => (Level::Core, 0),
            Node::Variable(variable) => (Level::After(variable), 0),
            _ => (Level::Host, 0),
        };
        self.intern(Entry {
            node,
            level,
            interval,
            zeros,
            is_data: false,
            below: None,
        })
    }

    /// A new variable within `interval`.
    pub(crate) fn variable(&mut self, name: &'static str, interval: Interval) -> Variable {
        let variable = Variable(self.variables.len() as u32);
        let value = self.leaf(Node::Variable(variable), interval);
        self.variables.push((value, name));
        variable
    }

    /// A new variable that holds a number from GM, or may.
    pub(crate) fn data(&mut self, name: &'static str, interval: Interval) -> Variable {
        let variable = self.variable(name, interval);
        let value = self.value_of(variable);
        self.entries[value.index()].is_data = true;
        variable
    }

    /// A new variable in `0..count`.
    pub(crate) fn index(&mut self, name: &'static str, count: Value) -> Variable {
        let last = self.interval(count).high.saturating_sub(1).max(0);
        let variable = self.variable(name, Interval::new(0, last));
        let (value, is_data) = (self.value_of(variable), self.depends_on_data(count));
        let entry = &mut self.entries[value.index()];
        (entry.below, entry.is_data) = (Some(count), is_data);
        variable
    }

    /// A new variable that takes the multiples of `step` in `0..end`.
    pub(crate) fn stepping_index(
        &mut self,
        name: &'static str,
        end: Value,
        step: usize,
    ) -> Variable {
        let variable = self.index(name, end);
        let value = self.value_of(variable);
        let entry = &mut self.entries[value.index()];
        entry.zeros = step.trailing_zeros();
        entry.interval.high -= entry.interval.high % step as i64;
        variable
    }

    fn entry(&self, value: Value) -> &Entry {
        &self.entries[value.index()]
    }

    fn intern(&mut self, entry: Entry) -> Value {
        let next = Value(self.entries.len() as u32);
        let value = *self.known.entry(entry.node).or_insert(next);
        if value == next {
            self.entries.push(entry);
        }
        value
    }
}
