//! The host side of a kernel: its schedule and phases.

mod buffers;
mod requirements;
mod scalars;
mod tensors;

use std::cell::RefCell;
use std::panic::Location;

use buffers::check_declaration;

use crate::backend::{BufferInfo, Host, Phase};
use crate::side::{Cube, Mixed, Side, SideKind, Vector};
use crate::{Backend, Chip, Core, Int, KernelType, Result, Settled, Shapes};

/// The one pipe of a kernel: Ascend C's `TPipe`, together with the host's tiling function.
pub struct Pipe<'a, B: Backend> {
    host: &'a dyn Host<B>,
    chip: &'a Chip,
    shapes: &'a Shapes,
    kernel_type: Option<KernelType>,
    declared: RefCell<Declared>,
}

struct Declared {
    tensors: Vec<&'static str>,
    buffers: Vec<BufferInfo>,
    slots: usize,
}

impl<'a, B: Backend> Pipe<'a, B> {
    pub(crate) fn new(
        host: &'a dyn Host<B>,
        chip: &'a Chip,
        shapes: &'a Shapes,
        kernel_type: Option<KernelType>,
    ) -> Self {
        Self {
            host,
            chip,
            shapes,
            kernel_type,
            declared: RefCell::new(Declared {
                tensors: Vec::with_capacity(8),
                buffers: Vec::with_capacity(10),
                slots: 0,
            }),
        }
    }

    /// The chip the kernel was planned for.
    pub fn chip(&self) -> &'a Chip {
        self.chip
    }

    /// The vector cores in each block of a mixed phase.
    pub fn sub_cores(&self) -> usize {
        self.kernel_type
            .map_or(self.chip.sub_cores(), |stated| stated.task_ratio(self.chip))
    }

    /// Names a value of the schedule. In emitted source it is a field of the tiling data.
    pub fn named(&self, name: &'static str, value: Int<B>) -> Int<B> {
        Int(self.host.named(name, value.0))
    }

    /// How many cores to ask a phase for, if its `tasks` together cost about as much as light
    /// vector work on `elements` elements. A tiny launch then stays on the calling thread.
    pub fn cores_for(&self, tasks: Int<B>, elements: Int<B>) -> Int<B> {
        match self.chip.grain() {
            1 => tasks,
            grain => tasks.min(elements.div_ceil(grain).max(1)),
        }
    }

    /// Runs `body` on up to `tasks` vector cores, and waits for them all. Only GM outlasts a phase.
    #[track_caller]
    pub fn vector_phase<R: Settled>(
        &self,
        tasks: impl Into<Int<B>>,
        body: impl Fn(Core<'_, B, Vector>) -> R + Sync,
    ) -> Result<()> {
        self.phase(tasks.into(), &|core| drop(body(core)))
    }

    /// Runs `body` on up to `tasks` cube cores, and waits for them all.
    #[track_caller]
    pub fn cube_phase<R: Settled>(
        &self,
        tasks: impl Into<Int<B>>,
        body: impl Fn(Core<'_, B, Cube>) -> R + Sync,
    ) -> Result<()> {
        self.phase(tasks.into(), &|core| drop(body(core)))
    }

    /// Runs `body` on up to `tasks` blocks, each a cube core with its vector cores, and waits for
    /// them all. The body is one sequential program with cube and vector sections.
    #[track_caller]
    pub fn mixed_phase<R: Settled>(
        &self,
        tasks: impl Into<Int<B>>,
        body: impl Fn(Core<'_, B, Mixed>) -> R + Sync,
    ) -> Result<()> {
        self.phase(tasks.into(), &|core| drop(body(core)))
    }

    #[track_caller]
    fn phase<S: Side>(&self, tasks: Int<B>, body: &(dyn Fn(Core<'_, B, S>) + Sync)) -> Result<()> {
        let site = Location::caller();
        let declared = self.declared.borrow();
        let buffers = declared.buffers.as_slice();
        buffers.iter().try_for_each(check_declaration)?;
        let blocks_per_cube_core = match S::KIND {
            SideKind::Vector if self.kernel_type.is_some_and(KernelType::has_cube) => {
                self.sub_cores()
            }
            SideKind::Vector => self.chip.sub_cores(),
            SideKind::Cube | SideKind::Mixed => 1,
        };
        let cores = self.chip.cube_cores() * blocks_per_cube_core;
        let (blocks, sub_cores) = (tasks.min(cores).0, self.sub_cores());
        let phase = Phase {
            site,
            side: S::KIND,
            blocks,
            blocks_per_cube_core,
            sub_cores,
            buffers,
        };
        let stated = self.kernel_type;
        self.host.phase(&phase, &|backend| {
            Core::run(backend, buffers, site, stated, body)
        })
    }
}
