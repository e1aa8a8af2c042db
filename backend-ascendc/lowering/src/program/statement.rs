//! Control flow, queue operations and synchronisation.

use super::{GlobalAddress, Instruction, Pipe, Tile};
use crate::{Value, Variable};
use tilepipe_tile::Site;
use tilepipe_tile::backend::BufferId;
use tilepipe_tile::position::Place;
use tilepipe_tile::side::SideKind;

/// One step of a core's scalar unit. `W` is the work that it posts to the other pipes.
#[derive(Clone, Debug)]
pub enum Statement<W = Instruction> {
    /// Posts work.
    Work(W),
    /// A counted loop.
    Loop(Loop<W>),
    /// `if`, with or without `else`.
    Branch(Branch<W>),
    /// A loop with two guarded stages.
    Pipeline(Pipeline<W>),
    /// An operation on a queue.
    Queue(QueueStep),
    /// Reads a number from GM.
    Read(Read),
    /// Stops the kernel unless a condition holds.
    Check(Check),
    /// A flag or a barrier. Only the synchronisation step adds these.
    Sync(Synchronisation),
}

/// `for (index = start; index < end; index += step)`
#[derive(Clone, Debug)]
pub struct Loop<W = Instruction> {
    /// The kernel's line.
    pub site: Site,
    /// Whether it walks this core's share of the phase's tasks.
    pub is_tasks: bool,
    /// Whether its steps need no order among themselves, except where they use the temporaries.
    pub is_disjoint: bool,
    /// The loop's variable.
    pub index: Variable,
    /// The first index.
    pub start: Value,
    /// The bound.
    pub end: Value,
    /// At least 1.
    pub step: Value,
    /// Numbers handed from step to step. All are replaced at once.
    pub carried: Vec<Carried>,
    /// One step.
    pub body: Vec<Statement<W>>,
}

impl<W> Loop<W> {
    /// The first of its variables. All later ones that are in scope are defined inside it.
    pub(crate) fn first_variable(&self) -> Variable {
        let carried = self.carried.iter().map(|carried| carried.current);
        carried.fold(self.index, Ord::min)
    }
}

/// A number that a [`Loop`] hands from step to step.
#[derive(Clone, Copy, Debug)]
pub struct Carried {
    /// Holds it during a step.
    pub current: Variable,
    /// What the first step gets.
    pub initial: Value,
    /// What the next step gets, computed at the end of the body.
    pub next: Value,
    /// Holds it after the loop.
    pub result: Variable,
}

/// `if (condition) then else otherwise`
#[derive(Clone, Debug)]
pub struct Branch<W = Instruction> {
    /// The kernel's line.
    pub site: Site,
    /// 0 or 1.
    pub condition: Value,
    /// Runs if it is 1.
    pub then: Vec<Statement<W>>,
    /// Runs if it is 0.
    pub otherwise: Vec<Statement<W>>,
}

/// ```text
/// for (step = 0; step < count + lead; ++step) {
///     if (step < count) { produced = step; produce }
///     if (step >= lead) { consumed = step - lead; consume }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Pipeline<W = Instruction> {
    /// The kernel's line.
    pub site: Site,
    /// The number of items.
    pub count: Value,
    /// How many items the producer is ahead.
    pub lead: usize,
    /// The producer's item.
    pub produced: Variable,
    /// The first stage.
    pub produce: Vec<Statement<W>>,
    /// The consumer's item.
    pub consumed: Variable,
    /// The second stage.
    pub consume: Vec<Statement<W>>,
}

impl<W> Pipeline<W> {
    /// See [`Loop::first_variable`].
    pub(crate) fn first_variable(&self) -> Variable {
        self.produced.min(self.consumed)
    }
}

/// An operation on a queue.
///
/// On a [channel](super::BufferKind::Channel) it only defines the tile's
/// [`slot`](super::TileInfo::slot); the synchronisation step puts the flags beside it.
#[derive(Clone, Copy, Debug)]
pub struct QueueStep {
    /// The kernel's line.
    pub site: Site,
    /// The queue.
    pub buffer: BufferId,
    /// What is done.
    pub action: QueueAction,
}

