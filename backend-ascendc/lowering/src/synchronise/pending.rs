//! The accesses that may still be running at some point of a core's program.

use std::collections::BTreeMap;

use super::Event;
use super::extent::Stepping;
use super::footprint::{Footprint, Storage};
use crate::{BufferKind, Pipe, Program, QueueAction, QueueStep, Scalars, Tile};
use tilepipe_tile::backend::BufferId;

/// A set of pipes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Pipes(u8);

impl Pipes {
    /// The scalar unit issues all work, so what it has waited for precedes every pipe's.
    fn add_waiter(&mut self, pipe: Pipe) {
        match pipe {
            Pipe::Scalar => self.0 = u8::MAX,
            _ => self.add(pipe),
        }
    }

    pub(super) fn add(&mut self, pipe: Pipe) {
        self.0 |= 1 << pipe as u8;
    }

    pub(super) fn has(self, pipe: Pipe) -> bool {
        self.0 & 1 << pipe as u8 != 0
    }

    pub(super) fn includes(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }
}

/// The two flags of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Flag {
    Ready,
    Free,
}

/// Where the buffer that an access touched is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Custody {
    /// With the kernel.
    Held,
    /// With its queue. Whoever takes it next waits for the flag; that orders this pipe after the
    /// access, if the flag was set after it.
    Parked(Flag, Option<Pipe>),
}

/// An access, and what is known to come after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) footprint: Footprint,
    /// How many of the loops around the present point it was issued in.
    pub(super) depth: usize,
    custody: Custody,
    /// The pipes whose later work waits for it.
    pub(super) waiters: Pipes,
    /// Queue flags that were set after it, and the pipe that waits for each: within this many waits
    /// on that flag of that queue, one of them has been waited for.
    promises: BTreeMap<(BufferId, Flag, Pipe), usize>,
}

impl Entry {
    /// Whether a flag that `pipe` sets now rises only after this access.
    pub(super) fn precedes_flag_of(&self, pipe: Pipe) -> bool {
        self.footprint.pipe == pipe || self.waiters.has(pipe)
    }

    fn is_same_access(&self, other: &Self) -> bool {
        (self.depth, self.custody, &self.footprint)
            == (other.depth, other.custody, &other.footprint)
    }

    /// Keeps only what holds of both. Returns whether that is less than before.
    fn weaken(&mut self, other: &Self) -> bool {
        let mut has_changed = !other.waiters.includes(self.waiters);
        self.waiters.0 &= other.waiters.0;
        self.promises.retain(|key, waits| {
            let theirs = other.promises.get(key).copied();
            has_changed |= theirs.is_none_or(|theirs| theirs > *waits);
            *waits = theirs.unwrap_or(0).max(*waits);
            theirs.is_some()
        });
        has_changed
    }
}

/// What may still be running, on any path to some point.
#[derive(Clone, Debug, Default)]
pub(super) struct Pending {
    entries: Vec<Entry>,
    /// The most tiles that each queue may have enqueued.
    queued: BTreeMap<BufferId, usize>,
}

impl Pending {
    /// The accesses that `pipe` has not waited for, and that one of `footprints` must follow.
    pub(super) fn conflicts(
        &self,
        pipe: Pipe,
        footprints: &[Footprint],
        scalars: &Scalars,
    ) -> Vec<&Entry> {
        let open = (self.entries.iter())
            .filter(|entry| entry.custody == Custody::Held && !entry.waiters.has(pipe));
        open.filter(|entry| {
            footprints
                .iter()
                .any(|later| entry.footprint.conflicts(later, scalars))
        })
        .collect()
    }

    /// The queues with a freed buffer that may be in use when a flag that `pipe` sets now rises.
    pub(super) fn freed_but_running(&self, pipe: Pipe) -> impl Iterator<Item = BufferId> {
        let running = (self.entries.iter()).filter(move |entry| !entry.precedes_flag_of(pipe));
        running.filter_map(|entry| match (entry.custody, entry.footprint.storage) {
            (Custody::Parked(Flag::Free, _), Storage::Buffer(queue)) => Some(queue),
            _ => None,
        })
    }

    pub(super) fn issue(&mut self, footprint: Footprint, depth: usize) {
        let mut waiters = Pipes::default();
        if footprint.pipe == Pipe::Scalar {
            waiters.add(Pipe::Scalar);
        }
        self.insert(Entry {
            footprint,
            depth,
            custody: Custody::Held,
            waiters,
            promises: BTreeMap::new(),
        });
    }

    /// A flag that is set and waited for here, or a barrier if both pipes are one.
    pub(super) fn order(&mut self, event: Event) {
        for entry in &mut self.entries {
            if entry.precedes_flag_of(event.from) {
                entry.waiters.add_waiter(event.to);
            }
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&Entry) -> bool) {
        self.entries.retain(keep);
    }

