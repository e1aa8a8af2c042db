//! Queues, and the typestate of their tiles.

use std::marker::PhantomData;

use crate::backend::{Base, BufferId, TileId};
use crate::position::{Place, Position, QueuePosition};
use crate::sealed::Sealed;
use crate::side::On;
use crate::{Backend, Brand, Core, Element, Int, ReadWrite, Tile, View, always_copy};

/// The buffers of a queue: their size, their number, and how many may be enqueued at once.
///
/// A bare `[rows, cols]` stands for [`Buffers::double`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffers {
    pub(crate) capacity: [usize; 2],
    pub(crate) count: usize,
    pub(crate) depth: usize,
}

impl Buffers {
    /// `count` buffers of `[rows, cols]`, at depth 1.
    pub fn new(count: usize, capacity: [usize; 2]) -> Self {
        Self {
            capacity,
            count,
            depth: 1,
        }
    }

    /// One buffer: copies and compute take turns.
    pub fn single(capacity: [usize; 2]) -> Self {
        Self::new(1, capacity)
    }

    /// Two buffers: the next copy overlaps this tile's compute, with no prefetch in the kernel.
    pub fn double(capacity: [usize; 2]) -> Self {
        Self::new(2, capacity)
    }

    /// Enough for a [`pipeline`](crate::Core::pipeline) whose producer is `lead` steps ahead.
    pub fn leading_by(lead: usize, capacity: [usize; 2]) -> Self {
        Self::new(lead.saturating_add(1), capacity).depth(lead.saturating_add(1))
    }

    /// The most tiles enqueued at once. At depth 0 there is no FIFO: each tile has its own events,
    /// is dequeued by its own token, and the queue answers no queries.
    #[must_use]
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }
}

impl From<[usize; 2]> for Buffers {
    fn from(capacity: [usize; 2]) -> Self {
        Self::double(capacity)
    }
}

/// A queue of tiles of `T` at position `P`: Ascend C's `TQue`, or a channel between cores.
pub struct Queue<B: Backend, T, P> {
    pub(crate) id: BufferId,
    capacity: [usize; 2],
    brand: Brand<(B, T, P)>,
}

always_copy!([B: Backend, T, P] Queue<B, T, P>);

impl<B: Backend, T, P> Queue<B, T, P> {
    pub(crate) fn new(id: BufferId, capacity: [usize; 2]) -> Self {
        Self {
            id,
            capacity,
            brand: PhantomData,
        }
    }

    /// The most rows and columns of a tile.
    pub fn capacity(&self) -> [usize; 2] {
        self.capacity
    }
}

/// A tile that the producer is filling.
#[derive(Debug)]
pub enum Allocated {}

/// A tile in its queue. Its data belongs to a copy or an instruction that may still be running.
#[derive(Debug)]
pub enum Enqueued {}

/// A tile that the consumer is using.
#[derive(Debug)]
pub enum Dequeued {}

/// A state in which a tile's data can be used.
#[diagnostic::on_unimplemented(
    message = "the data of an `{Self}` tile cannot be used",
    label = "still in its queue",
    note = "after EnQue the producer may still be writing; `deque` the tile first"
)]
pub trait HasData: Sealed {}

/// The state in which a tile can be enqueued.
#[diagnostic::on_unimplemented(
    message = "a tile that is `{Self}` cannot be enqueued",
    note = "a tile goes alloc → enque → deque → free, and EnQue takes it straight from AllocTensor"
)]
pub trait CanEnque: Sealed {}

/// The state in which a tile can be dequeued.
#[diagnostic::on_unimplemented(
    message = "a tile that is `{Self}` cannot be dequeued",
    note = "a tile goes alloc → enque → deque → free, and DeQue takes what EnQue returned"
)]
pub trait CanDeque: Sealed {}

/// The state in which a tile can be freed.
#[diagnostic::on_unimplemented(
    message = "a tile that is `{Self}` cannot be freed",
    note = "a tile goes alloc → enque → deque → free, and FreeTensor takes what DeQue returned"
)]
pub trait CanFree: Sealed {}

