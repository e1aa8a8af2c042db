//! The memory that a statement touches.

use std::ops::Range;

use super::extent::Extent;
use crate::cube::{CubeInstruction, MatrixStore};
use crate::{
    Access, Action, BufferKind, Instruction, Opcode, Pipe, Program, Scalars, Statement, Tile,
};
use tilepipe_tile::Atomic;
use tilepipe_tile::backend::{BufferId, Role, TensorId};

/// A tensor, or all the buffers of a queue or a scratch tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Storage {
    Tensor(TensorId),
    Buffer(BufferId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Touch {
    Read,
    Write,
    /// A store by index. No two may write one element, so they need no order among themselves.
    Scatter,
    /// An atomic store. Those of one mode need no order among themselves.
    Combine(Atomic),
    /// A product that may accumulate. It orders itself after earlier products.
    Accumulate,
}

/// One access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Footprint {
    pub(super) storage: Storage,
    /// Which of a queue's buffers it is in. Other storage has only one.
    pub(super) tile: Option<Tile>,
    pub(super) pipe: Pipe,
    pub(super) touch: Touch,
    pub(super) bytes: Range<usize>,
    /// By axis. Missing axes are [`Extent::Any`].
    pub(super) extents: Vec<Extent>,
}

/// What a statement touches, and the pipe that must wait for earlier accesses to the same.
#[derive(Clone, Debug)]
pub(super) struct Usage {
    pub(super) first_pipe: Pipe,
    pub(super) footprints: Vec<Footprint>,
}

const ALL_BYTES: Range<usize> = 0..usize::MAX;

impl Footprint {
    /// Whether `later` must wait for this access.
    pub(super) fn conflicts(&self, later: &Self, scalars: &Scalars) -> bool {
        let commute = match (self.touch, later.touch) {
            (Touch::Read | Touch::Scatter | Touch::Combine(_), other) if other == self.touch => {
                true
            }
            (_, Touch::Accumulate) => self.pipe == later.pipe,
            _ => false,
        };
        let mut axes = self.extents.iter().zip(&later.extents);
        !commute
            && (self.storage, self.tile) == (later.storage, later.tile)
            && self.bytes.start.max(later.bytes.start) < self.bytes.end.min(later.bytes.end)
            && !axes.any(|(own, other)| own.is_apart(*other, scalars))
    }
}

impl Usage {
    pub(super) fn of(program: &mut Program, statement: &Statement) -> Option<Self> {
        match statement {
            Statement::Work(instruction) => Some(Self::of_instruction(program, instruction)),
            Statement::Read(read) => Some(Self {
                first_pipe: Pipe::Scalar,
                footprints: vec![Footprint {
                    storage: Storage::Tensor(read.element.tensor),
                    tile: None,
                    pipe: Pipe::Scalar,
                    touch: Touch::Read,
                    bytes: ALL_BYTES,
                    extents: Vec::new(),
                }],
            }),
            _ => None,
        }
    }

    fn of_instruction(program: &mut Program, instruction: &Instruction) -> Self {
        let (mut first_pipe, mut write) = (instruction.pipe, Touch::Write);
        match &instruction.action {
            // The scalar unit writes the first block, and orders the rest after that itself.
            Action::Vector(call) if call.opcode == Opcode::CreateVecIndex => {
                first_pipe = Pipe::Scalar;
            }
            Action::Cube(CubeInstruction::Multiply(multiply))
                if program.scalars.as_constant(multiply.restart) != Some(1) =>
            {
                write = Touch::Accumulate;
            }
            Action::Store(_, Some(mode))
            | Action::Cube(CubeInstruction::Store(MatrixStore {
                atomic: Some(mode), ..
            })) => write = Touch::Combine(*mode),
            _ => {}
        }
        let reads = instruction.reads.iter().map(|access| (access, Touch::Read));
        let writes = instruction.writes.iter().map(|access| (access, write));
        let footprints = (reads.chain(writes))
            .filter_map(|(access, touch)| footprint(program, access, instruction.pipe, touch));
        Self {
            first_pipe,
            footprints: footprints.collect(),
        }
    }
}

/// `None` for an input, which nothing writes.
fn footprint(
    program: &mut Program,
    access: &Access,
    pipe: Pipe,
    touch: Touch,
) -> Option<Footprint> {
    let (tile, bytes, spans) = match access {
        Access::Local {
            tile,
            bytes,
            rows,
            cols,
        } => (*tile, bytes.clone(), [*rows, *cols]),
        Access::Slot(tile, region) => {
            let span = |axis: usize| Some([region.start[axis], region.shape[axis]]);
            (*tile, ALL_BYTES, [span(0), span(1)])
        }
        Access::Global { matrix, region } => {
            let tensor = program.tensor(matrix.tensor);
            let rank = tensor.extents.len();
            let touch = match matrix.stack.and_then(|stack| stack.indices) {
                Some(_) if touch == Touch::Write => Touch::Scatter,
                _ => touch,
            };
            return (tensor.role != Some(Role::Input)).then(|| Footprint {
                storage: Storage::Tensor(matrix.tensor),
                tile: None,
                pipe,
                touch,
                bytes: ALL_BYTES,
                extents: Extent::of_tensor(&mut program.scalars, matrix, region, rank),
            });
        }
    };
    let is_queued = !matches!(
        program.buffer_of(tile).kind,
        BufferKind::Scratch | BufferKind::Temporaries
    );
    Some(Footprint {
        storage: Storage::Buffer(program.tile(tile).buffer),
        tile: is_queued.then_some(tile),
        pipe,
        touch,
        bytes,
        extents: (spans.map(|span| Extent::of_tile(&mut program.scalars, span))).into(),
    })
}
