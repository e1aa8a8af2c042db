//! The four steps of a queue tile, and questions about a queue.

use super::Core;
use crate::backend::{BufferId, TileId};
use crate::error::ErrorKind;
use crate::ledger::Ledger;
use crate::position::{BindsTo, InPlace, InUb, Place, QueuePosition};
use crate::side::{On, Vector};
use crate::{
    Allocated, Backend, CanDeque, CanEnque, Dequeued, Enqueued, Freeable, Freed, HasData, Int,
    IntoShape, Queue, QueueTile,
};

impl<B: Backend, S> Core<'_, B, S> {
    /// `AllocTensor`: takes an idle buffer for a tile of `shape`, whose contents are undefined.
    #[track_caller]
    pub fn alloc<T, P: QueuePosition>(
        self,
        queue: &Queue<B, T, P>,
        shape: impl IntoShape<B>,
    ) -> QueueTile<B, T, P, Allocated>
    where
        S: On<P::Producer>,
    {
        let shape = shape.into_shape();
        QueueTile::new(self.alloc_tile(queue.id, shape), shape, None)
    }

    /// `EnQue`: hands a filled tile to the consumer.
    #[track_caller]
    pub fn enque<T, P: QueuePosition, State: CanEnque>(
        self,
        tile: QueueTile<B, T, P, State>,
    ) -> QueueTile<B, T, P, Enqueued>
    where
        S: On<P::Producer>,
    {
        self.enque_tile(tile.id, None);
        QueueTile::new(tile.id, tile.shape, None)
    }

    /// Like [`enque`](Self::enque), but hands the tile back if its queue is full.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "the two states are the point")]
    pub fn try_enque<T, P: QueuePosition, State: CanEnque>(
        self,
        tile: QueueTile<B, T, P, State>,
    ) -> Result<QueueTile<B, T, P, Enqueued>, QueueTile<B, T, P, State>>
    where
        S: On<P::Producer>,
    {
        let is_full = self.query(tile.id.buffer, "try_enque", Ledger::is_full);
        if is_full {
            Err(tile)
        } else {
            Ok(self.enque(tile))
        }
    }

    /// `EnQue<Source, Destination>`: enques an in-place tile between the given user positions:
    /// `Gm, VecIn` after the load, and `VecOut, Gm` after computing. Its `deque` uses the same.
    #[track_caller]
    pub fn enque_between<Source: BindsTo<Destination, Home: InUb>, Destination, T>(
        self,
        tile: QueueTile<B, T, InPlace, impl HasData>,
    ) -> QueueTile<B, T, InPlace, Enqueued>
    where
        S: On<Vector>,
    {
        let route = Some(Source::Home::ROUTE);
        self.enque_tile(tile.id, route);
        QueueTile::new(tile.id, tile.shape, route)
    }

    /// `DeQue`: waits for the producer. Tiles leave a queue in the order they entered it.
    #[track_caller]
    pub fn deque<T, P: QueuePosition, State: CanDeque>(
        self,
        tile: QueueTile<B, T, P, State>,
    ) -> QueueTile<B, T, P, Dequeued>
    where
        S: On<P::Consumer>,
    {
        self.deque_tile(tile.id, tile.shape, tile.route);
        QueueTile::new(tile.id, tile.shape, None)
    }

    /// `DeQue` without the token: takes the oldest tile, which must have `shape`.
    ///
    /// For tiles that were enqueued on the other side or in another stage of a pipeline.
    #[track_caller]
    pub fn deque_next<T, P: QueuePosition>(
        self,
        queue: &Queue<B, T, P>,
        shape: impl IntoShape<B>,
    ) -> QueueTile<B, T, P, Dequeued>
    where
        S: On<P::Consumer>,
    {
        let shape = shape.into_shape();
        QueueTile::new(self.take_tile(queue.id, shape), shape, None)
    }

    /// `FreeTensor`: gives a tile's buffer back to the producer. It also takes a tuple, array or
    /// `Option` of tiles, and frees them in order.
    #[track_caller]
    pub fn free(self, tiles: impl Freeable<B, S>) -> Freed {
        tiles.free_on(self);
        Freed(())
    }

    /// `VacantInQue`: whether another tile can be enqueued.
    ///
    /// Every loop step and branch leaves the queues as it found them, so the queries have the same
    /// plain answer on every device. Inside a pipeline they do not, and are refused.
    #[track_caller]
    pub fn is_vacant<T, P>(self, queue: &Queue<B, T, P>) -> bool {
        self.query(queue.id, "is_vacant", |ledger, queue| {
            !ledger.is_full(queue)
        })
    }

    /// `GetTensorCountInQue`: the number of tiles enqueued.
    #[track_caller]
    pub fn queued<T, P>(self, queue: &Queue<B, T, P>) -> usize {
        self.query(queue.id, "queued", Ledger::queued)
    }

    /// `HasTensorInQue`: whether a tile is waiting to be dequeued.
    #[track_caller]
    pub fn has_waiting_tile<T, P>(self, queue: &Queue<B, T, P>) -> bool {
        self.queued(queue) > 0
    }

    /// `HasIdleBuffer`: whether another tile can be allocated.
    #[track_caller]
    pub fn has_idle_buffer<T, P>(self, queue: &Queue<B, T, P>) -> bool {
        self.query(queue.id, "has_idle_buffer", Ledger::has_idle_buffer)
    }

    /// `FreeAllEvent`: gives the event ids of an empty queue back, for other queues to use.
    #[track_caller]
    pub fn release_events<T, P: QueuePosition>(self, queue: &Queue<B, T, P>)
    where
        S: On<P::Producer> + On<P::Consumer>,
    {
        self.attempt(|state, site| {
            state.ledger.borrow().release_events(queue.id)?;
            state.backend.release_events(site, queue.id)
        });
    }
}

