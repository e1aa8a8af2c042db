//! What a core's scalar unit hands to its pipes.

use std::collections::VecDeque;

use tilepipe_lowering::{Event, Pipe};
use tilepipe_tile::Memory;

use super::code::{ISSUING, LabelId};
use crate::a2::Cycles;
use crate::cost::{Cost, Transfer};

/// Every pipe, in the order of their numbers.
pub const PIPES: [Pipe; 7] = [
    Pipe::Scalar,
    Pipe::Vector,
    Pipe::Cube,
    Pipe::Mte1,
    Pipe::Mte2,
    Pipe::Mte3,
    Pipe::Fixpipe,
];

/// One entry of a pipe's queue.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    Work(Cost, LabelId),
    Transfer(Transfer, LabelId),
    /// Waits until the pipe's earlier work is complete.
    Barrier,
    /// Raises the flag once the pipe's earlier work is complete.
    Set(Flag),
    Wait(Flag),
    /// The same as `Set`, for other cores.
    CrossCoreSet(CrossCoreFlag),
    /// Waits for this core's cross-core flag of that number.
    CrossCoreWait(u8),
    /// From here on these bytes hold a tile or, if they are negative, no longer do. It is no
    /// instruction, and only serves the report.
    Occupy(Memory, i64),
}

/// A flag between two pipes of one core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flag {
    pub event: Event,
    /// 0 for a flag that is set and at once awaited. Each buffer of a queue has its own number.
    pub owner: usize,
}

impl Flag {
    pub fn index(self) -> usize {
        let Event { from, to } = self.event;
        (self.owner * PIPES.len() + from as usize) * PIPES.len() + to as usize
    }
}

/// A cross-core flag that goes up when all of a group have set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CrossCoreFlag {
    pub scope: Scope,
    pub id: u8,
}

/// Who sets a cross-core flag, and who sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Every core of the launch.
    Launch,
    /// Every core of the setter's side.
    Side,
    /// The cores of the setter's side in its block.
    Siblings,
    /// The same set it, and the other side of the block sees it.
    Across,
}

/// The orders of one statement, oldest first.
#[derive(Default)]
pub struct Orders(pub VecDeque<(Pipe, Order)>);

impl Orders {
    pub fn push(&mut self, pipe: Pipe, order: Order) {
        self.0.push_back((pipe, order));
    }

    /// Keeps the scalar unit busy.
    pub fn spend(&mut self, cycles: Cycles) {
        self.push(Pipe::Scalar, Order::Work(Cost::new(cycles, 0.0), ISSUING));
    }

    pub fn set(&mut self, flag: Flag) {
        self.push(flag.event.from, Order::Set(flag));
    }

    pub fn wait(&mut self, flag: Flag) {
        self.push(flag.event.to, Order::Wait(flag));
    }

    /// Makes `to` wait for the earlier work of `from`.
    pub fn after(&mut self, from: Pipe, to: Pipe) {
        let event = Event { from, to };
        let flag = Flag { event, owner: 0 };
        self.set(flag);
        self.wait(flag);
    }

    /// Makes the scalar unit wait for all earlier work.
    pub fn drain(&mut self) {
        (PIPES[1..].iter()).for_each(|&pipe| self.after(pipe, Pipe::Scalar));
    }
}
