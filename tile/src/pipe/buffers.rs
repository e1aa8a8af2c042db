//! Declaring queues and scratch tiles.

use std::panic::Location;

use super::Pipe;
use crate::backend::{BufferId, BufferInfo, TileId};
use crate::error::QueueError;
use crate::position::{BindsTo, Place, QueuePosition, ScratchPosition};
use crate::{Backend, Buffers, DType, Element, Error, Name, Queue, Result, Scratch};

/// The most buffers that one queue may have on any backend. Chips allow fewer.
const MAX_BUFFERS: usize = 64;

impl<B: Backend> Pipe<'_, B> {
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

pub(super) fn check_declaration(buffer: &BufferInfo) -> Result<()> {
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