/// What a [`QueueStep`] does. A `route` holds the user positions of an in-place queue.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum QueueAction {
    /// `AllocTensor`, which defines the tile.
    Alloc(Tile),
    /// `EnQue`
    Enque {
        tile: Tile,
        route: Option<[Place; 2]>,
    },
    /// `DeQue`, which defines `tile`. At depth 0 that is the same buffer as `enqueued`, which is
    /// then in scope; at other depths it is the oldest, and `enqueued` is `None`.
    Deque {
        tile: Tile,
        enqueued: Option<Tile>,
        route: Option<[Place; 2]>,
    },
    /// `FreeTensor`
    Free(Tile),
    /// `FreeAllEvent`
    ReleaseEvents,
}

/// `variable = tensor.GetValue(offset)`, on the scalar pipe. If the kernel can write the tensor,
/// the element's cache line must be invalidated first.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    /// The kernel's line.
    pub site: Site,
    /// The side of the section that it stands in, or else of its phase.
    pub side: SideKind,
    /// Receives the integer, or the bits of the float as an `f32`.
    pub variable: Variable,
    /// The element.
    pub element: GlobalAddress,
}

/// A fault unless `condition` is 1: a bound or an alignment that only the running kernel knows.
#[derive(Clone, Debug)]
pub struct Check {
    /// The kernel's line.
    pub site: Site,
    /// 0 or 1.
    pub condition: Value,
    /// What is wrong otherwise, such as "a slice is outside axis 2 of `k`".
    pub message: String,
}

/// A flag or a barrier.
#[derive(Clone, Copy, Debug)]
pub struct Synchronisation {
    /// The kernel's line that needs it.
    pub site: Site,
    /// What is done.
    pub signal: Signal,
}

/// What a [`Synchronisation`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the vendor's arguments")]
pub enum Signal {
    /// `PipeBarrier<pipe>()`
    Barrier(Pipe),
    /// `PipeBarrier<PIPE_ALL>()`, only between phases.
    BarrierAll,
    /// `SetFlag<HardEvent::from_to>(id)`, and at once `WaitFlag` on the same. The id is the pipe's
    /// `FetchEventID`, so that it is none that a queue holds.
    Flag { from: Pipe, to: Pipe },
    /// `CrossCoreSetFlag<mode, pipe>(id)`
    CrossCoreSet { mode: u8, pipe: Pipe, id: u8 },
    /// `CrossCoreWaitFlag(id)`
    CrossCoreWait { id: u8 },
    /// `SyncAll<is_vector_only>()`
    AllCores { is_vector_only: bool },
}

impl<W> Statement<W> {
    /// The lists of statements directly inside this one.
    pub fn bodies(&self) -> Vec<&Vec<Self>> {
        match self {
            Self::Loop(repeated) => vec![&repeated.body],
            Self::Branch(branch) => vec![&branch.then, &branch.otherwise],
            Self::Pipeline(pipeline) => vec![&pipeline.produce, &pipeline.consume],
            _ => Vec::new(),
        }
    }

    /// The same as [`bodies`](Self::bodies), to change them.
    pub fn bodies_mut(&mut self) -> Vec<&mut Vec<Self>> {
        match self {
            Self::Loop(repeated) => vec![&mut repeated.body],
            Self::Branch(branch) => vec![&mut branch.then, &mut branch.otherwise],
            Self::Pipeline(pipeline) => vec![&mut pipeline.produce, &mut pipeline.consume],
            _ => Vec::new(),
        }
    }
}

/// Visits every statement in program order, each before those inside it.
pub fn walk<'a, W>(statements: &'a [Statement<W>], visit: &mut impl FnMut(&'a Statement<W>)) {
    for statement in statements {
        visit(statement);
        for body in statement.bodies() {
            walk(body, visit);
        }
    }
}
