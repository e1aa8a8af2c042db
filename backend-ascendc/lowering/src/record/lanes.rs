//! Lanes that write down an expression instead of computing it.

use std::cell::RefCell;

use super::Symbol;
use crate::Value;
use crate::recorded::Input;
use crate::terms::{Binary, Bitwise, Formula, Term, Terms, Unary};
use tilepipe_tile::DType;
use tilepipe_tile::backend::{Operands, Spread, Tagged};
use tilepipe_tile::expr::{Axis, Comparison, Function, Lane, Lanes, Node, Rounding};

/// The graph of `expression`, and its root. Its row indices start from `first_row`, or from 0.
pub(super) fn trace(
    inputs: &[Input],
    first_row: Option<Value>,
    expression: &impl Node<Symbol>,
) -> (Terms, Term) {
    let terms = RefCell::default();
    let (Tagged::Float(root) | Tagged::Int(root) | Tagged::Mask(root)) = expression.eval(&Tracer {
        terms: &terms,
        inputs,
        first_row,
    });
    (terms.into_inner(), root)
}

#[derive(Clone, Copy)]
struct Tracer<'a> {
    terms: &'a RefCell<Terms>,
    inputs: &'a [Input],
    first_row: Option<Value>,
}

impl Tracer<'_> {
    fn term(self, formula: Formula) -> Term {
        self.terms.borrow_mut().add(formula)
    }

    /// The first slot with the same input, so that a tile that is named twice is read once.
    fn first_like(self, slot: usize) -> usize {
        let position = self
            .inputs
            .iter()
            .position(|input| *input == self.inputs[slot]);
        position.unwrap_or(slot)
    }

    fn input(self, slot: usize) -> Term {
        self.term(match self.inputs[slot] {
            Input::Scalar(value) => Formula::Scalar(value),
            _ => Formula::Input(self.first_like(slot)),
        })
    }

    /// The chip shifts only by a scalar, so any other count takes a shift for each of its bits.
    fn shift(self, direction: Bitwise, a: Term, count: Term) -> Term {
        if self.terms.borrow().is_scalar(count) {
            return self.term(Formula::Bitwise(direction, a, count));
        }
        (0..=i32::BITS.ilog2()).fold(a, |a, place| {
            let bit = self.splat_int(1 << place);
            let is_set = self.compare_int(Comparison::Equal, self.and_int(count, bit), bit);
            self.select_int(is_set, self.shift(direction, a, bit), a)
        })
    }
}

impl Operands<Self> for Tracer<'_> {
    fn lanes(&self) -> Self {
        *self
    }

    fn float(&self, slot: usize, _: DType, _: Spread) -> Term {
        match self.inputs[slot] {
            Input::Scalar(bits) => self.term(Formula::FloatScalar(bits)),
            _ => self.input(slot),
        }
    }

    fn int(&self, slot: usize, _: DType, _: Spread) -> Term {
        self.input(slot)
    }

    fn mask(&self, slot: usize, _: Spread) -> Term {
        self.input(slot)
    }

    fn scalar(&self, slot: usize) -> Term {
        self.input(slot)
    }

    fn gather(&self, slot: usize, _: DType, columns: Term) -> Term {
        self.term(Formula::Gather(self.first_like(slot), columns))
    }

    fn index(&self, axis: Axis) -> Term {
        let index = self.term(Formula::Index(axis));
        match (axis, self.first_row) {
            (Axis::Row, Some(first)) => self.add_int(index, self.term(Formula::Scalar(first))),
            _ => index,
        }
    }
}

macro_rules! methods {
    ($($method:ident($($argument:ident: $type:ty),*) = $formula:expr;)*) => {$(
        fn $method(self, $($argument: $type),*) -> Term {
            self.term($formula)
        }
    )*};
}

