//! Terms that work on the bits of integers, or go between integers and floats.

use super::Selector;
use crate::terms::{Bitwise, Formula, Term, Unary};
use crate::vector::virtual_code::{Argument, Content, Domain, Register};
use crate::{Format, Immediate, Opcode, Rounding};

impl Selector<'_> {
    pub(super) fn bitwise(
        &mut self,
        bitwise: Bitwise,
        terms: [Term; 2],
        domain: Domain,
    ) -> Register {
        let [a, b] = self.numbers(terms, domain);
        let (opcode, format) = match bitwise {
            Bitwise::And => (Opcode::And, Format::I32),
            Bitwise::Or => (Opcode::Or, Format::I32),
            // Shifted left, a signed integer would keep its sign bit.
            Bitwise::ShiftLeft => (Opcode::ShiftLeft, Format::U32),
            Bitwise::ShiftRight => (Opcode::ShiftRight, Format::I32),
        };
        let a = self.in_register(a, domain).into();
        let b = match (bitwise, b) {
            (
                Bitwise::ShiftLeft | Bitwise::ShiftRight,
                Argument::Scalar(Immediate::Integer(count, _)),
            ) => Argument::Scalar(Immediate::Integer(count, format)),
            _ => self.in_register(b, domain).into(),
        };
        let result = self.register(domain, Format::I32, Content::Elements);
        self.push(opcode, result, &[a, b]).seen_as = Some(format);
        result
    }

    /// The bits of `term`, in a register of `format`.
    pub(super) fn same_bits(&mut self, term: Term, format: Format, domain: Domain) -> Register {
        let value = self.number(term, domain);
        let value = self.in_register(value, domain);
        if self.code[value].format == format {
            // A table of integers was gathered from.
            return value;
        }
        let zero = Argument::Scalar(self.whole_number(0, Format::I32));
        let result = self.register(domain, format, Content::Elements);
        self.push(Opcode::Adds, result, &[value.into(), zero])
            .seen_as = Some(Format::I32);
        result
    }

    /// A float as an integer of `format`. If it has just been rounded, the cast does that too.
    pub(super) fn cast_to_integer(
        &mut self,
        term: Term,
        format: Format,
        domain: Domain,
    ) -> Register {
        let (rounding, term) = match *self.task.formula(term) {
            Formula::Unary(Unary::Round(rounding), inner) => (rounding.into(), inner),
            _ => (Rounding::TowardsZero, term),
        };
        self.unary(Opcode::Cast(rounding), (domain, format), term)
    }

    /// An integer as a float. One narrower than 32 bits need not pass through `i32`.
    pub(super) fn cast_to_float(&mut self, term: Term, domain: Domain) -> Register {
        match *self.task.formula(term) {
            Formula::Index(_) => self.step(Opcode::CreateVecIndex, (domain, self.float), &[]),
            Formula::Input(slot) if self.task.reading(slot).plane.format().size() == 1 => {
                let input = self.input(slot, domain);
                self.converted(input, self.float, domain)
            }
            _ => self.unary(Opcode::Cast(Rounding::None), (domain, self.float), term),
        }
    }
}
