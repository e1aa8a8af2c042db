//! The same backend, made faithful to a chip.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use tilepipe_clock::{Profile, Workload, estimate};
use tilepipe_lowering::{Evaluator, Origin, Program, lower};
use tilepipe_tile::backend::{Base, KernelOn, TensorId};
use tilepipe_tile::{Arguments, Chip, Device, Kernel, Result, Shapes};

use crate::core::CpuCore;
use crate::launch::{Fidelity, Reads, launch};

/// Runs kernels on the CPU under the rules of an Ascend chip.
///
/// It first lowers the kernel exactly as the Ascend C backend does, so the two agree on what fits
/// and what can be expressed. It then runs the chip's blocks and vector cores with every copy made,
/// and reports reads of unwritten memory, misaligned tiles, races on GM and outputs left unwritten.
/// Last, it makes every check on which the emitted kernel would trap.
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
    /// `tensors` are [`&Shapes`](Shapes), [`&Arguments`](tilepipe_tile::Arguments)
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
        let shapes = arguments.shapes();
        let program = lower(kernel, &self.chip, &shapes)?;
        self.emulate(kernel, &program, &shapes, arguments)
    }
}

impl Emulator {
    /// Runs `kernel`, whose lowered form is `program`.
    fn emulate(
        &self,
        kernel: &dyn KernelOn<CpuCore>,
        program: &Program,
        shapes: &Shapes,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        arguments.staged(&mut |arguments| {
            let mut evaluator = Evaluator::new(&program.scalars, shapes);
            for (id, (_, argument)) in arguments.iter().enumerate() {
                evaluator.set_strides(TensorId(id), argument.view().strides());
            }
            let reads = program.has_checks().then(RefCell::default);
            launch(
                kernel,
                &self.chip,
                None,
                Fidelity::Faithful,
                arguments,
                reads.as_ref(),
            )?;
            reads.map_or(Ok(()), |reads| {
                replay_checks(program, &mut evaluator, reads.take())
            })
        })
    }
}

/// Makes the checks of the emitted kernel, on the numbers that the launch has read.
fn replay_checks(
    program: &Program,
    evaluator: &mut Evaluator<'_>,
    reads: Vec<Reads>,
) -> Result<()> {
    let mut numbers = HashMap::<_, VecDeque<i64>>::new();
    for (phase, reads) in reads.into_iter().enumerate() {
        for (base, core, number) in reads {
            let origin = match base {
                Base::Tile(_) => Origin::TileOf(core),
                Base::Tensor(element) => {
                    let axes = element
                        .origin
                        .iter()
                        .zip(&program.tensor(element.tensor).strides);
                    let offsets = axes.map(|(index, &stride)| index * evaluator.get(stride));
                    Origin::Tensor(element.tensor, offsets.sum())
                }
            };
            numbers
                .entry((phase, origin))
                .or_default()
                .push_back(number);
        }
    }
    // An element that changes in a phase has one reader. Any other may be read again and again.
    program.replay_checks(evaluator, &mut |phase, origin| {
        let numbers = numbers.entry((phase, origin)).or_default();
        // Only the indices of a copy are not noted. The launch has checked those, and 0 is one.
        let number = numbers.front().copied().unwrap_or(0);
        if numbers.len() > 1 {
            numbers.pop_front();
        }
        number
    })
}
