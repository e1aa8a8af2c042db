//! The traits of one core.

use super::{
    BufferId, LineStatement, Operand, RawView, Requirement, Scalar, Sink, SmallProducts, Statement,
    TileId, WindowStatement,
};
use crate::expr::Node;
use crate::position::Place;
use crate::side::SideKind;
use crate::{Atomic, Result, Site};

/// One block of a launch. Kernels are generic over it, and reach it through a
/// [`Core`](crate::Core).
pub trait Backend: Spmd + Queues + Copies + VectorUnit + CubeUnit {}

/// What a core can ask about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    /// The block's number in this phase. In a vector phase each vector core is a block.
    Block,
    /// The number of blocks in this phase.
    Blocks,
    /// The vector core's number within its block, asked only in a vector section.
    SubCore,
    /// The vector cores per block, asked only in a vector section.
    SubCores,
}

/// The body of a loop, given the step's number. After an error the loop must stop and return it.
pub type Step<'a, I> = &'a dyn Fn(I) -> Result<()>;

/// Core identity, task mapping and control flow.
///
/// A backend that computes calls a body once for each step or for the arm taken. One that records
/// calls every body exactly once, with symbols. A count below 1 means no steps.
pub trait Spmd: Sized {
    /// The run-time integer.
    type Int: Scalar;

    /// Answers a question about this core.
    fn identity(&self, question: Identity) -> Self::Int;

    /// Runs this core's share of `count` tasks. Shares differ by at most one task. Inside a vector
    /// section they are shared among all vector cores of the phase.
    fn for_tasks(&self, site: Site, count: Self::Int, body: Step<'_, Self::Int>) -> Result<()>;

    /// Runs `count` steps in order. Each may replace the `carried` values.
    #[allow(
        clippy::type_complexity,
        reason = "a name for it would hide the signature"
    )]
    fn repeat(
        &self,
        site: Site,
        count: Self::Int,
        carried: &mut [Self::Int],
        body: &dyn Fn(Self::Int, &mut [Self::Int]) -> Result<()>,
    ) -> Result<()>;

    /// Runs `then` if `condition` is not 0, else `otherwise`.
    fn branch(
        &self,
        site: Site,
        condition: Self::Int,
        then: &dyn Fn() -> Result<()>,
        otherwise: &dyn Fn() -> Result<()>,
    ) -> Result<()>;

    /// Stops the launch unless `requirement` holds when this core gets here.
    fn require(&self, requirement: Requirement<Self::Int>) -> Result<()>;

    /// For each step below `count + lead`: runs `produce(step)` if that is below `count`, then
    /// `consume(step - lead)` if that is not negative. A recorder calls `produce`, then `consume`.
    fn pipeline(
        &self,
        site: Site,
        count: Self::Int,
        lead: usize,
        produce: Step<'_, Self::Int>,
        consume: Step<'_, Self::Int>,
    ) -> Result<()>;

    /// Runs `body` once, as a section of a mixed phase on `side`. A vector section is entered once
    /// for each `pass` below [`vector_passes`](Self::vector_passes).
    fn section(
        &self,
        site: Site,
        side: SideKind,
        pass: usize,
        body: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()>;

    /// How many vector cores this backend runs one after the other, each with its own UB.
    fn vector_passes(&self) -> usize {
        1
    }
}

/// Queue operations, which the ledger has already found legal.
///
/// `route` holds the user positions of an in-place queue. On a cross-core queue, the vector side's
/// operations arrive once for each pass.
pub trait Queues: Spmd {
    /// `tile` starts its life, with undefined contents.
    fn alloc(&self, site: Site, tile: TileId, shape: [Self::Int; 2]) -> Result<()>;

    /// The producer is done with `tile`.
    fn enque(&self, site: Site, tile: TileId, route: Option<[Place; 2]>) -> Result<()>;

    /// The consumer takes `tile`, and expects it to have `shape`.
    fn deque(
        &self,
        site: Site,
        tile: TileId,
        shape: [Self::Int; 2],
        route: Option<[Place; 2]>,
    ) -> Result<()>;

    /// The consumer is done with `tile`.
    fn free(&self, site: Site, tile: TileId) -> Result<()>;

    /// Gives the queue's pending events back: `FreeAllEvent`.
    fn release_events(&self, _site: Site, _queue: BufferId) -> Result<()> {
        Ok(())
    }
}

