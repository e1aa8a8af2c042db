//! Integer expressions as C++.

use tilepipe_lowering::{CoreQuery, Node, Value};
use tilepipe_tile::backend::Operation;
use tilepipe_tile::expr::Comparison;

use super::body::{Body, Side};
use super::helpers;

/// How tightly an operator binds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Choice,
    Or,
    And,
    Relation,
    Sum,
    Product,
    Atom,
}

pub(super) struct Expression {
    pub(super) text: String,
    binding: Binding,
    /// Whether its type is `int64_t`, and not `int` or `bool`.
    is_wide: bool,
}

impl Expression {
    pub(super) fn atom(text: String) -> Self {
        Self {
            text,
            binding: Binding::Atom,
            is_wide: true,
        }
    }

    /// The text, in parentheses if it binds less than `binding`.
    pub(super) fn within(&self, binding: Binding) -> String {
        match self.binding < binding {
            true => format!("({})", self.text),
            false => self.text.clone(),
        }
    }
}

pub(super) fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::GreaterOrEqual,
        Comparison::LessOrEqual => Comparison::Greater,
        Comparison::Greater => Comparison::LessOrEqual,
        Comparison::GreaterOrEqual => Comparison::Less,
        Comparison::Equal => Comparison::NotEqual,
        Comparison::NotEqual => Comparison::Equal,
    }
}

pub(super) fn symbol(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
        Comparison::Equal => "==",
        Comparison::NotEqual => "!=",
    }
}

impl Body<'_, '_> {
    /// `value` by its name if it has one here, and otherwise written out.
    pub(super) fn reference(&mut self, value: Value) -> Expression {
        match self.values.get(&value) {
            Some(name) => Expression {
                is_wide: !self.is_condition(value),
                ..Expression::atom(name.clone())
            },
            None if self.side != Side::Host && self.unit.is_field(value) => {
                Expression::atom(format!("tiling.{}", self.unit.field(value)))
            }
            None => self.written_out(value),
        }
    }

    /// The opposite of `condition`.
    pub(super) fn negated(&mut self, condition: Value) -> Expression {
        let is_named = self.values.contains_key(&condition) || self.unit.is_field(condition);
        match self.unit.program.scalars.node(condition) {
            Node::Binary(Operation::Compare(comparison), left, right) if !is_named => {
                self.binary(Operation::Compare(opposite(comparison)), left, right)
            }
            _ => Expression::atom(format!(
                "!{}",
                self.reference(condition).within(Binding::Atom)
            )),
        }
    }

    /// Whether `value` is a `bool` in C++.
    pub(super) fn is_condition(&self, value: Value) -> bool {
        use Operation::{And, Compare, Or};
        matches!(
            self.unit.program.scalars.node(value),
            Node::Binary(And | Or | Compare(_), ..)
        )
    }

    pub(super) fn written_out(&mut self, value: Value) -> Expression {
        let program = self.unit.program;
        match program.scalars.node(value) {
            Node::Constant(i64::MIN) => Expression::atom("INT64_MIN".into()),
            Node::Constant(number) => Expression {
                is_wide: i32::try_from(number).is_err(),
                ..Expression::atom(number.to_string())
            },
            Node::Extent(tensor, axis) => {
                Expression::atom(format!("{}.shape[{axis}]", self.unit.tensors[tensor.0]))
            }
            Node::Stride(tensor, axis) => {
                Expression::atom(format!("{}.strides[{axis}]", self.unit.tensors[tensor.0]))
            }
            Node::Launch(scalar) => {
                let name = &self.unit.scalars[scalar.name];
                Expression {
                    is_wide: scalar.is_float,
                    ..Expression::atom(match scalar.is_float {
                        true => format!("BitsOf({name})"),
                        false => name.clone(),
                    })
                }
            }
            Node::CubeCores(_) => Expression::atom("cube_cores".into()),
            Node::Core(CoreQuery::SubBlock) => Expression::atom("GetSubBlockIdx()".into()),
            Node::Core(CoreQuery::Block)
                if self.side == Side::Vector && program.task_ratio() > 1 =>
            {
                Expression {
                    binding: Binding::Product,
                    ..Expression::atom("GetBlockIdx() / GetTaskRation()".into())
                }
            }
            Node::Core(_) => Expression::atom("GetBlockIdx()".into()),
            Node::Variable(_) => unreachable!("a variable is defined before it is used"),
            Node::Binary(operation, left, right) => self.binary(operation, left, right),
            Node::Select(condition, then, otherwise) => {
                let [condition, then, otherwise] =
                    [condition, then, otherwise].map(|part| self.reference(part));
                let is_wide = then.is_wide || otherwise.is_wide;
                let [condition, then, otherwise] =
                    [condition, then, otherwise].map(|part| part.within(Binding::Or));
                Expression {
                    text: format!("{condition} ? {then} : {otherwise}"),
                    binding: Binding::Choice,
                    is_wide,
                }
            }
        }
    }

