//! A vector statement's expression, as a graph in which equal terms are one.

use std::collections::HashMap;

use super::Value;
use tilepipe_tile::expr::{Axis, Comparison, Instruction};

/// A term of [`Terms`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Term(usize);

impl Term {
    /// Its place in [`Terms::formulas`], which is after those of its operands.
    pub(super) fn index(self) -> usize {
        self.0
    }
}

/// Arithmetic on two floats or two integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
}

/// Arithmetic on one float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unary {
    Abs,
    Sqrt,
    Exp,
    Ln,
}

/// What a [`Term`] computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Formula {
    /// The tile in this slot of the statement's inputs.
    Input(usize),
    /// The tile in this slot, at computed columns.
    Gather(usize, Term),
    /// The bits of an `f32`.
    Float(u32),
    Int(i32),
    /// A run-time integer, saturated to `i32`.
    Scalar(Value),
    /// A run-time `f32`, by its bits.
    FloatScalar(Value),
    Index(Axis),
    Unary(Unary, Term),
    Binary(Binary, Term, Term),
    /// Of integers, only for equality.
    Compare(Comparison, Term, Term),
    Select(Term, Term, Term),
    ToFloat(Term),
    ToInt(Term),
    And(Term, Term),
    Or(Term, Term),
    Not(Term),
    Custom(Instruction, Vec<Term>),
}

impl Formula {
    pub(super) fn operands(&self) -> Vec<Term> {
        use Formula::*;
        match *self {
            Input(_) | Float(_) | Int(_) | Scalar(_) | FloatScalar(_) | Index(_) => Vec::new(),
            Gather(_, a) | Unary(_, a) | ToFloat(a) | ToInt(a) | Not(a) => vec![a],
            Binary(_, a, b) | Compare(_, a, b) | And(a, b) | Or(a, b) => vec![a, b],
            Select(mask, a, b) => vec![mask, a, b],
            Custom(_, ref arguments) => arguments.clone(),
        }
    }
}

/// The terms of one expression. Making one folds constants.
#[derive(Clone, Debug, Default)]
pub(super) struct Terms {
    formulas: Vec<Formula>,
    known: HashMap<Formula, Term>,
}

impl Terms {
    pub(super) fn formula(&self, term: Term) -> &Formula {
        &self.formulas[term.0]
    }

    pub(super) fn formulas(&self) -> &[Formula] {
        &self.formulas
    }

    fn as_float(&self, term: Term) -> Option<f32> {
        match self.formula(term) {
            Formula::Float(bits) => Some(f32::from_bits(*bits)),
            _ => None,
        }
    }

    pub(super) fn add(&mut self, formula: Formula) -> Term {
        if let Some(operand) = self.unchanged_operand(&formula) {
            return operand;
        }
        let formula = self.folded(&formula).unwrap_or(formula);
        *self.known.entry(formula).or_insert_with_key(|formula| {
            self.formulas.push(formula.clone());
            Term(self.formulas.len() - 1)
        })
    }

    /// The operand that `formula` gives back for every input.
    fn unchanged_operand(&self, formula: &Formula) -> Option<Term> {
        let is = |term, number: f32| *self.formula(term) == Formula::Float(number.to_bits());
        let is_int = |term, number| *self.formula(term) == Formula::Int(number);
        match *formula {
            Formula::Binary(Binary::Mul | Binary::Div, a, b) if is(b, 1.0) || is_int(b, 1) => {
                Some(a)
            }
            Formula::Binary(Binary::Mul, a, b) if is(a, 1.0) || is_int(a, 1) => Some(b),
            Formula::Binary(Binary::Sub, a, b) if is(b, 0.0) || is_int(b, 0) => Some(a),
            Formula::Binary(Binary::Add, a, b) if is_int(b, 0) => Some(a),
            Formula::Select(_, a, b) if a == b => Some(a),
            Formula::Not(a) => self.negated(a),
            _ => None,
        }
    }

    /// The mask of which `term` is the opposite.
    fn negated(&self, term: Term) -> Option<Term> {
        match *self.formula(term) {
            Formula::Not(mask) => Some(mask),
            _ => None,
        }
    }

    fn folded(&self, formula: &Formula) -> Option<Formula> {
        let float = |number: f32| Some(Formula::Float(number.to_bits()));
        match *formula {
            Formula::Unary(unary, a) => float(unary.apply(self.as_float(a)?)),
            Formula::Binary(binary, a, b) => {
                float(binary.apply(self.as_float(a)?, self.as_float(b)?))
            }
            Formula::Select(mask, a, b) => Some(Formula::Select(self.negated(mask)?, b, a)),
            Formula::ToInt(a) => Some(Formula::Int(self.as_float(a)? as i32)),
            Formula::ToFloat(a) => match *self.formula(a) {
                Formula::Int(number) => float(number as f32),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Unary {
    fn apply(self, a: f32) -> f32 {
        match self {
            Self::Abs => a.abs(),
            Self::Sqrt => a.sqrt(),
            // Through f64, so that the emitted constant does not depend on the platform's libm.
            Self::Exp => f64::from(a).exp() as f32,
            Self::Ln => f64::from(a).ln() as f32,
        }
    }
}

impl Binary {
    fn apply(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Max | Self::Min if a.is_nan() || b.is_nan() => f32::NAN,
            Self::Max => a.max(b),
            Self::Min => a.min(b),
        }
    }
}