macro_rules! states {
    ($($state:ident: $($ability:ident)*;)*) => {$(
        impl Sealed for $state {}
        $(
            #[diagnostic::do_not_recommend]
            impl $ability for $state {}
        )*
    )*};
}

states! {
    Allocated: HasData CanEnque;
    Enqueued: CanDeque;
    Dequeued: HasData CanFree;
}

/// A tile of a [`Queue`], in state `S`. It is move-only, and goes [`Allocated`] → [`Enqueued`] →
/// [`Dequeued`] → [`Freed`].
#[must_use = "a queue tile must go on to be freed"]
pub struct QueueTile<B: Backend, T, P, S> {
    pub(crate) id: TileId,
    pub(crate) shape: [Int<B>; 2],
    /// The user positions it was last enqueued with.
    pub(crate) route: Option<[Place; 2]>,
    brand: Brand<(T, P, S)>,
}

impl<B: Backend, T, P, S> QueueTile<B, T, P, S> {
    pub(crate) fn new(id: TileId, shape: [Int<B>; 2], route: Option<[Place; 2]>) -> Self {
        Self {
            id,
            shape,
            route,
            brand: PhantomData,
        }
    }
}

impl<B: Backend, T, P, S> Sealed for &QueueTile<B, T, P, S> {}

impl<'a, B: Backend, T: Element, P: Position, S: HasData> Tile<'a, B>
    for &'a QueueTile<B, T, P, S>
{
    type Element = T;
    type Position = P;
    type Access = ReadWrite;

    fn view(self) -> View<'a, B, T, P> {
        View::new(Base::Tile(self.id), self.shape)
    }
}

/// What a core on side `S` can [`free`](Core::free): a dequeued tile, or a tuple, array or `Option`
/// of such.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be freed",
    note = "`free` takes a queue tile by value, or a tuple, array or `Option` of them"
)]
pub trait Freeable<B: Backend, S> {
    #[doc(hidden)]
    #[track_caller]
    fn free_on(self, core: Core<'_, B, S>);
}

impl<B: Backend, S: On<P::Consumer>, T, P: QueuePosition, State: CanFree> Freeable<B, S>
    for QueueTile<B, T, P, State>
{
    fn free_on(self, core: Core<'_, B, S>) {
        core.free_tile(self.id);
    }
}

impl<B: Backend, S, X: Freeable<B, S>> Freeable<B, S> for Option<X> {
    fn free_on(self, core: Core<'_, B, S>) {
        if let Some(tiles) = self {
            tiles.free_on(core);
        }
    }
}

impl<B: Backend, S, X: Freeable<B, S>, const N: usize> Freeable<B, S> for [X; N] {
    fn free_on(self, core: Core<'_, B, S>) {
        for tiles in self {
            tiles.free_on(core);
        }
    }
}

macro_rules! freeable_tuples {
    ($(($($tiles:ident $position:tt)*))*) => {$(
        impl<B: Backend, S, $($tiles: Freeable<B, S>),*> Freeable<B, S> for ($($tiles,)*) {
            fn free_on(self, _core: Core<'_, B, S>) {
                $(self.$position.free_on(_core);)*
            }
        }
    )*};
}

freeable_tuples!(() (V 0 W 1) (V 0 W 1 X 2) (V 0 W 1 X 2 Y 3) (V 0 W 1 X 2 Y 3 Z 4));

/// Proof that a tile went back to its queue. Only [`Core::free`](crate::Core::free) makes one.
#[derive(Debug)]
pub struct Freed(pub(crate) ());

/// What a loop body, a branch or a vector section may end with: nothing, or [`Freed`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot leave this loop body, branch or section",
    note = "end with `core.free(tile)` or `;`. State crosses iterations in scratch tiles or through `core.fold`"
)]
pub trait Settled: Sealed {}

impl Sealed for () {}
impl Sealed for Freed {}
#[diagnostic::do_not_recommend]
impl Settled for () {}
#[diagnostic::do_not_recommend]
impl Settled for Freed {}