    /// Notes that `value` is not 0 in the current block, and so neither are its factors.
    pub(super) fn learn_nonzero(&mut self, value: Value) {
        self.nonzero.push(value);
        match self.unit.program.scalars.node(value) {
            Node::Binary(Operation::Mul, left, right) => {
                self.learn_nonzero(left);
                self.learn_nonzero(right);
            }
            Node::Binary(Operation::Div, dividend, _) => self.learn_nonzero(dividend),
            Node::Binary(Operation::DivCeil, dividend, divisor) if self.can_divide_by(divisor) => {
                self.learn_nonzero(dividend);
            }
            _ => {}
        }
    }

    /// On the host, bounds hold only once the requirements have been checked.
    fn can_divide_by(&self, divisor: Value) -> bool {
        let scalars = &self.unit.program.scalars;
        let is_bounded = self.side != Side::Host || scalars.as_constant(divisor).is_some();
        let least = scalars.interval(divisor).low;
        is_bounded && (least > 0 || (least == 0 && self.nonzero.contains(&divisor)))
    }

    fn binary(&mut self, operation: Operation, left: Value, right: Value) -> Expression {
        use Binding::{And, Atom, Or, Product, Relation, Sum};
        let is_safe = self.can_divide_by(right);
        let operands = [left, right].map(|operand| self.reference(operand));
        // The operator, how it binds, and how each operand must bind to do without parentheses.
        let (symbol, binding, needs) = match operation {
            Operation::Add => ("+", Sum, [Sum, Sum]),
            Operation::Sub => ("-", Sum, [Sum, Product]),
            Operation::Mul => ("*", Product, [Product, Atom]),
            Operation::Div if is_safe => ("/", Product, [Product, Atom]),
            Operation::Rem if is_safe => ("%", Product, [Product, Atom]),
            Operation::Compare(comparison) => (symbol(comparison), Relation, [Sum, Sum]),
            Operation::And => ("&&", And, [And, And]),
            Operation::Or => {
                let need = |operand: &Expression| if operand.binding == Or { Or } else { Relation };
                ("||", Or, operands.each_ref().map(need))
            }
            _ => return self.helper_call(operation, operands),
        };
        let [mut left, right] = [0, 1].map(|side| operands[side].within(needs[side]));
        let is_wide = binding >= Sum;
        if is_wide && !operands.iter().any(|operand| operand.is_wide) {
            left = format!("static_cast<int64_t>({})", operands[0].text);
        }
        Expression {
            text: format!("{left} {symbol} {right}"),
            binding,
            is_wide,
        }
    }

    fn helper_call(&mut self, operation: Operation, [left, right]: [Expression; 2]) -> Expression {
        let (name, definition) = helpers::arithmetic(operation);
        if self.side != Side::Host {
            self.unit.need(definition);
        }
        Expression::atom(format!("{name}({}, {})", left.text, right.text))
    }
}
