//! A lowered kernel.

mod instruction;
mod replay;
mod statement;
mod storage;
mod vector;

pub use instruction::{Access, Action, GlobalAddress, Instruction, Local, Pipe, RowCopy, Sweep};
pub use replay::Origin;
pub use statement::{
    Branch, Carried, Check, Loop, Pipeline, QueueAction, QueueStep, Read, Signal, Statement,
    Synchronisation, walk,
};
pub use storage::{BLOCK, Buffer, BufferKind, Format, Tensor, Tile, TileInfo, Window};
pub use vector::{
    Argument, Form, Immediate, Opcode, Rounding, SORT_ALIGNMENT, SORTED_RUN, Source, Stride,
    VectorCall,
};

use super::{Evaluator, Scalars, Value};
use tilepipe_tile::backend::{BufferId, Requirement, TensorId};
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Chip, KernelType, Result, Site};

/// A kernel as a chip's instructions, for every shape that meets its requirements.
#[derive(Clone, Debug)]
pub struct Program {
    /// The kernel's name.
    pub name: String,
    /// The chip it was planned for.
    pub chip: Chip,
    /// The stated kernel type, or the one that the phases imply.
    pub kernel_type: KernelType,
    /// Every integer expression.
    pub scalars: Scalars,
    /// By [`TensorId`]: the caller's tensors in the order of their shapes, then the workspaces.
    pub tensors: Vec<Tensor>,
    /// What the host must check before a launch, in this order.
    pub requirements: Vec<Requirement<Value>>,
    /// The host values that the author named, in order.
    pub named: Vec<(String, Value)>,
    /// By [`BufferId`]: queues and scratch tiles in the order of declaration, then temporaries.
    pub buffers: Vec<Buffer>,
    /// By [`Tile`].
    pub tiles: Vec<TileInfo>,
    /// The blocks to launch, a host value. Below 1 there is no launch.
    pub blocks: Value,
    /// What the cores do, in order.
    pub phases: Vec<Phase>,
}

/// One phase. Every core of the launch runs its side's statements: where the phase has fewer
/// blocks than the launch, those statements test for that themselves.
#[derive(Clone, Debug)]
pub struct Phase {
    /// The kernel's line.
    pub site: Site,
    /// The kind of phase that the author wrote.
    pub side: SideKind,
    /// What each cube core does.
    pub cube: Vec<Statement>,
    /// What each vector core does.
    pub vector: Vec<Statement>,
}

impl Program {
    /// A program of these tensors that does nothing.
    pub(super) fn new(name: &str, chip: &Chip, mut scalars: Scalars, tensors: Vec<Tensor>) -> Self {
        Self {
            name: name.into(),
            chip: chip.clone(),
            kernel_type: KernelType::AivOnly,
            blocks: scalars.constant(0),
            scalars,
            tensors,
            requirements: Vec::new(),
            named: Vec::new(),
            buffers: Vec::new(),
            tiles: Vec::new(),
            phases: Vec::new(),
        }
    }

    pub(super) fn add_tile(&mut self, info: TileInfo) -> Tile {
        self.tiles.push(info);
        Tile(self.tiles.len() as u32 - 1)
    }

    /// The one tile of `buffer`, if that is a scratch tile.
    pub(super) fn scratch_tile(&self, buffer: BufferId) -> Option<Tile> {
        let position = self.tiles.iter().position(|tile| tile.buffer == buffer)?;
        (self.buffer(buffer).kind == BufferKind::Scratch).then_some(Tile(position as u32))
    }

    /// A tensor.
    pub fn tensor(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }

    /// A queue, a scratch tile or the temporaries.
    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.index()]
    }

    /// A tile.
    pub fn tile(&self, tile: Tile) -> &TileInfo {
        &self.tiles[tile.index()]
    }

    /// The buffer in which `tile` lies.
    pub fn buffer_of(&self, tile: Tile) -> &Buffer {
        self.buffer(self.tile(tile).buffer)
    }

    /// The name of `tile`, as the start of the names of values that come from it.
    pub fn stem_of(&self, tile: Tile) -> &str {
        match &self.tile(tile).window {
            Some(window) => &window.name,
            None => self.buffer_of(tile).name.trim_end_matches("_queue"),
        }
    }

    /// The vector cores in each block.
    pub fn task_ratio(&self) -> usize {
        self.kernel_type.task_ratio(&self.chip)
    }

    /// Whether the shapes that `evaluator` has meet the requirements.
    pub fn check_requirements(&self, evaluator: &mut Evaluator<'_>) -> Result<()> {
        self.requirements.iter().try_for_each(|requirement| {
            let verdict = requirement.check(
                evaluator.get(requirement.found),
                evaluator.get(requirement.wanted),
            );
            verdict.map_err(|error| error.at(requirement.site).in_kernel(&self.name))
        })
    }
}
