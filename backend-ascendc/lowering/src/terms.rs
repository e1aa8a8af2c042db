//! A vector statement's expression, as a graph in which equal terms are one.

use std::collections::{HashMap, HashSet};

use super::Value;
use tilepipe_tile::expr::{Axis, Comparison, Instruction, Rounding};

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
    Round(Rounding),
}

/// An operation on the bits of two integers. A shift's count is the same in every lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Bitwise {
    And,
    Or,
    ShiftLeft,
    ShiftRight,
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
    Bitwise(Bitwise, Term, Term),
    /// Of integers, only for equality.
    Compare(Comparison, Term, Term),
    Select(Term, Term, Term),
    ToFloat(Term),
    ToInt(Term),
    /// The bits of a float, and the float with these bits.
    ToBits(Term),
    WithBits(Term),
    And(Term, Term),
    Or(Term, Term),
    Not(Term),
    Custom(Instruction, Vec<Term>),
}

impl Formula {
    pub(super) fn operands(&self) -> Vec<Term> {
        self.clone()
            .operands_mut()
            .into_iter()
            .map(|term| *term)
            .collect()
    }

    fn operands_mut(&mut self) -> Vec<&mut Term> {
        use Formula::*;
        match self {
            Input(_) | Float(_) | Int(_) | Scalar(_) | FloatScalar(_) | Index(_) => Vec::new(),
            Gather(_, a)
            | Unary(_, a)
            | ToFloat(a)
            | ToInt(a)
            | ToBits(a)
            | WithBits(a)
            | Not(a) => vec![a],
            Binary(_, a, b) | Bitwise(_, a, b) | Compare(_, a, b) | And(a, b) | Or(a, b) => {
                vec![a, b]
            }
            Select(mask, a, b) => vec![mask, a, b],
            Custom(_, arguments) => arguments.iter_mut().collect(),
        }
    }

    /// The same operation on other operands.
    pub(super) fn with_operands(&self, mut replace: impl FnMut(Term) -> Term) -> Self {
        let mut formula = self.clone();
        (formula.operands_mut().into_iter()).for_each(|operand| *operand = replace(*operand));
        formula
    }
}

/// The terms of one expression. Making one folds constants.
#[derive(Clone, Debug, Default)]
pub(super) struct Terms {
    formulas: Vec<Formula>,
    known: HashMap<Formula, Term>,
    /// The floats that are far too small to overflow: integers, and a few operations on those.
    modest: HashSet<Term>,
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

    pub(super) fn as_int(&self, term: Term) -> Option<i32> {
        match self.formula(term) {
            Formula::Int(number) => Some(*number),
            _ => None,
        }
    }

    /// Whether the scalar unit can compute this integer, without wrapping.
    pub(super) fn is_scalar(&self, term: Term) -> bool {
        match *self.formula(term) {
            Formula::Int(_) | Formula::Scalar(_) => true,
            Formula::Binary(Binary::Max | Binary::Min, a, b) => {
                self.is_scalar(a) && self.is_scalar(b)
            }
            _ => false,
        }
    }

    pub(super) fn add(&mut self, formula: Formula) -> Term {
        if let Some(operand) = self.unchanged_operand(&formula) {
            return operand;
        }
        let formula = self.folded(&formula).unwrap_or(formula);
        let is_modest = self.is_modest(&formula);
        let term = *self.known.entry(formula).or_insert_with_key(|formula| {
            self.formulas.push(formula.clone());
            Term(self.formulas.len() - 1)
        });
        self.modest.extend(is_modest.then_some(term));
        term
    }

    /// Gives `term` another formula for the same values.
    pub(super) fn replace(&mut self, term: Term, formula: Formula) {
        self.formulas[term.0] = formula;
    }

    /// Whether `term` is a float that cannot be NaN.
    pub(super) fn is_never_nan(&self, term: Term) -> bool {
        self.modest.contains(&term) || self.as_float(term).is_some_and(|number| !number.is_nan())
    }

    fn is_modest(&self, formula: &Formula) -> bool {
        match *formula {
            Formula::ToFloat(_) => true,
            Formula::Float(bits) => f32::from_bits(bits).abs() <= u32::MAX as f32,
            Formula::Binary(Binary::Add | Binary::Sub | Binary::Max | Binary::Min, a, b) => {
                self.modest.contains(&a) && self.modest.contains(&b)
            }
            _ => false,
        }
    }

    /// Floats that compare as the integers `a` and `b` do, if one is made of indices.
    ///
    /// That one is far within the integers that floats hold exactly. If the other is rounded, it is
    /// too far away for that to matter.
    pub(super) fn as_comparable_floats(&mut self, [a, b]: [Term; 2]) -> Option<[Term; 2]> {
        if !self.is_of_indices(a, 2) {
            let is_mirrored = self.is_of_indices(b, 2);
            let [b, a] = is_mirrored.then(|| self.as_comparable_floats([b, a]))??;
            return Some([a, b]);
        }
        let mut float = |term| self.add(Formula::ToFloat(term));
        let floats = [float(a), float(b)];
        match *self.formula(a) {
            // `col - row` would take a pass over the whole tile, and `row + b` only one over a column.
            Formula::Binary(Binary::Sub, left, right) if self.is_scalar(b) => {
                let [left, right] = [left, right].map(|term| self.add(Formula::ToFloat(term)));
                Some([
                    left,
                    self.add(Formula::Binary(Binary::Add, right, floats[1])),
                ])
            }
            _ => Some(floats),
        }
    }

    /// Whether `term` is an index, or a sum or difference of indices that is at most `depth` deep.
    /// No tile has an index of 2^19.
    fn is_of_indices(&self, term: Term, depth: usize) -> bool {
        match *self.formula(term) {
            Formula::Index(_) => true,
            Formula::Binary(Binary::Add | Binary::Sub, a, b) if depth > 0 => {
                self.is_of_indices(a, depth - 1) && self.is_of_indices(b, depth - 1)
            }
            _ => false,
        }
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
            Formula::Bitwise(Bitwise::ShiftLeft | Bitwise::ShiftRight, a, b) if is_int(b, 0) => {
                Some(a)
            }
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
            Formula::Binary(binary, a, b) => match self.as_int(a).zip(self.as_int(b)) {
                Some((a, b)) => binary.apply_to_integers(a, b).map(Formula::Int),
                None => float(binary.apply(self.as_float(a)?, self.as_float(b)?)),
            },
            Formula::Select(mask, a, b) => Some(Formula::Select(self.negated(mask)?, b, a)),
            Formula::ToInt(a) => Some(Formula::Int(self.as_float(a)? as i32)),
            Formula::ToFloat(a) => float(self.as_int(a)? as f32),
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
            Self::Round(rounding) => rounding.apply(a),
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

    fn apply_to_integers(self, a: i32, b: i32) -> Option<i32> {
        match self {
            Self::Add => Some(a.wrapping_add(b)),
            Self::Sub => Some(a.wrapping_sub(b)),
            Self::Mul => Some(a.wrapping_mul(b)),
            Self::Div => None,
            Self::Max => Some(a.max(b)),
            Self::Min => Some(a.min(b)),
        }
    }
}
