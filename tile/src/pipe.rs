//! The host side of a kernel: declarations, schedule and phases.

use std::cell::RefCell;
use std::panic::Location;

use crate::backend::{BufferId, BufferInfo, Host, Phase, Requirement, Role, TensorId, TileId};
use crate::error::{ArgumentError, QueueError};
use crate::expr::Comparison;
use crate::position::{BindsTo, Place, QueuePosition, ScratchPosition};
use crate::side::{Cube, Mixed, Side, SideKind, Vector};
use crate::{
    Backend, Buffers, Chip, Core, DType, Element, Error, Global, Int, KernelType, MAX_RANK, Name,
    Queue, Read, ReadWrite, Result, Scratch, Settled, Shapes, Site, Write,
};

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

/// The most buffers that one queue may have on any backend. Chips allow fewer.
const MAX_BUFFERS: usize = 64;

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

    /// Whether the caller gave a tensor of this name, and its element type.
    pub fn dtype_of(&self, name: &str) -> Option<DType> {
        self.shapes.find(name).map(|tensor| tensor.dtype())
    }

    /// Declares a tensor that the kernel reads.
    #[track_caller]
    pub fn input<T: Element>(&self, name: &'static str) -> Result<Global<B, T, Read>> {
        self.tensor(name, Role::Input)
    }

    /// Declares an input that the caller may leave out.
    #[track_caller]
    pub fn optional_input<T: Element>(&self, name: &'static str) -> Result<Option<Global<B, T>>> {
        if self.dtype_of(name).is_some() {
            self.input(name).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Declares a tensor of which the kernel writes every element.
    #[track_caller]
    pub fn output<T: Element>(&self, name: &'static str) -> Result<Global<B, T, Write>> {
        self.tensor(name, Role::Output)
    }

    /// Declares an output that the caller may leave out.
    #[track_caller]
    pub fn optional_output<T: Element>(
        &self,
        name: &'static str,
    ) -> Result<Option<Global<B, T, Write>>> {
        if self.dtype_of(name).is_some() {
            self.output(name).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Declares a tensor that arrives with values, and that the kernel may read and write.
    #[track_caller]
    pub fn in_out<T: Element>(&self, name: &'static str) -> Result<Global<B, T, ReadWrite>> {
        self.tensor(name, Role::InOut)
    }

    /// Declares GM that the device allocates for this launch. It starts unwritten.
    #[track_caller]
    pub fn workspace<T: Element>(
        &self,
        name: &'static str,
        shape: &[Int<B>],
    ) -> Result<Global<B, T, ReadWrite>> {
        self.reserve(name, shape.len())?;
        let extents: Vec<_> = shape.iter().map(|len| len.0).collect();
        let id = self
            .host
            .workspace(Location::caller(), name, T::DTYPE, &extents)?;
        Ok(Global::new(id, name, shape.len(), |axis| shape[axis]))
    }

    /// Declares a queue at position `P`.
    #[track_caller]
    pub fn queue<T: Element, P: QueuePosition>(
        &self,
        name: impl Into<Name>,
        buffers: impl Into<Buffers>,
    ) -> Queue<B, T, P> {
        let buffers = buffers.into();
        let tile = self.declare(name.into(), T::DTYPE, P::PLACE, Some(P::ROUTE), buffers);
        Queue::new(tile.buffer, buffers.capacity)
    }

    /// Declares a queue by its source and destination: Ascend C's `TQueBind`.
    #[track_caller]
    pub fn bound_queue<T: Element, Source: BindsTo<Destination>, Destination>(
        &self,
        name: impl Into<Name>,
        buffers: impl Into<Buffers>,
    ) -> Queue<B, T, Source::Home> {
        self.queue(name, buffers)
    }

    /// Declares a scratch tile in UB.
    #[track_caller]
    pub fn scratch<T: Element>(&self, name: impl Into<Name>, shape: [usize; 2]) -> Scratch<B, T> {
        self.scratch_at(name, shape)
    }

    /// Declares a scratch tile at position `P`.
    #[track_caller]
    pub fn scratch_at<T: Element, P: ScratchPosition>(
        &self,
        name: impl Into<Name>,
        shape: [usize; 2],
    ) -> Scratch<B, T, P> {
        let buffers = Buffers::single(shape).depth(0);
        Scratch::new(
            self.declare(name.into(), T::DTYPE, P::PLACE, None, buffers),
            shape,
        )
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

    /// Refuses the launch unless `found` compares so with `wanted`. `what` names `found`.
    #[track_caller]
    pub fn require(
        &self,
        what: impl Into<Name>,
        found: Int<B>,
        comparison: Comparison,
        wanted: impl Into<Int<B>>,
    ) -> Result<()> {
        let (site, what, wanted) = (Location::caller(), what.into(), wanted.into().0);
        self.host.require(Requirement {
            site,
            what,
            axis: None,
            found: found.0,
            comparison,
            wanted,
        })
    }

    /// Refuses the launch unless `tensor` has this shape.
    #[track_caller]
    pub fn require_shape<T: Element, A>(
        &self,
        tensor: &Global<B, T, A>,
        shape: &[Int<B>],
    ) -> Result<()> {
        let (site, name, extents) = (Location::caller(), tensor.name(), tensor.extents());
        if extents.len() != shape.len() {
            let (found, expected) = (extents.len(), shape.len());
            return Err(ArgumentError::Rank {
                tensor: name.into(),
                found,
                expected,
            }
            .into());
        }
        extents
            .iter()
            .zip(shape)
            .enumerate()
            .try_for_each(|(axis, (found, wanted))| {
                self.host.require(Requirement {
                    site,
                    what: name.into(),
                    axis: Some(axis),
                    found: found.0,
                    comparison: Comparison::Equal,
                    wanted: wanted.0,
                })
            })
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

    /// The first tensor that the caller gave and the kernel never declared.
    pub(crate) fn unused_tensor(&self) -> Option<&str> {
        let declared = self.declared.borrow();
        let mut names = self.shapes.tensors().iter().map(|tensor| tensor.name());
        names.find(|name| !declared.tensors.contains(name))
    }

    #[track_caller]
    fn phase<S: Side>(&self, tasks: Int<B>, body: &(dyn Fn(Core<'_, B, S>) + Sync)) -> Result<()> {
        let site = Location::caller();
        let declared = self.declared.borrow();
        let buffers = declared.buffers.as_slice();
        buffers.iter().try_for_each(check_declaration)?;
        let cores = match S::KIND {
            SideKind::Vector if self.kernel_type.is_some_and(KernelType::has_cube) => {
                self.chip.cube_cores() * self.sub_cores()
            }
            SideKind::Vector => self.chip.vector_cores(),
            SideKind::Cube | SideKind::Mixed => self.chip.cube_cores(),
        };
        let (blocks, sub_cores) = (tasks.min(cores).0, self.sub_cores());
        let phase = Phase {
            site,
            side: S::KIND,
            blocks,
            sub_cores,
            buffers,
        };
        let stated = self.kernel_type;
        self.host.phase(&phase, &|backend| {
            Core::run(backend, buffers, site, stated, body)
        })
    }

    #[track_caller]
    fn tensor<T: Element, A>(&self, name: &'static str, role: Role) -> Result<Global<B, T, A>> {
        let (id, rank) = self.bind(Location::caller(), name, T::DTYPE, role)?;
        Ok(Global::new(id, name, rank, |axis| {
            Int(self.host.extent(id, axis))
        }))
    }

    fn bind(
        &self,
        site: Site,
        name: &'static str,
        expected: DType,
        role: Role,
    ) -> Result<(TensorId, usize)> {
        let id = TensorId(self.shapes.position(name)?);
        let tensor = &self.shapes.tensors()[id.0];
        let found = tensor.dtype();
        if found != expected {
            return Err(ArgumentError::DType {
                tensor: name.into(),
                found,
                expected,
            }
            .into());
        }
        if role != Role::Input && !tensor.is_writable() {
            return Err(ArgumentError::ReadOnly {
                tensor: name.into(),
            }
            .into());
        }
        self.reserve(name, tensor.shape().len())?;
        self.host.bind(site, id, role);
        Ok((id, tensor.shape().len()))
    }

    fn reserve(&self, name: &'static str, rank: usize) -> Result<()> {
        let names = &mut self.declared.borrow_mut().tensors;
        if names.contains(&name) {
            return Err(ArgumentError::Duplicate {
                tensor: name.into(),
            }
            .into());
        }
        if rank > MAX_RANK {
            return Err(ArgumentError::TooManyAxes {
                tensor: name.into(),
                found: rank,
            }
            .into());
        }
        names.push(name);
        Ok(())
    }

    /// Returns the identity of the first buffer.
    #[track_caller]
    fn declare(
        &self,
        name: Name,
        dtype: DType,
        place: Place,
        route: Option<[Place; 2]>,
        Buffers {
            capacity,
            count,
            depth,
        }: Buffers,
    ) -> TileId {
        let mut declared = self.declared.borrow_mut();
        let (site, first_slot) = (Location::caller(), declared.slots);
        let buffer = BufferId(declared.buffers.len() as u32);
        declared.slots += count.min(MAX_BUFFERS);
        let info = BufferInfo {
            name,
            site,
            dtype,
            place,
            route,
            capacity,
            count,
            depth,
            first_slot,
        };
        declared.buffers.push(info);
        TileId {
            buffer,
            slot: first_slot as u32,
            serial: 0,
        }
    }
}

fn check_declaration(buffer: &BufferInfo) -> Result<()> {
    let BufferInfo {
        count, capacity, ..
    } = *buffer;
    if (1..=MAX_BUFFERS).contains(&count) && !capacity.contains(&0) {
        return Ok(());
    }
    let queue = buffer.name.to_string();
    Err(Error::from(QueueError::Declaration {
        queue,
        buffers: count,
        capacity,
    })
    .at(buffer.site))
}