/// One copy along a legal data path. Both views must have one shape, which may be empty.
#[derive(Clone, Copy, Debug)]
pub struct Transfer<'a, I> {
    /// The kernel's line.
    pub site: Site,
    /// Where the elements go. Its type differs from the source's only out of L0C or C1.
    pub destination: &'a RawView<I>,
    /// Where they come from.
    pub source: &'a RawView<I>,
    /// Clamp negative values to 0. Set only out of L0C.
    pub relu: bool,
    /// Then multiply, for a destination of `f16` or `i8`. Set only for `i32` out of L0C.
    pub scaling: Option<&'a Scaling<I>>,
    /// Combine with what is there. Set only into a tensor.
    pub atomic: Option<Atomic>,
}

/// The `f32` scales of a copy out of L0C, whose low 13 bits do not count.
#[derive(Clone, Copy, Debug)]
pub enum Scaling<I> {
    /// The bits of one for all columns.
    Uniform(I),
    /// A row of `i32` in C1, with two for each column: the bits of its scale, then Fixpipe's flags.
    PerColumn(RawView<I>),
}

/// Data movement.
pub trait Copies: Spmd {
    /// Copies a rectangle.
    fn copy(&self, transfer: &Transfer<'_, Self::Int>) -> Result<()>;

    /// Reads a `1 × 1` view of a tensor or of UB. A float is widened, and gives its bits as an `i32`.
    fn read(&self, site: Site, element: &RawView<Self::Int>) -> Result<Self::Int>;

    /// Shows a view's elements to the person running the kernel.
    fn print(&self, site: Site, label: &str, view: &RawView<Self::Int>) -> Result<()>;

    /// The hint of [`Core::anticipate`](crate::Core::anticipate). The view's bounds may be wrong.
    fn anticipate(&self, _view: &RawView<Self::Int>) {}

    /// Announces that the new `tile` is filled, enqueued, dequeued, copied plainly to `destination`
    /// and freed. A backend may compute it there directly.
    ///
    /// If `is_one_statement`, the next operation writes all of it. Otherwise anything may happen
    /// before the enque.
    fn will_store(
        &self,
        _site: Site,
        _tile: TileId,
        _destination: &RawView<Self::Int>,
        _is_one_statement: bool,
    ) -> Result<()> {
        Ok(())
    }
}

/// Element-wise arithmetic and reductions on UB.
pub trait VectorUnit: Spmd {
    /// Evaluates `expression` over the statement's shape.
    fn evaluate<N: Node<Self::Int>, K: Sink>(
        &self,
        statement: &Statement<'_, Self::Int>,
        expression: &N,
    ) -> Result<()>;

    /// Sorts or sums up each row or column.
    fn along_lines(&self, statement: &LineStatement<Self::Int>) -> Result<()>;

    /// Reduces the windows of an image, or copies them out.
    fn on_windows(&self, statement: &WindowStatement<Self::Int>) -> Result<()>;

    /// Multiplies pairs of small matrices.
    fn multiply_matrices(&self, statement: &SmallProducts<Self::Int>) -> Result<()>;
}

/// `accumulator = start + left · right`, for `m × k` by `k × n`.
#[derive(Clone, Copy, Debug)]
pub struct Product<I> {
    /// The kernel's line.
    pub site: Site,
    /// `m × n` sums, in L0C.
    pub accumulator: Operand<I>,
    /// In L0A.
    pub left: Operand<I>,
    /// In L0B.
    pub right: Operand<I>,
    /// Whether each of those is read as its transpose. Only one that is still in L1 can be.
    pub is_transposed: [bool; 2],
    /// If not 0, the start is the bias or zero. Otherwise it is what the accumulator holds.
    pub restart: I,
    /// `1 × n` sums, in the bias table.
    pub bias: Option<Operand<I>>,
}

/// Matrix multiplication.
pub trait CubeUnit: Spmd {
    /// Multiplies and accumulates floats in `f32`, and `i8` in `i32`.
    fn multiply(&self, product: &Product<Self::Int>) -> Result<()>;

    /// Whether [`multiply`](Self::multiply) also takes factors in L1, so that a stage need not
    /// move them.
    fn multiplies_in_l1(&self) -> bool {
        false
    }

    /// Multiplies floats by codes with scales. Only the backend of a CPU is asked to.
    fn multiply_quantized(&self, _: &super::QuantizedProduct<Self::Int>) -> Result<()> {
        Err(crate::error::ChipError::Unsupported("multiply floats by codes".into()).into())
    }
}
