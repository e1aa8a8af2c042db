//! The body of one C++ function.
//!
//! A body is written twice. The first pass only notes where each integer and each scratch tile is
//! used, so that the second can declare it in the innermost block that needs it.

use std::collections::HashMap;

use tilepipe_lowering::{Node, Value, Variable};
use tilepipe_tile::Site;

use super::expression::{Binding, Expression};
use super::lines::Lines;
use super::names::{Names, rust_line};
use super::placement::{Placement, Position, Uses};
use super::tiles::Tiles;
use super::unit::Unit;

/// Where a function runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Host,
    Cube,
    Vector,
}

pub(super) struct Body<'u, 'a> {
    pub(super) unit: &'u mut Unit<'a>,
    pub(super) side: Side,
    pub(super) lines: Lines,
    pub(super) names: Names,
    /// The C++ variables that hold integers.
    pub(super) values: HashMap<Value, String>,
    /// Values that the enclosing loops show not to be 0.
    pub(super) nonzero: Vec<Value>,
    pub(super) tiles: Tiles,
    /// The names of the cross-core flags, by id.
    pub(super) flags: HashMap<u8, String>,
    pub(super) position: Position,
    /// Blocks and statements so far.
    count: usize,
    uses: Uses,
    /// It is `None` in the first pass.
    placement: Option<Placement>,
    /// The Rust line that the last comment gave.
    last_line: String,
}

impl<'u, 'a> Body<'u, 'a> {
    /// The statements that `fill` writes, `depth` levels in.
    pub(super) fn write(
        unit: &'u mut Unit<'a>,
        side: Side,
        depth: usize,
        fill: impl Fn(&mut Body<'_, 'a>),
    ) -> String {
        let mut survey = Body::new(unit, side, depth);
        fill(&mut survey);
        let Body { uses, tiles, .. } = survey;
        let scalars = &unit.program.scalars;
        let is_given = |value| match scalars.node(value) {
            Node::Constant(_) | Node::Variable(_) | Node::Extent(..) | Node::Stride(..) => true,
            Node::CubeCores(_) | Node::Launch(_) => true,
            _ => side != Side::Host && unit.is_field(value),
        };
        let placement = uses.place(scalars, &unit.hints, is_given);
        let mut body = Self::new(unit, side, depth);
        (body.placement, body.tiles) = (Some(placement), tiles.surveyed());
        fill(&mut body);
        body.lines.finish()
    }

    fn new(unit: &'u mut Unit<'a>, side: Side, depth: usize) -> Self {
        let names = if side == Side::Host {
            &unit.parameters
        } else {
            &unit.members
        };
        Self {
            names: names.clone(),
            unit,
            side,
            lines: Lines::at_depth(depth),
            values: HashMap::new(),
            nonzero: Vec::new(),
            tiles: Tiles::default(),
            flags: HashMap::new(),
            position: Position(vec![(0, 0)]),
            count: 0,
            uses: Uses::default(),
            placement: None,
            last_line: String::new(),
        }
    }

    /// Starts a statement, and declares what it is the first to need.
    pub(super) fn begin(&mut self) {
        self.count += 1;
        if let Some((_, statement)) = self.position.0.last_mut() {
            *statement = self.count;
        }
        let Some(placement) = &self.placement else {
            return;
        };
        for value in placement.before(self.count) {
            let text = self.written_out(value).text;
            let known = |operand| self.values.get(&operand).cloned();
            let name =
                self.names
                    .claim_any(&self.unit.hints.names(self.unit.program, value, &known));
            let kind = if self.is_condition(value) {
                "bool"
            } else {
                "int64_t"
            };
            self.lines.line(&format!("const {kind} {name} = {text};"));
            self.values.insert(value, name);
        }
        self.declare_windows();
    }

    /// Writes the inside of a block. The caller writes its braces.
    pub(super) fn block(&mut self, fill: impl FnOnce(&mut Self)) {
        let (names, facts) = (self.names.mark(), self.nonzero.len());
        let spent = std::mem::take(&mut self.tiles.spent);
        self.count += 1;
        self.position.0.push((self.count, self.count));
        self.lines.indent();
        fill(self);
        self.lines.outdent();
        self.position.0.pop();
        self.tiles.spent = spent;
        self.names.release(names);
        self.nonzero.truncate(facts);
    }

    pub(super) fn number(&mut self, value: Value) -> String {
        self.operand(value, Binding::Choice)
    }

    /// `value` as an operand of an operator that binds as `binding` does.
    pub(super) fn operand(&mut self, value: Value, binding: Binding) -> String {
        self.used(value, Self::reference).within(binding)
    }

    pub(super) fn negation(&mut self, condition: Value) -> String {
        self.used(condition, Self::negated).text
    }

    /// Notes a use of `value`. The first pass has no need of its text, which could be very long.
    fn used(&mut self, value: Value, print: fn(&mut Self, Value) -> Expression) -> Expression {
        self.uses.add(value, &self.position, 1);
        match self.placement {
            Some(_) => print(self, value),
            None => Expression::atom(String::new()),
        }
    }

    pub(super) fn is_used(&self, variable: Variable) -> bool {
        let value = self.unit.program.scalars.value_of(variable);
        self.placement
            .as_ref()
            .is_none_or(|placement| placement.is_used(value))
    }

    /// Makes `name` stand for `variable` from here on.
    pub(super) fn bind(&mut self, variable: Variable, name: &str) {
        let value = self.unit.program.scalars.value_of(variable);
        self.values.insert(value, name.into());
    }

    /// Declares `variable` as the constant `text`, under a name like `wish`.
    pub(super) fn define(&mut self, site: Site, variable: Variable, wish: &str, text: &str) {
        let name = self.names.claim(wish);
        self.code(site, &format!("const int64_t {name} = {text};"));
        self.bind(variable, &name);
    }

    /// A line of code, with its Rust line if that differs from the last.
    pub(super) fn code(&mut self, site: Site, code: &str) {
        let line = rust_line(site);
        self.lines
            .commented(code, if line == self.last_line { "" } else { &line });
        self.last_line = line;
    }
}
