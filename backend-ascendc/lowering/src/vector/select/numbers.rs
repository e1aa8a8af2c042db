//! Terms that give floats or integers.

use super::Selector;
use crate::terms::{Binary, Formula, Term, Unary};
use crate::vector::virtual_code::{Argument, Content, Domain, Home, Register, RegisterInfo};
use crate::{Format, Immediate, Opcode};
use tilepipe_tile::expr::{Axis, Comparison, Instruction};

impl Selector<'_> {
    /// The value of `term`, for a step over `user`.
    pub(super) fn number(&mut self, term: Term, user: Domain) -> Argument {
        if let Some(scalar) = self.immediate(term) {
            return Argument::Scalar(scalar);
        }
        let domain = self.domain(term, user);
        if let Some(&known) = self.known.get(&(term, domain)) {
            return known;
        }
        let value = self.compute(term, domain).into();
        self.known.insert((term, domain), value);
        value
    }

    /// The values of `terms`. The deeper is computed first, so that fewer wait in registers.
    pub(super) fn numbers(&mut self, terms: [Term; 2], user: Domain) -> [Argument; 2] {
        let [a, b] = terms.map(|term| self.task.traits(term).depth);
        if b > a {
            self.number(terms[1], user);
        }
        terms.map(|term| self.number(term, user))
    }

    pub(super) fn immediate(&mut self, term: Term) -> Option<Immediate> {
        Some(match *self.task.formula(term) {
            Formula::Float(bits) => Immediate::Float(f32::from_bits(bits), self.float),
            Formula::Int(number) => Immediate::Integer(self.scalars.value(number), Format::I32),
            Formula::Scalar(value) => {
                let capped = self.scalars.min(value, i32::MAX);
                Immediate::Integer(self.scalars.max(capped, i32::MIN), Format::I32)
            }
            Formula::Binary(binary, a, b) if self.task.assignment.terms.is_scalar(term) => {
                let (Immediate::Integer(a, _), Immediate::Integer(b, _)) =
                    (self.immediate(a)?, self.immediate(b)?)
                else {
                    return None;
                };
                let value = match binary {
                    Binary::Max => self.scalars.max(a, b),
                    _ => self.scalars.min(a, b),
                };
                Immediate::Integer(value, Format::I32)
            }
            Formula::FloatScalar(bits) => Immediate::Bits {
                bits,
                is_negated: false,
            },
            Formula::ToFloat(integer) => match self.immediate(integer)? {
                Immediate::Integer(value, _) => Immediate::Integer(value, Format::F32),
                Immediate::Float(..) | Immediate::Bits { .. } => return None,
            },
            _ => return None,
        })
    }

    fn compute(&mut self, term: Term, domain: Domain) -> Register {
        let (float, integer) = ((domain, self.float), (domain, Format::I32));
        match *self.task.formula(term) {
            Formula::Input(slot) => {
                let input = self.input(slot, domain);
                self.widened(input)
            }
            Formula::Gather(slot, columns) => {
                let gathered = self.gather(slot, columns, domain);
                self.widened(gathered)
            }
            Formula::Index(_) => self.step(Opcode::CreateVecIndex, integer, &[]),
            Formula::ToFloat(a) => self.cast_to_float(a, domain),
            Formula::ToInt(a) => self.cast_to_integer(a, Format::I32, domain),
            Formula::ToBits(a) => self.same_bits(a, Format::I32, domain),
            Formula::WithBits(a) => self.same_bits(a, Format::F32, domain),
            Formula::Bitwise(bitwise, a, b) => self.bitwise(bitwise, [a, b], domain),
            Formula::Unary(Unary::Round(rounding), a) => {
                self.unary(Opcode::Cast(rounding.into()), float, a)
            }
            Formula::Unary(Unary::Abs, a) => self.unary(Opcode::Abs, float, a),
            Formula::Unary(Unary::Sqrt, a) => self.unary(Opcode::Sqrt, float, a),
            Formula::Unary(Unary::Exp, a) => self.unary(Opcode::Exp, float, a),
            Formula::Unary(Unary::Ln, a) => self.unary(Opcode::Ln, float, a),
            Formula::Binary(binary, a, b) => {
                let operands = self.numbers([a, b], domain);
                self.binary(binary, operands, domain)
            }
            Formula::Select(mask, a, b) => self.choose(mask, [a, b], domain),
            Formula::Custom(instruction, ref terms) => self.custom(instruction, terms, domain),
            _ => unreachable!("the term is a number by type, and not a scalar"),
        }
    }

    fn widened(&mut self, register: Register) -> Register {
        let info = self.code[register];
        let format = match info.format {
            Format::F32 | Format::F16 | Format::Bf16 => self.float,
            Format::I4
            | Format::I8
            | Format::U8
            | Format::I16
            | Format::I32
            | Format::U32
            | Format::I64 => Format::I32,
        };
        self.converted(register, format, info.domain)
    }

    pub(super) fn unary(
        &mut self,
        opcode: Opcode,
        result: (Domain, Format),
        operand: Term,
    ) -> Register {
        let value = self.number(operand, result.0);
        let operand = self.in_register(value, result.0);
        self.step(opcode, result, &[operand.into()])
    }

    /// Takes the form with a scalar operand wherever that gives the same result.
    fn binary(&mut self, binary: Binary, [a, b]: [Argument; 2], domain: Domain) -> Register {
        use Argument::{Register, Scalar};
        let result = (domain, self.format(a));
        let (opcode, with_scalar) = opcodes(binary);
        match (a, b, with_scalar) {
            (Register(_), Scalar(_), Some(opcode)) => return self.step(opcode, result, &[a, b]),
            (Scalar(_), Register(_), Some(opcode)) => return self.step(opcode, result, &[b, a]),
            (Scalar(_), Scalar(_), _) => {
                let a = self.copy(a, domain).into();
                return self.binary(binary, [a, b], domain);
            }
            (Scalar(_), Register(_), _) if binary == Binary::Sub => {
                let minus_one = Scalar(self.whole_number(-1, result.1));
                let negated = self.step(Opcode::Muls, result, &[b, minus_one]);
                return self.step(Opcode::Adds, result, &[negated.into(), a]);
            }
            (Register(_), Scalar(scalar), _) => {
                if let Some((opcode, inverse)) = self.inverse(binary, scalar) {
                    return self.step(opcode, result, &[a, Scalar(inverse)]);
                }
            }
            _ => {}
        }
        let operands = [a, b].map(|operand| self.in_register(operand, domain).into());
        self.step(opcode, result, &operands)
    }

    /// The chip cannot subtract a scalar or divide by one, but it can add or multiply.
    fn inverse(&mut self, binary: Binary, scalar: Immediate) -> Option<(Opcode, Immediate)> {
        match (binary, scalar) {
            (Binary::Sub, Immediate::Float(number, format)) => {
                Some((Opcode::Adds, Immediate::Float(-number, format)))
            }
            (Binary::Sub, Immediate::Bits { bits, is_negated }) => {
                let is_negated = !is_negated;
                Some((Opcode::Adds, Immediate::Bits { bits, is_negated }))
            }
            (Binary::Sub, Immediate::Integer(value, format)) => {
                let can_negate = self.scalars.interval(value).low > i32::MIN.into();
                let negated = Immediate::Integer(self.scalars.sub(0, value), format);
                can_negate.then_some((Opcode::Adds, negated))
            }
            (Binary::Div, Immediate::Float(number, Format::F32)) => {
                const FRACTION: u32 = (1 << (f32::MANTISSA_DIGITS - 1)) - 1;
                let is_exact = number.to_bits() & FRACTION == 0 && number.recip().is_normal();
                is_exact.then_some((Opcode::Muls, Immediate::Float(number.recip(), Format::F32)))
            }
            _ => None,
        }
    }

    pub(super) fn whole_number(&mut self, number: i16, format: Format) -> Immediate {
        match format {
            Format::I32 => Immediate::Integer(self.scalars.value(i32::from(number)), format),
            _ => Immediate::Float(number.into(), format),
        }
    }

    fn gather(&mut self, slot: usize, columns: Term, domain: Domain) -> Register {
        let reading = self.task.reading(slot);
        let (plane, rows) = (reading.plane, reading.view.region.shape[0]);
        let row_step = if rows == self.task.assignment.shape[Axis::Row as usize] {
            self.scalars.value(plane.pitch)
        } else {
            let serves_all = self.scalars.compare(rows, Comparison::Equal, 1);
            self.scalars.select(serves_all, 0, plane.pitch)
        };
        let table = self.code.add(RegisterInfo {
            domain,
            format: plane.format(),
            content: Content::Table(row_step),
            home: Home::Input {
                plane,
                is_reusable: false,
            },
        });
        let lanes = match self.task.traits(columns).varies {
            [true, _] => Domain::Full,
            [false, _] => Domain::Cols,
        };
        let columns = self.number(columns, lanes);
        let size = self.whole_number(plane.format().size() as i16, Format::I32);
        let offsets = self.binary(Binary::Mul, [columns, Argument::Scalar(size)], lanes);
        let arguments = [table, self.keep_private(offsets)].map(Argument::from);
        self.step(Opcode::Gather, (domain, plane.format()), &arguments)
    }

    fn custom(&mut self, instruction: Instruction, terms: &[Term], domain: Domain) -> Register {
        let argument = |&term: &Term| {
            let value = self.number(term, domain);
            let register = self.expanded(value, domain);
            self.keep_private(register).into()
        };
        let arguments: Vec<_> = terms.iter().map(argument).collect();
        let opcode = Opcode::Custom(instruction);
        self.step(opcode, (domain, Format::F32), &arguments)
    }
}

/// The instruction on two tiles, and the one on a tile and a scalar in either order.
fn opcodes(binary: Binary) -> (Opcode, Option<Opcode>) {
    match binary {
        Binary::Add => (Opcode::Add, Some(Opcode::Adds)),
        Binary::Mul => (Opcode::Mul, Some(Opcode::Muls)),
        Binary::Max => (Opcode::Max, Some(Opcode::Maxs)),
        Binary::Min => (Opcode::Min, Some(Opcode::Mins)),
        Binary::Sub => (Opcode::Sub, None),
        Binary::Div => (Opcode::Div, None),
    }
}
