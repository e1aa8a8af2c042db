//! A statement as a list of instructions on virtual registers, which have no place in UB yet.

use super::masks::BitOrder;
use super::plane::Plane;
use crate::{Format, Immediate, Opcode, Value};

/// The lanes over which a value is computed, from the outermost loop to the innermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Domain {
    /// One lane for each column of a chunk.
    Cols,
    /// One lane for each row of a band.
    Rows,
    /// One lane for each element of a chunk.
    Full,
}

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    /// An element for each lane.
    Elements,
    /// A bit for each lane.
    Bits,
    /// A block for each lane, as `Brcb` leaves them.
    Blocks,
    /// The rows of a gather's table, this many elements apart.
    Table(Value),
    /// The partial results of a reduction along rows.
    Partials,
    /// For a reduction of integers along rows, a block of partial results for each lane, and room
    /// to combine those.
    PartialBlocks,
}

/// Where a register may lie.
#[derive(Clone, Copy, Debug)]
pub(super) enum Home {
    /// Among the temporaries, or in a tile that is free for the moment.
    Anywhere,
    /// Among the temporaries.
    Private,
    /// It is one of the statement's inputs.
    Input { plane: Plane, is_reusable: bool },
    /// It is the statement's destination, or the results of its reduction.
    Output(Plane),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RegisterInfo {
    pub(super) domain: Domain,
    pub(super) format: Format,
    pub(super) content: Content,
    pub(super) home: Home,
}

/// A value that one step writes, or an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Register(pub(super) usize);

/// What a [`Step`] reads.
#[derive(Clone, Copy, Debug)]
pub(super) enum Argument {
    Register(Register),
    Scalar(Immediate),
}

/// One instruction, over the domain of its result.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) opcode: Opcode,
    pub(super) result: Register,
    pub(super) arguments: Vec<Argument>,
    /// The format as which it sees its elements, if that is not their own.
    pub(super) seen_as: Option<Format>,
}

impl Step {
    pub(super) fn sources(&self) -> impl Iterator<Item = Register> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Register(register) => Some(*register),
            Argument::Scalar(_) => None,
        })
    }

    /// Whether its result may replace a source of the same size.
    pub(super) fn works_in_place(&self) -> bool {
        use Opcode::{Brcb, Custom, Gather, WholeReduce};
        !matches!(self.opcode, Brcb | Custom(_) | Gather | WholeReduce(_))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct VirtualCode {
    registers: Vec<RegisterInfo>,
    /// In the order of their domains, once the code is complete.
    pub(super) steps: Vec<Step>,
    /// The register that is reduced, and where the results of this piece of the columns go.
    pub(super) reduced: Option<[Register; 2]>,
    /// That of the masks over [`Domain::Full`].
    pub(super) bit_order: BitOrder,
}

impl VirtualCode {
    pub(super) fn add(&mut self, info: RegisterInfo) -> Register {
        self.registers.push(info);
        Register(self.registers.len() - 1)
    }

    pub(super) fn registers(&self) -> impl Iterator<Item = &RegisterInfo> {
        self.registers.iter()
    }

    pub(super) fn reduces(&self) -> bool {
        self.reduced.is_some()
    }

    /// How many steps pass over every element.
    pub(super) fn full_steps(&self) -> usize {
        let is_full = |step: &&Step| self[step.result].domain == Domain::Full;
        self.steps.iter().filter(is_full).count()
    }

    /// Orders the steps as the loops run them.
    pub(super) fn complete(mut self) -> Self {
        let registers = &self.registers;
        (self.steps).sort_by_key(|step| registers[step.result.0].domain);
        self
    }

    /// The statement's own tiles.
    pub(super) fn views(&self) -> impl Iterator<Item = Plane> {
        self.registers().filter_map(|info| match info.home {
            Home::Input { plane, .. } | Home::Output(plane) => Some(plane),
            Home::Anywhere | Home::Private => None,
        })
    }

    /// Those of them that it gives results to.
    pub(super) fn written(&self) -> impl Iterator<Item = Plane> {
        self.registers().filter_map(|info| match info.home {
            Home::Output(plane) => Some(plane),
            _ => None,
        })
    }
}

impl std::ops::Index<Register> for VirtualCode {
    type Output = RegisterInfo;

    fn index(&self, register: Register) -> &RegisterInfo {
        &self.registers[register.0]
    }
}

impl std::ops::IndexMut<Register> for VirtualCode {
    fn index_mut(&mut self, register: Register) -> &mut RegisterInfo {
        &mut self.registers[register.0]
    }
}
