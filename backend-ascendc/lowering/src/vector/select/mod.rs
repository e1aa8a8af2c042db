//! Chooses the instructions for a statement's expression.
//!
//! A term is computed over no more lanes than it varies along: what is the same in a whole row is
//! computed once for each row, and spread by the instruction that uses it.

mod integers;
mod masks;
mod numbers;
mod results;

use std::collections::HashMap;

use super::chunks::Chunks;
use super::masks::BitOrder;
use super::operation::cast;
use super::task::Task;
use super::virtual_code::{
    Argument, Content, Domain, Home, Register, RegisterInfo, Step, VirtualCode,
};
use crate::terms::Term;
use crate::{Format, Opcode, Scalars};

/// With the order of mask bits that takes the fewest steps.
pub(super) fn instructions(scalars: &mut Scalars, task: &Task<'_>, chunks: Chunks) -> VirtualCode {
    let plain = with_order(scalars, task, chunks, BitOrder::Run);
    let has_masks = plain.registers().any(|each| each.content == Content::Bits);
    let strided = BitOrder::strided(task, chunks).filter(|_| has_masks);
    let strided = strided.map(|order| with_order(scalars, task, chunks, order));
    (strided.filter(|strided| strided.full_steps() < plain.full_steps())).unwrap_or(plain)
}

fn with_order(
    scalars: &mut Scalars,
    task: &Task<'_>,
    chunks: Chunks,
    bit_order: BitOrder,
) -> VirtualCode {
    let mut selector = Selector {
        scalars,
        task,
        chunks,
        float: Format::F32,
        code: VirtualCode::default(),
        known: HashMap::new(),
        masks: HashMap::new(),
        inputs: HashMap::new(),
        blocks: HashMap::new(),
    };
    selector.code.bit_order = bit_order;
    selector.statement();
    selector.code.complete()
}

struct Selector<'a> {
    scalars: &'a mut Scalars,
    task: &'a Task<'a>,
    chunks: Chunks,
    /// The format in which floats are computed.
    float: Format,
    code: VirtualCode,
    known: HashMap<(Term, Domain), Argument>,
    /// The bits where a term is true, or false.
    masks: HashMap<(Term, bool, Domain), Register>,
    /// By slot.
    inputs: HashMap<usize, Register>,
    /// What `Brcb` made of each register of [`Domain::Rows`].
    blocks: HashMap<Register, Register>,
}

impl Selector<'_> {
    /// The fewest lanes that hold `term` for a step over `user`.
    fn domain(&self, term: Term, user: Domain) -> Domain {
        match self.task.traits(term).varies {
            [true, true] => Domain::Full,
            [true, false] => Domain::Rows,
            [false, true] => Domain::Cols,
            [false, false] => user.min(Domain::Rows),
        }
    }

    fn format(&self, argument: Argument) -> Format {
        match argument {
            Argument::Register(register) => self.code[register].format,
            Argument::Scalar(scalar) => scalar.format(),
        }
    }

    fn register(&mut self, domain: Domain, format: Format, content: Content) -> Register {
        self.code.add(RegisterInfo {
            domain,
            format,
            content,
            home: Home::Anywhere,
        })
    }

    /// The tile in `slot`, in its own format.
    fn input(&mut self, slot: usize, domain: Domain) -> Register {
        let reading = self.task.reading(slot);
        *self.inputs.entry(slot).or_insert_with(|| {
            self.code.add(RegisterInfo {
                domain,
                format: reading.plane.format(),
                content: Content::Elements,
                home: Home::Input {
                    plane: reading.plane,
                    is_reusable: reading.is_reusable,
                },
            })
        })
    }

    /// Appends a step that writes `result`.
    fn push(&mut self, opcode: Opcode, result: Register, arguments: &[Argument]) -> &mut Step {
        let domain = self.code[result].domain;
        let arguments = arguments.iter().map(|&argument| match argument {
            Argument::Register(register) => Argument::Register(self.spread(register, domain)),
            scalar => scalar,
        });
        let step = Step {
            opcode,
            result,
            arguments: arguments.collect(),
            seen_as: None,
        };
        let position = self.code.steps.len();
        self.code.steps.push(step);
        &mut self.code.steps[position]
    }

    /// Appends a step that gives an element for each lane.
    fn step(
        &mut self,
        opcode: Opcode,
        (domain, format): (Domain, Format),
        arguments: &[Argument],
    ) -> Register {
        let result = self.register(domain, format, Content::Elements);
        self.push(opcode, result, arguments);
        result
    }

    /// `register`, as a step over `domain` can read it.
    fn spread(&mut self, register: Register, domain: Domain) -> Register {
        let info = self.code[register];
        if (info.domain, info.content, domain) != (Domain::Rows, Content::Elements, Domain::Full) {
            return register;
        }
        if let Some(&blocks) = self.blocks.get(&register) {
            return blocks;
        }
        let blocks = self.register(Domain::Rows, info.format, Content::Blocks);
        self.push(Opcode::Brcb, blocks, &[register.into()]);
        self.blocks.insert(register, blocks);
        blocks
    }

    /// A new register with the values of `argument`, over `domain`.
    fn copy(&mut self, argument: Argument, domain: Domain) -> Register {
        let format = self.format(argument);
        let opcode = match argument {
            Argument::Scalar(_) => Opcode::Duplicate,
            Argument::Register(_) => Opcode::Copy,
        };
        self.step(opcode, (domain, format), &[argument])
    }

    /// `argument` in a register, which may have fewer lanes than `domain`.
    fn in_register(&mut self, argument: Argument, domain: Domain) -> Register {
        match argument {
            Argument::Register(register) => register,
            Argument::Scalar(_) => self.copy(argument, domain),
        }
    }

    /// `argument` in a register with every lane of `domain`.
    fn expanded(&mut self, argument: Argument, domain: Domain) -> Register {
        match argument {
            Argument::Register(register) if self.code[register].domain == domain => register,
            _ => self.copy(argument, domain),
        }
    }

    /// The same, and with its lanes in one run, as the bits of a mask are.
    fn dense(&mut self, argument: Argument, domain: Domain) -> Register {
        let register = self.expanded(argument, domain);
        match self.code[register].home {
            Home::Input { plane, .. }
                if domain == Domain::Full && !self.chunks.is_dense(&plane) =>
            {
                self.copy(argument, domain)
            }
            _ => register,
        }
    }

    /// Keeps a computed register out of the statement's own tiles.
    fn keep_private(&mut self, register: Register) -> Register {
        let home = &mut self.code[register].home;
        if let Home::Anywhere = home {
            *home = Home::Private;
        }
        register
    }

    /// `register` in `format`, by way of the formats between them that the chip needs.
    fn converted(&mut self, register: Register, format: Format, domain: Domain) -> Register {
        use Format::{F16, I4, I8, I16, I32, U8};
        let from = self.code[register].format;
        let next = match (from, format) {
            _ if from == format => return register,
            // Each of these steps saturates, and a half holds every integer that a byte can.
            (I32, U8 | I8) => I16,
            (U8 | I8 | I4, _) => F16,
            (_, U8 | I8) if from != F16 => F16,
            _ => format,
        };
        let step = self.step(cast(from, next), (domain, next), &[register.into()]);
        self.converted(step, format, domain)
    }
}

impl From<Register> for Argument {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}
