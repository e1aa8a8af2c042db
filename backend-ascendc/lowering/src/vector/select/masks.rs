//! Terms that give a bit for each lane, and the choices made by them.
//!
//! Bits cannot be spread, so a mask is computed over the lanes of the step that uses it.

use super::Selector;
use crate::terms::{Formula, Term};
use crate::vector::virtual_code::{Argument, Content, Domain, Home, Register};
use crate::{Format, Immediate, Opcode};
use tilepipe_tile::expr::Comparison;

impl Selector<'_> {
    pub(super) fn mask(&mut self, term: Term, domain: Domain) -> Register {
        if let Some(&Argument::Register(known)) = self.known.get(&(term, domain)) {
            return known;
        }
        let task = self.task;
        let mut logic = |opcode, terms: &[Term]| {
            let masks = terms.iter().map(|&term| self.mask(term, domain).into());
            let masks: Vec<_> = masks.collect();
            self.bits(opcode, domain, &masks)
        };
        let mask = match *task.formula(term) {
            Formula::And(a, b) => logic(Opcode::And, &[a, b]),
            Formula::Or(a, b) => logic(Opcode::Or, &[a, b]),
            Formula::Not(a) => logic(Opcode::Not, &[a]),
            // The chip's `NE` is false for NaN, and the language's is true.
            Formula::Compare(Comparison::NotEqual, a, b) => {
                let operands = self.numbers([a, b], domain);
                let equal = self.compare(Comparison::Equal, operands, domain);
                self.bits(Opcode::Not, domain, &[equal.into()])
            }
            Formula::Compare(comparison, a, b) => {
                let operands = self.numbers([a, b], domain);
                self.compare(comparison, operands, domain)
            }
            Formula::Input(slot) => self.truth(slot, self.domain(term, domain), domain),
            _ => unreachable!("the term is a mask by type"),
        };
        self.known.insert((term, domain), mask.into());
        mask
    }

    /// The first arm where `mask` is set, else the second. Only the second can be a scalar.
    pub(super) fn select(&mut self, mask: Register, [a, b]: [Argument; 2]) -> Register {
        let (domain, format) = (self.code[mask].domain, self.format(a));
        // Integers are chosen as if they were floats, which no scalar can stand for.
        let can_be_scalar = |arm| matches!(arm, Argument::Scalar(_)) && format != Format::I32;
        if can_be_scalar(a) && !can_be_scalar(b) {
            let opposite = self.bits(Opcode::Not, domain, &[mask.into()]);
            return self.select(opposite, [b, a]);
        }
        let a = self.dense(a, domain).into();
        let b = match can_be_scalar(b) {
            true => b,
            false => self.dense(b, domain).into(),
        };
        let result = self.register(domain, format, Content::Elements);
        let step = self.push(Opcode::Select, result, &[mask.into(), a, b]);
        step.seen_as = (format == Format::I32).then_some(Format::F32);
        result
    }

    fn bits(&mut self, opcode: Opcode, domain: Domain, arguments: &[Argument]) -> Register {
        let result = self.register(domain, Format::U8, Content::Bits);
        self.push(opcode, result, arguments);
        result
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        [a, b]: [Argument; 2],
        domain: Domain,
    ) -> Register {
        if let [Argument::Scalar(_), Argument::Register(_)] = [a, b] {
            return self.compare(mirrored(comparison), [b, a], domain);
        }
        let a = self.comparable(a, domain);
        if let Argument::Scalar(_) = b {
            return self.bits(Opcode::CompareScalar(comparison), domain, &[a, b]);
        }
        let b = self.comparable(b, domain);
        self.bits(Opcode::Compare(comparison), domain, &[a, b])
    }

    /// A comparison reads whole repeats, which must not reach beyond a tile.
    fn comparable(&mut self, argument: Argument, domain: Domain) -> Argument {
        let mut register = self.dense(argument, domain);
        if matches!(self.code[register].home, Home::Input { plane, .. } if !plane.is_roomy) {
            register = self.copy(argument, domain);
        }
        self.keep_private(register).into()
    }

    /// The bits of the tile of `bool` in `slot`, which has the lanes of `own`.
    fn truth(&mut self, slot: usize, own: Domain, domain: Domain) -> Register {
        let format = if own == domain {
            Format::F16
        } else {
            Format::F32
        };
        let input = self.input(slot, own);
        let number = self.converted(input, format, own).into();
        let zero = Argument::Scalar(Immediate::Float(0.0, format));
        self.compare(Comparison::NotEqual, [number, zero], domain)
    }
}

/// The comparison that holds with its operands exchanged.
fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        Comparison::Equal | Comparison::NotEqual => comparison,
    }
}
