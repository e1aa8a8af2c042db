//! One core's queues: which buffer each tile gets, and the flags that this posts.

use std::collections::VecDeque;

use tilepipe_lowering::{
    Buffer, BufferKind, Evaluator, Event, Program, QueueAction, QueueStep, Tile,
};
use tilepipe_tile::error::QueueError;

use super::order::{Flag, Order, Orders};
use crate::a2;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Idle,
    Held,
    /// Its free flag has been set, and not yet awaited.
    Freed,
}

#[derive(Default)]
struct Queue {
    first_owner: usize,
    states: Vec<State>,
    cursor: usize,
    enqueued: VecDeque<usize>,
}

pub struct Queues<'a> {
    program: &'a Program,
    queues: Vec<Queue>,
    /// For each tile, which of its queue's buffers it is.
    slots: Vec<usize>,
}

impl<'a> Queues<'a> {
    pub fn new(program: &'a Program) -> Self {
        let mut owners = 1;
        let queues = program.buffers.iter().map(|buffer| {
            owners += buffer.count;
            Queue {
                first_owner: owners - buffer.count,
                states: vec![State::Idle; buffer.count],
                ..Queue::default()
            }
        });
        Self {
            program,
            queues: queues.collect(),
            slots: vec![0; program.tiles.len()],
        }
    }

    /// Where `tile` now starts in its memory.
    pub fn address(&self, tile: Tile) -> usize {
        let buffer = self.program.buffer_of(tile);
        let window = self.program.tile(tile).window.as_ref();
        buffer.address.unwrap_or(0)
            + self.slots[tile.index()] * buffer.bytes
            + window.map_or(0, |window| window.bytes.start)
    }

    pub fn apply(
        &mut self,
        step: &QueueStep,
        evaluator: &mut Evaluator<'_>,
        orders: &mut Orders,
    ) -> Result<(), QueueError> {
        let buffer = self.program.buffer(step.buffer);
        let queue = &mut self.queues[step.buffer.index()];
        let Some(free_event) = buffer.free_event() else {
            if let QueueAction::Alloc(tile) | QueueAction::Deque { tile, .. } = step.action
                && let Some(variable) = self.program.tile(tile).slot
            {
                evaluator.set(variable, queue.cursor as i64);
                queue.cursor = (queue.cursor + 1) % buffer.count;
            }
            return Ok(());
        };
        let ready_event = |route| buffer.ready_event(route).unwrap_or(free_event);
        let occupy = |orders: &mut Orders, pipe, sign: i64| {
            if let Some(memory) = buffer.place.memory() {
                orders.push(pipe, Order::Occupy(memory, sign * buffer.bytes as i64));
            }
        };
        orders.spend(a2::QUEUE_OPERATION);
        match step.action {
            QueueAction::Alloc(tile) => {
                let slot = queue.next_idle(buffer)?;
                queue.await_free(slot, free_event, orders);
                queue.states[slot] = State::Held;
                self.slots[tile.index()] = slot;
                occupy(orders, free_event.to, 1);
            }
            QueueAction::Enque { tile, route } => {
                let slot = self.slots[tile.index()];
                if !matches!(buffer.kind, BufferKind::Queue { depth: 0, .. }) {
                    queue.enqueued.push_back(slot);
                }
                orders.set(queue.flag(slot, ready_event(route)));
            }
            QueueAction::Deque {
                tile,
                enqueued,
                route,
            } => {
                let slot = enqueued.map(|tile| self.slots[tile.index()]);
                let slot = slot.or_else(|| queue.enqueued.pop_front());
                let slot = slot.ok_or_else(|| QueueError::Empty {
                    queue: buffer.name.to_string(),
                })?;
                self.slots[tile.index()] = slot;
                orders.wait(queue.flag(slot, ready_event(route)));
            }
            QueueAction::Free(tile) => {
                let slot = self.slots[tile.index()];
                queue.states[slot] = State::Freed;
                occupy(orders, free_event.from, -1);
                orders.set(queue.flag(slot, free_event));
            }
            QueueAction::ReleaseEvents => {
                (0..buffer.count).for_each(|slot| queue.await_free(slot, free_event, orders));
            }
        }
        Ok(())
    }
}

impl Queue {
    fn flag(&self, slot: usize, event: Event) -> Flag {
        let owner = self.first_owner + slot;
        Flag { event, owner }
    }

    /// The buffers take turns, as in the vendor's `AllocTensor`.
    fn next_idle(&mut self, buffer: &Buffer) -> Result<usize, QueueError> {
        let mut turns = (0..buffer.count).map(|step| (self.cursor + step) % buffer.count);
        let slot = turns.find(|&slot| self.states[slot] != State::Held);
        let slot = slot.ok_or_else(|| QueueError::NoIdleBuffer {
            queue: buffer.name.to_string(),
            buffers: buffer.count,
        })?;
        self.cursor = slot + 1;
        Ok(slot)
    }

    fn await_free(&mut self, slot: usize, event: Event, orders: &mut Orders) {
        if self.states[slot] == State::Freed {
            self.states[slot] = State::Idle;
            orders.wait(self.flag(slot, event));
        }
    }
}