    /// Adds another path to this point. Returns whether anything more may now be running.
    pub(super) fn join(&mut self, other: Self) -> bool {
        let mut has_changed = false;
        for (queue, theirs) in other.queued {
            let own = self.queued.entry(queue).or_default();
            has_changed |= theirs > *own;
            *own = theirs.max(*own);
        }
        for entry in other.entries {
            has_changed |= self.insert(entry);
        }
        has_changed
    }

    /// The same, as a loop's next step sees it.
    pub(super) fn one_step_later(&self, stepping: &Stepping, scalars: &mut Scalars) -> Self {
        let mut later = self.clone();
        later.rewrite(|entry| {
            for extent in &mut entry.footprint.extents {
                *extent = extent.one_step_later(stepping, scalars);
            }
        });
        later
    }

    /// The present point is now inside only `depth` loops.
    pub(super) fn leave_loop(&mut self, depth: usize) {
        self.rewrite(|entry| entry.depth = entry.depth.min(depth));
    }

    pub(super) fn queue_step(&mut self, program: &Program, step: &QueueStep) {
        let (id, buffer) = (step.buffer, program.buffer(step.buffer));
        let BufferKind::Queue { depth, .. } = buffer.kind else {
            // A channel's slot comes back only after the other side has waited for this one.
            return match step.action {
                QueueAction::Enque { tile, .. } => {
                    self.retain(|entry| entry.footprint.tile != Some(tile));
                }
                QueueAction::Free(tile) => self.park(id, Flag::Free, tile, None, None),
                _ => {}
            };
        };
        let queued = self.queued.get(&id).copied().unwrap_or(0);
        match step.action {
            QueueAction::Alloc(tile) => self.take(id, Flag::Free, tile, buffer.count == 1),
            QueueAction::Enque { tile, route } => {
                let queued = (queued + 1).min(if depth == 0 { buffer.count } else { depth });
                self.queued.insert(id, queued);
                // Without a FIFO, tiles that are enqueued later may overtake this one for good.
                let waits = (depth > 0).then_some(queued);
                self.park(id, Flag::Ready, tile, buffer.ready_event(route), waits);
            }
            QueueAction::Deque { tile, .. } => {
                self.queued.insert(id, queued.saturating_sub(1));
                self.take(id, Flag::Ready, tile, queued <= 1);
            }
            // Buffers are allocated in turn.
            QueueAction::Free(tile) => {
                self.park(
                    id,
                    Flag::Free,
                    tile,
                    buffer.free_event(),
                    Some(buffer.count),
                );
            }
            QueueAction::ReleaseEvents => {}
        }
    }

    /// Hands `tile` to its queue, which sets `event`. One of the next `waits` waits is for that.
    fn park(
        &mut self,
        queue: BufferId,
        flag: Flag,
        tile: Tile,
        event: Option<Event>,
        waits: Option<usize>,
    ) {
        self.rewrite(|entry| {
            let covering = event.filter(|event| entry.precedes_flag_of(event.from));
            let waiter = covering.map(|event| event.to);
            if let (Some(waiter), Some(waits)) = (waiter, waits) {
                let promise = entry.promises.entry((queue, flag, waiter)).or_insert(waits);
                *promise = waits.min(*promise);
            }
            if entry.footprint.tile == Some(tile) {
                entry.custody = Custody::Parked(flag, waiter);
                entry.footprint.tile = None;
            }
        });
    }

    /// Takes `tile` from its queue. It may be any parked buffer; `is_only` if there is but one.
    fn take(&mut self, queue: BufferId, flag: Flag, tile: Tile, is_only: bool) {
        let mut inherited = Vec::new();
        self.entries.retain_mut(|entry| {
            entry.promises.retain(|&(promiser, kind, waiter), waits| {
                *waits -= usize::from((promiser, kind) == (queue, flag));
                if *waits == 0 {
                    entry.waiters.add(waiter);
                }
                *waits > 0
            });
            let waiter = match entry.custody {
                Custody::Parked(kind, waiter)
                    if kind == flag && entry.footprint.storage == Storage::Buffer(queue) =>
                {
                    waiter
                }
                _ => return true,
            };
            let mut held = entry.clone();
            (held.custody, held.footprint.tile) = (Custody::Held, Some(tile));
            waiter
                .into_iter()
                .for_each(|waiter| held.waiters.add(waiter));
            inherited.push(held);
            !is_only
        });
        for entry in inherited {
            self.insert(entry);
        }
    }

    fn rewrite(&mut self, mut change: impl FnMut(&mut Entry)) {
        for mut entry in std::mem::take(&mut self.entries) {
            change(&mut entry);
            self.insert(entry);
        }
    }

    fn insert(&mut self, entry: Entry) -> bool {
        match self
            .entries
            .iter_mut()
            .find(|own| own.is_same_access(&entry))
        {
            Some(own) => own.weaken(&entry),
            None => {
                self.entries.push(entry);
                true
            }
        }
    }
}
