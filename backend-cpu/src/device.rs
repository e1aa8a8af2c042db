//! The fast device.

use tilepipe_tile::{Arguments, Chip, Device, Kernel, Result};

use crate::Isa;
use crate::caches::host_chip;
use crate::launch::{Fidelity, launch};

/// Runs kernels as fast as this CPU can, in the caller's rayon pool.
///
/// The hardware's copies are left out, and each vector statement is one SIMD loop. Bounds, shapes,
/// the queue rules and races on GM are checked; a chip's capacities and reads of unwritten memory
/// are the emulator's to check.
///
/// A kernel is compiled in the crate that launches it, and runs about 100 times slower without
/// optimisation: give that crate's `dev` profile an `opt-level`.
#[derive(Clone, Debug, Default)]
pub struct Cpu {
    isa: Option<Isa>,
}

impl Cpu {
    /// Uses the best instruction set that the CPU has, or the one that `TILEPIPE_ISA` names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this instruction set, whatever `TILEPIPE_ISA` says.
    #[must_use]
    pub fn with_isa(mut self, isa: Isa) -> Self {
        self.isa = Some(isa);
        self
    }
}

impl Device for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn chip(&self) -> &Chip {
        host_chip(self.isa.or_else(|| Isa::detect().ok()))
    }

    fn launch<K: Kernel>(&self, kernel: &K, arguments: Arguments<'_>) -> Result<()> {
        launch(
            kernel,
            self.chip(),
            self.isa,
            Fidelity::Fast,
            arguments,
            None,
        )
    }
}