/// The untyped halves, compiled once for each backend.
impl<'c, B: Backend, S> Core<'c, B, S> {
    #[track_caller]
    fn alloc_tile(self, queue: BufferId, shape: [Int<B>; 2]) -> TileId {
        let tile = self.attempt(|state, site| {
            let tile = state.ledger.borrow_mut().alloc(queue, site)?;
            state.backend.alloc(site, tile, shape.map(|len| len.0))?;
            Ok(tile)
        });
        tile.unwrap_or(placeholder(queue))
    }

    #[track_caller]
    fn enque_tile(self, tile: TileId, route: Option<[Place; 2]>) {
        self.attempt(|state, site| {
            state.ledger.borrow_mut().enque(tile)?;
            state.backend.enque(site, tile, route)
        });
    }

    #[track_caller]
    fn deque_tile(self, tile: TileId, shape: [Int<B>; 2], route: Option<[Place; 2]>) {
        self.attempt(|state, site| {
            state.ledger.borrow_mut().deque(tile)?;
            state
                .backend
                .deque(site, tile, shape.map(|len| len.0), route)
        });
    }

    /// [`enque`](Self::enque) and [`deque`](Self::deque) in one step, for callers that have both
    /// of their bounds.
    #[track_caller]
    #[inline]
    pub(crate) fn pass<T, P>(
        self,
        tile: QueueTile<B, T, P, Allocated>,
    ) -> QueueTile<B, T, P, Dequeued> {
        self.pass_tile(tile.id, tile.shape);
        QueueTile::new(tile.id, tile.shape, None)
    }

    #[track_caller]
    fn pass_tile(self, tile: TileId, shape: [Int<B>; 2]) {
        self.attempt(|state, site| {
            state.ledger.borrow_mut().pass(tile)?;
            state.backend.enque(site, tile, None)?;
            state
                .backend
                .deque(site, tile, shape.map(|len| len.0), None)
        });
    }

    #[track_caller]
    fn take_tile(self, queue: BufferId, shape: [Int<B>; 2]) -> TileId {
        let tile = self.attempt(|state, site| {
            let tile = state.ledger.borrow_mut().take(queue)?;
            state
                .backend
                .deque(site, tile, shape.map(|len| len.0), None)?;
            Ok(tile)
        });
        tile.unwrap_or(placeholder(queue))
    }

    #[track_caller]
    pub(crate) fn free_tile(self, tile: TileId) {
        self.attempt(|state, site| {
            state.ledger.borrow_mut().free(tile)?;
            state.backend.free(site, tile)
        });
    }

    /// After a fault the answer is no, which ends a Rust `while` on it.
    #[track_caller]
    fn query<R: Default>(
        self,
        queue: BufferId,
        name: &'static str,
        answer: impl FnOnce(&Ledger<'c>, BufferId) -> R,
    ) -> R {
        let answer = self.attempt(|state, _| {
            if state.is_in_pipeline.get() {
                let varies =
                    "a queue cannot be queried inside a pipeline: the answer varies by step";
                return Err(ErrorKind::Misplaced(varies).into());
            }
            let ledger = state.ledger.borrow();
            ledger.require_fifo(queue, name)?;
            Ok(answer(&ledger, queue))
        });
        answer.unwrap_or_default()
    }
}

/// Stands for a tile after a fault, when nothing looks at it any more.
fn placeholder(buffer: BufferId) -> TileId {
    TileId {
        buffer,
        slot: 0,
        serial: 0,
    }
}
