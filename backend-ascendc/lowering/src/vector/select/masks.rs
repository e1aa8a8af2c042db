//! Terms that give a bit for each lane, and the choices made by them.
//!
//! Bits cannot be spread, so a mask is computed over the lanes of the step that uses it.

use super::Selector;
use crate::terms::{Formula, Term};
use crate::vector::masks::BitOrder;
use crate::vector::plane::Plane;
use crate::vector::virtual_code::{Argument, Content, Domain, Home, Register};
use crate::{Format, Immediate, Opcode};
use tilepipe_tile::expr::Comparison::{self, Equal, NotEqual};

impl Selector<'_> {
    pub(super) fn mask(&mut self, term: Term, domain: Domain) -> Register {
        self.bits_where(term, true, domain)
    }

    /// A bit for each lane in which `term` is `truth`.
    fn bits_where(&mut self, term: Term, truth: bool, domain: Domain) -> Register {
        if let Some(&known) = self.masks.get(&(term, truth, domain)) {
            return known;
        }
        let mask = self.direct_bits(term, truth, domain).unwrap_or_else(|| {
            let opposite = self.bits_where(term, !truth, domain);
            self.bits(Opcode::Not, domain, &[opposite.into()])
        });
        self.masks.insert((term, truth, domain), mask);
        mask
    }

    /// The same, if that takes no `Not`. For one truth or the other it never does.
    fn direct_bits(&mut self, term: Term, truth: bool, domain: Domain) -> Option<Register> {
        let task = self.task;
        let mut logic = |opcode, terms: [Term; 2]| {
            let masks = terms.map(|term| self.mask(term, domain).into());
            self.bits(opcode, domain, &masks)
        };
        match *task.formula(term) {
            Formula::And(a, b) => truth.then(|| logic(Opcode::And, [a, b])),
            Formula::Or(a, b) => truth.then(|| logic(Opcode::Or, [a, b])),
            Formula::Not(a) => Some(self.bits_where(a, !truth, domain)),
            Formula::Compare(stated, a, b) => {
                let comparison = if truth { stated } else { opposite(stated) };
                // Every comparison of the chip is false for NaN, and integers have only `EQ`.
                let is_direct = truth == (stated != NotEqual)
                    || [a, b].map(|term| task.assignment.terms.is_never_nan(term)) == [true; 2];
                is_direct.then(|| {
                    let operands = self.numbers([a, b], domain);
                    self.compare(comparison, operands, domain)
                })
            }
            Formula::Input(slot) => {
                let number = self.as_number(slot, self.domain(term, domain), domain);
                let zero = Argument::Scalar(Immediate::Float(0.0, self.format(number)));
                let comparison = if truth { NotEqual } else { Equal };
                Some(self.compare(comparison, [number, zero], domain))
            }
            _ => unreachable!("the term is a mask by type"),
        }
    }

    /// The first arm where `mask` holds, else the second.
    pub(super) fn choose(&mut self, mask: Term, mut arms: [Term; 2], domain: Domain) -> Register {
        let is_swapped = match arms.map(|arm| self.immediate(arm).is_some_and(can_be_arm)) {
            [true, false] => true,
            [false, true] => false,
            _ => matches!(self.task.formula(mask), Formula::Compare(NotEqual, ..)),
        };
        let mask = self.bits_where(mask, !is_swapped, domain);
        arms.rotate_left(usize::from(is_swapped));
        let arms = self.numbers(arms, domain);
        self.select(mask, arms)
    }

    /// The first arm where `mask` is set, else the second. Only the second can stay a scalar.
    pub(super) fn select(&mut self, mask: Register, [a, b]: [Argument; 2]) -> Register {
        let (domain, format) = (self.code[mask].domain, self.format(a));
        let overshoots = self.bit_order(domain) == BitOrder::Rows;
        let a = self.walkable(a, domain, overshoots);
        let b = match b {
            Argument::Scalar(scalar) if can_be_arm(scalar) => b,
            _ => self.walkable(b, domain, overshoots),
        };
        let result = self.register(domain, format, Content::Elements);
        let step = self.push(Opcode::Select, result, &[mask.into(), a, b]);
        step.seen_as = (format == Format::I32).then_some(Format::F32);
        if overshoots {
            self.keep_private(result);
        }
        result
    }

    /// Whether a `Select` over the whole chunk can put its results into `destination`.
    pub(super) fn can_select_into(&self, destination: &Plane) -> bool {
        match self.code.bit_order {
            BitOrder::Run => self.chunks.can_fill(destination),
            BitOrder::Strips => true,
            BitOrder::Rows => destination.is_open && destination.is_roomy,
        }
    }

    fn bit_order(&self, domain: Domain) -> BitOrder {
        match domain {
            Domain::Full => self.code.bit_order,
            Domain::Cols | Domain::Rows => BitOrder::Run,
        }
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
        let a = self.walkable(a, domain, true);
        if let Argument::Scalar(_) = b {
            return self.bits(Opcode::CompareScalar(comparison), domain, &[a, b]);
        }
        let b = self.walkable(b, domain, true);
        self.bits(Opcode::Compare(comparison), domain, &[a, b])
    }

    /// `argument` in a register that a call can read in the order of the bits. One that
    /// `overshoots` reads whole repeats, which must not reach beyond a tile.
    fn walkable(&mut self, argument: Argument, domain: Domain, overshoots: bool) -> Argument {
        let mut register = match self.bit_order(domain) {
            BitOrder::Run => self.dense(argument, domain),
            BitOrder::Strips | BitOrder::Rows => self.in_register(argument, Domain::Cols),
        };
        let info = self.code[register];
        let is_spread = (info.domain, domain) == (Domain::Rows, Domain::Full);
        if !overshoots || is_spread {
            return register.into();
        }
        if matches!(info.home, Home::Input { plane, .. } if !plane.is_roomy) {
            register = self.copy(argument, info.domain);
        }
        self.keep_private(register).into()
    }

    /// The tile of `bool` in `slot`, which has the lanes of `own`, as floats.
    fn as_number(&mut self, slot: usize, own: Domain, domain: Domain) -> Argument {
        // A repeat of halves has twice the lanes, which only bits in one run can follow.
        let format = match own == domain && self.bit_order(domain) == BitOrder::Run {
            true => Format::F16,
            false => Format::F32,
        };
        let input = self.input(slot, own);
        self.converted(input, format, own).into()
    }
}

/// Integers are chosen as if they were floats, which no scalar can stand for.
fn can_be_arm(scalar: Immediate) -> bool {
    scalar.format() != Format::I32
}

/// The comparison that holds with its operands exchanged.
fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        Equal | NotEqual => comparison,
    }
}

/// The comparison that holds where this one does not, if no operand is NaN.
fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::GreaterOrEqual,
        Comparison::LessOrEqual => Comparison::Greater,
        Comparison::Greater => Comparison::LessOrEqual,
        Comparison::GreaterOrEqual => Comparison::Less,
        Equal => NotEqual,
        NotEqual => Equal,
    }
}
