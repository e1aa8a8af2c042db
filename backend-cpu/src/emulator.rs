//! The same backend, made faithful to a chip.

use tilepipe_clock::{Profile, Workload, estimate};
use tilepipe_lowering::lower;
use tilepipe_tile::{Arguments, Chip, Device, Kernel, Result};

use crate::launch::{Fidelity, launch};

/// Runs kernels on the CPU under the rules of an Ascend chip.
///
/// It first lowers the kernel exactly as the Ascend C backend does, so the two agree on what fits
/// and what can be expressed. It then runs the chip's blocks and vector cores with every copy made,
/// and reports reads of unwritten memory, misaligned tiles, races on GM and outputs left unwritten.
#[derive(Clone, Debug)]
pub struct Emulator {
    chip: Chip,
}

impl Emulator {
    /// Emulates [`Chip::atlas_a2`].
    pub fn new() -> Self {
        Self {
            chip: Chip::atlas_a2(),
        }
    }

    /// Emulates another chip.
    #[must_use]
    pub fn with_chip(mut self, chip: Chip) -> Self {
        self.chip = chip;
        self
    }

    /// Estimates the time of `kernel` on the emulated chip, which must be an Atlas A2.
    ///
    /// `tensors` are [`&Shapes`](tilepipe_tile::Shapes), [`&Arguments`](tilepipe_tile::Arguments)
    /// or a [`Workload`]. The same call always gives the same estimate.
    ///
    /// ```
    /// use tilepipe_cpu::Emulator;
    /// use tilepipe_tile::{Kernel, Result, Shapes};
    ///
    /// fn explain(kernel: &impl Kernel, shapes: &Shapes) -> Result<()> {
    ///     let profile = Emulator::new().profile(kernel, shapes)?;
    ///     println!("{:.1} µs. {}", profile.microseconds, profile.verdict());
    ///     Ok(())
    /// }
    /// ```
    pub fn profile<'a, K: Kernel>(
        &self,
        kernel: &K,
        tensors: impl Into<Workload<'a>>,
    ) -> Result<Profile> {
        estimate(kernel, &self.chip, &tensors.into())
    }
}

impl Default for Emulator {
    fn default() -> Self {
        Self::new()
    }
}

impl Device for Emulator {
    fn name(&self) -> &str {
        "emulator"
    }

    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn launch<K: Kernel>(&self, kernel: &K, arguments: Arguments<'_>) -> Result<()> {
        lower(kernel, &self.chip, &arguments.shapes())?;
        launch(kernel, &self.chip, None, Fidelity::Faithful, arguments)
    }
}
