//! The usual sequences of queue steps, which cannot leak a tile.

use super::Core;
use super::copies::check_coordinates;
use crate::expr::Storable;
use crate::position::{Carries, CopiesTo, InUb, QueuePosition};
use crate::side::{On, Vector};
use crate::{
    Allocated, Backend, Dequeued, Element, Freed, IntoShape, Queue, QueueTile, Readable, Tile,
    Writable,
};

impl<B: Backend, S> Core<'_, B, S> {
    /// Allocates a tile, copies `source` into it, enques and deques it. The caller frees it.
    #[track_caller]
    pub fn fetch<'a, T: Element, P: QueuePosition, X>(
        self,
        queue: &Queue<B, T, P>,
        source: X,
    ) -> QueueTile<B, T, P, Dequeued>
    where
        X: Tile<'a, B, Access: Readable>,
        X::Position: CopiesTo<P> + Carries<X::Element, T>,
        S: On<P::Producer> + On<P::Consumer> + On<<X::Position as CopiesTo<P>>::Side>,
    {
        let source = source.view();
        let tile = self.alloc(queue, source.shape());
        self.copy(&tile, source);
        self.pass(tile)
    }

    /// [`fetch`](Self::fetch)es a tile for `body`, which must free it.
    #[track_caller]
    pub fn load<'a, T: Element, P: QueuePosition, X>(
        self,
        queue: &Queue<B, T, P>,
        source: X,
        body: impl FnOnce(QueueTile<B, T, P, Dequeued>) -> Freed,
    ) -> Freed
    where
        X: Tile<'a, B, Access: Readable>,
        X::Position: CopiesTo<P> + Carries<X::Element, T>,
        S: On<P::Producer> + On<P::Consumer> + On<<X::Position as CopiesTo<P>>::Side>,
    {
        body(self.fetch(queue, source))
    }

    /// Starts copying `source` into a tile, and leaves it in the queue for
    /// [`receive`](Self::receive).
    #[track_caller]
    pub fn prefetch<'a, T: Element, P: QueuePosition, X>(self, queue: &Queue<B, T, P>, source: X)
    where
        X: Tile<'a, B, Access: Readable>,
        X::Position: CopiesTo<P> + Carries<X::Element, T>,
        S: On<P::Producer> + On<<X::Position as CopiesTo<P>>::Side>,
    {
        let source = source.view();
        let tile = self.alloc(queue, source.shape());
        self.copy(&tile, source);
        drop(self.enque(tile));
    }

    /// Allocates a tile for `fill`, and leaves it in the queue for [`receive`](Self::receive).
    #[track_caller]
    pub fn send<T, P: QueuePosition>(
        self,
        queue: &Queue<B, T, P>,
        shape: impl IntoShape<B>,
        fill: impl FnOnce(&QueueTile<B, T, P, Allocated>),
    ) where
        S: On<P::Producer>,
    {
        let tile = self.alloc(queue, shape);
        fill(&tile);
        drop(self.enque(tile));
    }

    /// Deques the oldest tile, which must have `shape`, for `body`, which must free it.
    #[track_caller]
    pub fn receive<T, P: QueuePosition>(
        self,
        queue: &Queue<B, T, P>,
        shape: impl IntoShape<B>,
        body: impl FnOnce(QueueTile<B, T, P, Dequeued>) -> Freed,
    ) -> Freed
    where
        S: On<P::Consumer>,
    {
        body(self.deque_next(queue, shape))
    }

    /// Allocates a tile for `fill`, passes it through the queue, copies it to `destination` and
    /// frees it. If that is an output, the CPU fills it directly.
    #[track_caller]
    pub fn store_with<'a, T: Element, P, D>(
        self,
        queue: &Queue<B, T, P>,
        destination: D,
        fill: impl FnOnce(&QueueTile<B, T, P, Allocated>),
    ) where
        D: Tile<'a, B, Access: Writable>,
        P: QueuePosition + CopiesTo<D::Position> + Carries<T, D::Element>,
        S: On<P::Producer> + On<P::Consumer> + On<<P as CopiesTo<D::Position>>::Side>,
    {
        self.store_through(queue, destination, false, fill);
    }

    /// Computes `value` and stores it to `destination` through a tile of `queue`.
    #[track_caller]
    pub fn store<'a, T: Element, P, D>(
        self,
        queue: &Queue<B, T, P>,
        destination: D,
        value: impl Storable<B, T::Value>,
    ) where
        D: Tile<'a, B, Access: Writable>,
        P: QueuePosition + InUb + CopiesTo<D::Position> + Carries<T, D::Element>,
        S: On<Vector> + On<P::Producer> + On<P::Consumer> + On<<P as CopiesTo<D::Position>>::Side>,
    {
        self.as_one_step(|| {
            self.store_through(queue, destination, true, |tile| _ = self.set(tile, value))
        });
    }

    #[track_caller]
    fn store_through<'a, T: Element, P, D>(
        self,
        queue: &Queue<B, T, P>,
        destination: D,
        is_one_statement: bool,
        fill: impl FnOnce(&QueueTile<B, T, P, Allocated>),
    ) where
        D: Tile<'a, B, Access: Writable>,
        P: QueuePosition + CopiesTo<D::Position> + Carries<T, D::Element>,
        S: On<P::Producer> + On<P::Consumer> + On<<P as CopiesTo<D::Position>>::Side>,
    {
        let destination = destination.view();
        let tile = self.alloc(queue, destination.shape());
        self.attempt(|state, site| {
            check_coordinates(&destination.raw)?;
            match state.atomic.get() {
                Some(_) => Ok(()),
                None => state
                    .backend
                    .will_store(site, tile.id, &destination.raw, is_one_statement),
            }
        });
        fill(&tile);
        let tile = self.pass(tile);
        self.copy(destination, &tile);
        self.free(tile);
    }
}