impl Lanes for Tracer<'_> {
    type Float = Term;
    type Int = Term;
    type Mask = Term;

    methods! {
        splat(value: f32) = Formula::Float(value.to_bits());
        add(a: Term, b: Term) = Formula::Binary(Binary::Add, a, b);
        sub(a: Term, b: Term) = Formula::Binary(Binary::Sub, a, b);
        mul(a: Term, b: Term) = Formula::Binary(Binary::Mul, a, b);
        div(a: Term, b: Term) = Formula::Binary(Binary::Div, a, b);
        max(a: Term, b: Term) = Formula::Binary(Binary::Max, a, b);
        min(a: Term, b: Term) = Formula::Binary(Binary::Min, a, b);
        abs(a: Term) = Formula::Unary(Unary::Abs, a);
        sqrt(a: Term) = Formula::Unary(Unary::Sqrt, a);
        exp(a: Term) = Formula::Unary(Unary::Exp, a);
        ln(a: Term) = Formula::Unary(Unary::Ln, a);
        round(rounding: Rounding, a: Term) = Formula::Unary(Unary::Round(rounding), a);
        compare(comparison: Comparison, a: Term, b: Term) = Formula::Compare(comparison, a, b);
        select(mask: Term, a: Term, b: Term) = Formula::Select(mask, a, b);
        splat_int(value: i32) = Formula::Int(value);
        add_int(a: Term, b: Term) = Formula::Binary(Binary::Add, a, b);
        sub_int(a: Term, b: Term) = Formula::Binary(Binary::Sub, a, b);
        mul_int(a: Term, b: Term) = Formula::Binary(Binary::Mul, a, b);
        max_int(a: Term, b: Term) = Formula::Binary(Binary::Max, a, b);
        min_int(a: Term, b: Term) = Formula::Binary(Binary::Min, a, b);
        and_int(a: Term, b: Term) = Formula::Bitwise(Bitwise::And, a, b);
        or_int(a: Term, b: Term) = Formula::Bitwise(Bitwise::Or, a, b);
        select_int(mask: Term, a: Term, b: Term) = Formula::Select(mask, a, b);
        int_to_float(a: Term) = Formula::ToFloat(a);
        float_to_int(a: Term) = Formula::ToInt(a);
        to_bits(a: Term) = Formula::ToBits(a);
        with_bits(bits: Term) = Formula::WithBits(bits);
        and(a: Term, b: Term) = Formula::And(a, b);
        or(a: Term, b: Term) = Formula::Or(a, b);
        not(a: Term) = Formula::Not(a);
    }

    /// The chip has no instruction for it.
    fn xor_int(self, a: Term, b: Term) -> Term {
        self.sub_int(self.or_int(a, b), self.and_int(a, b))
    }

    fn shift_left(self, a: Term, count: Term) -> Term {
        self.shift(Bitwise::ShiftLeft, a, count)
    }

    fn shift_right(self, a: Term, count: Term) -> Term {
        self.shift(Bitwise::ShiftRight, a, count)
    }

    fn known_int(self, a: Term) -> Option<i32> {
        self.terms.borrow().as_int(a)
    }

    /// The chip can only test integers for equality, so indices are compared as floats.
    fn compare_int(self, comparison: Comparison, a: Term, b: Term) -> Term {
        let floats = self.terms.borrow_mut().as_comparable_floats([a, b]);
        if let Some([a, b]) = floats {
            return self.compare(comparison, a, b);
        }
        let opposite = |comparison| self.not(self.compare_int(comparison, a, b));
        let equals_b = |a| self.compare(Comparison::Equal, a, b);
        match comparison {
            Comparison::Equal => equals_b(a),
            Comparison::LessOrEqual => equals_b(self.max_int(a, b)),
            Comparison::GreaterOrEqual => equals_b(self.min_int(a, b)),
            Comparison::NotEqual => opposite(Comparison::Equal),
            Comparison::Greater => opposite(Comparison::LessOrEqual),
            Comparison::Less => opposite(Comparison::GreaterOrEqual),
        }
    }

    fn call<const N: usize, F: Function<N>>(self, function: &F, arguments: [Term; N]) -> Term {
        match function.instruction() {
            Some(instruction) => self.term(Formula::Custom(instruction, arguments.into())),
            None => function
                .apply(arguments.map(|term| Lane::new(self, term)))
                .value(),
        }
    }
}
