//! What an instruction costs, as far as that does not depend on the other cores.

mod banks;
pub mod cube;
mod lines;
mod transfer;
mod vector;

pub use transfer::{Direction, Requests, Transfer};
pub use vector::{VectorCosts, VectorShape};

use super::a2::Cycles;

/// The time of an instruction that stays on the chip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// Until the pipe can start the next.
    pub cycles: Cycles,
    /// From then until the results are there.
    pub latency: Cycles,
    /// The part of `cycles` that bank conflicts add.
    pub conflicts: Cycles,
}

impl Cost {
    pub fn new(cycles: Cycles, latency: Cycles) -> Self {
        Self {
            cycles,
            latency,
            conflicts: 0.0,
        }
    }
}
