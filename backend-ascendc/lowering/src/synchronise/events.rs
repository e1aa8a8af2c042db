//! The events that a queue sets and waits for.

use std::fmt;

use crate::{Buffer, BufferKind, Pipe};
use tilepipe_tile::position::Place;

/// A `HardEvent`: `to` waits until `from` has done its earlier work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    /// The pipe that sets the flag.
    pub from: Pipe,
    /// The pipe that waits.
    pub to: Pipe,
}

impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}_{}", self.from, self.to)
    }
}

impl Buffer {
    /// From `EnQue` to `DeQue`, given their user positions if any. Only a queue has one.
    pub fn ready_event(&self, user_route: Option<[Place; 2]>) -> Option<Event> {
        let BufferKind::Queue { route, .. } = self.kind else {
            return None;
        };
        let (from, to) = match user_route.unwrap_or(route) {
            [Place::Gm, Place::VecIn] => (Pipe::Mte2, Pipe::Vector),
            [Place::Gm, _] => (Pipe::Mte2, Pipe::Mte1),
            [Place::VecOut, _] => (Pipe::Vector, Pipe::Mte3),
            [Place::VecIn, _] => (Pipe::Mte2, Pipe::Mte3),
            [Place::Co1, _] => (Pipe::Cube, Pipe::Fixpipe),
            _ => (Pipe::Mte1, Pipe::Cube),
        };
        Some(Event { from, to })
    }

    /// From `FreeTensor` to the next `AllocTensor` of the same buffer. Only a queue has one.
    pub fn free_event(&self) -> Option<Event> {
        let Event { from, to } = self.ready_event(None)?;
        Some(Event { from: to, to: from })
    }
}
