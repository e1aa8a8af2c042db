//! The queue rules that types cannot see, checked the same way on every backend.

use smallvec::{SmallVec, smallvec};

use crate::backend::{BufferId, BufferInfo, TileId};
use crate::error::QueueError;
use crate::{Error, Result, Site};

/// Which of a core's buffers hold a tile, and in what state.
#[derive(Clone)]
pub(crate) struct Ledger<'a> {
    queues: &'a [BufferInfo],
    /// Inline, since every block of every launch starts a ledger.
    slots: SmallVec<[Option<Entry>; 24]>,
    /// Stamps allocations and enques, so that the smaller stamp is the older.
    clock: u64,
    /// A weighted sum of the tiles held and queued: equal sums mean equal counts on every queue,
    /// without copying those counts at each loop step.
    balance: u64,
    /// The queue from which a tile was last taken without its token.
    last_taken: BufferId,
    /// Queues that carry tiles through a running pipeline, and whether its consumer is running.
    carrying: SmallVec<[(BufferId, bool); 8]>,
}

#[derive(Clone, Copy)]
struct Entry {
    tile: TileId,
    site: Site,
    enqueued_at: Option<u64>,
    was_dequeued: bool,
}

/// The state at the start of a loop body or a branch.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    clock: u64,
    balance: u64,
}

impl<'a> Ledger<'a> {
    #[inline]
    pub(crate) fn new(queues: &'a [BufferInfo]) -> Self {
        let slots = smallvec![None; queues.last().map_or(0, |last| last.first_slot + last.count)];
        Self {
            queues,
            slots,
            clock: 0,
            balance: 0,
            last_taken: BufferId(0),
            carrying: SmallVec::new(),
        }
    }

    #[inline]
    pub(crate) fn alloc(&mut self, queue: BufferId, site: Site) -> Result<TileId> {
        let info = self.info(queue);
        let Some(idle) = self.slots_of(queue).iter().position(Option::is_none) else {
            let (queue, buffers) = (self.name(queue), info.count);
            return Err(QueueError::NoIdleBuffer { queue, buffers }.into());
        };
        let slot = info.first_slot + idle;
        self.clock += 1;
        let tile = TileId {
            buffer: queue,
            slot: slot as u32,
            serial: self.clock,
        };
        self.slots[slot] = Some(Entry {
            tile,
            site,
            enqueued_at: None,
            was_dequeued: false,
        });
        self.balance = self.balance.wrapping_add(weight(queue, false));
        Ok(tile)
    }

    #[inline]
    pub(crate) fn enque(&mut self, tile: TileId) -> Result<()> {
        let queue = tile.buffer;
        if self.is_full(queue) {
            let depth = self.info(queue).depth;
            return Err(QueueError::Full {
                queue: self.name(queue),
                depth,
            }
            .into());
        }
        if self.carrying.contains(&(queue, true)) {
            return Err(QueueError::SharedByStages {
                queue: self.name(queue),
            }
            .into());
        }
        self.clock += 1;
        self.entry(tile)?.enqueued_at = Some(self.clock);
        self.balance = self.balance.wrapping_add(weight(queue, true));
        Ok(())
    }

    #[inline]
    pub(crate) fn deque(&mut self, tile: TileId) -> Result<()> {
        let queue = tile.buffer;
        if self.entry(tile)?.enqueued_at.is_none() {
            return Err(stale(self.info(queue)));
        }
        if self.info(queue).depth > 0 && self.oldest(queue) != Some(tile) {
            return Err(QueueError::OutOfOrder {
                queue: self.name(queue),
            }
            .into());
        }
        if self.carrying.contains(&(queue, false)) {
            return Err(QueueError::SharedByStages {
                queue: self.name(queue),
            }
            .into());
        }
        let entry = self.entry(tile)?;
        (entry.enqueued_at, entry.was_dequeued) = (None, true);
        self.balance = self.balance.wrapping_sub(weight(queue, true));
        Ok(())
    }

    /// Enques a tile and deques it again, as every fetch and store does.
    #[inline]
    pub(crate) fn pass(&mut self, tile: TileId) -> Result<()> {
        let queue = tile.buffer;
        let is_carrying = self.carrying.iter().any(|&(other, _)| other == queue);
        if is_carrying || self.queued(queue) > 0 {
            return self.pass_busy(tile);
        }
        self.entry(tile)?.was_dequeued = true;
        Ok(())
    }

    #[cold]
    fn pass_busy(&mut self, tile: TileId) -> Result<()> {
        self.enque(tile)?;
        self.deque(tile)
    }

    /// Deques the oldest tile.
    #[inline]
    pub(crate) fn take(&mut self, queue: BufferId) -> Result<TileId> {
        self.require_fifo(queue, "a deque without the tile's token")?;
        let tile = self.oldest(queue).ok_or_else(|| QueueError::Empty {
            queue: self.name(queue),
        })?;
        self.last_taken = queue;
        self.deque(tile)?;
        Ok(tile)
    }

    #[inline]
    pub(crate) fn free(&mut self, tile: TileId) -> Result<()> {
        self.entry(tile)?;
        self.slots[tile.slot as usize] = None;
        self.balance = self.balance.wrapping_sub(weight(tile.buffer, false));
        Ok(())
    }

    pub(crate) fn release_events(&self, queue: BufferId) -> Result<()> {
        self.require_fifo(queue, "release_events")?;
        match self.queued(queue) {
            0 => Ok(()),
            queued => Err(QueueError::StillQueued {
                queue: self.name(queue),
                queued,
            }
            .into()),
        }
    }

    #[inline]
    pub(crate) fn require_fifo(&self, queue: BufferId, operation: &'static str) -> Result<()> {
        match self.info(queue).depth {
            0 => Err(QueueError::NoFifo {
                queue: self.name(queue),
                operation,
            }
            .into()),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn queued(&self, queue: BufferId) -> usize {
        self.entries(queue)
            .filter(|entry| entry.enqueued_at.is_some())
            .count()
    }

    #[inline]
    pub(crate) fn is_full(&self, queue: BufferId) -> bool {
        let depth = self.info(queue).depth;
        depth > 0 && self.queued(queue) >= depth
    }

    pub(crate) fn has_idle_buffer(&self, queue: BufferId) -> bool {
        self.entries(queue).count() < self.info(queue).count
    }

    #[inline]
    pub(crate) fn mark(&self) -> Mark {
        Mark {
            clock: self.clock,
            balance: self.balance,
        }
    }

    /// Checks that every queue holds as many tiles as at `mark`.
    #[inline]
    pub(crate) fn settle(&self, mark: Mark) -> Result<()> {
        if self.balance == mark.balance {
            return Ok(());
        }
        self.explain_imbalance(mark)
    }

    #[cold]
    fn explain_imbalance(&self, mark: Mark) -> Result<()> {
        let Some(entry) = self
            .slots
            .iter()
            .flatten()
            .find(|entry| entry.tile.serial > mark.clock)
        else {
            return Err(QueueError::Unbalanced {
                queue: self.name(self.last_taken),
            }
            .into());
        };
        let missing = match (entry.enqueued_at, entry.was_dequeued) {
            (Some(_), _) => "dequeued",
            (None, true) => "freed",
            (None, false) => "enqueued",
        };
        let leak = QueueError::Leak {
            queue: self.name(entry.tile.buffer),
            missing,
        };
        Err(Error::from(leak).at(entry.site))
    }

    /// After the first step of a pipeline's producer, which began at `mark`: checks that the queues
    /// have room for `lead` more such steps, however short this run is. Returns the position in
    /// `carrying` that the other pipeline methods take.
    pub(crate) fn start_pipeline(&mut self, mark: Mark, lead: usize) -> Result<usize> {
        let first = self.carrying.len();
        let is_new = |entry: &&Entry| entry.tile.serial > mark.clock;
        for entry in self.slots.iter().flatten().filter(is_new) {
            let (queue, info) = (entry.tile.buffer, self.info(entry.tile.buffer));
            if self.carrying[first..].contains(&(queue, false)) {
                continue;
            }
            let step = self.entries(queue).filter(is_new).count();
            let more = step.saturating_mul(lead);
            let in_flight = self.entries(queue).count().saturating_add(more);
            let BufferInfo {
                count: buffers,
                depth,
                ..
            } = *info;
            if in_flight > buffers || self.queued(queue).saturating_add(more) > depth {
                let queue = self.name(queue);
                return Err(QueueError::TooDeep {
                    queue,
                    in_flight,
                    buffers,
                    depth,
                }
                .into());
            }
            self.carrying.push((queue, false));
        }
        Ok(first)
    }

    pub(crate) fn switch_stage(&mut self, first: usize, is_consuming: bool) {
        self.carrying
            .iter_mut()
            .skip(first)
            .for_each(|(_, stage)| *stage = is_consuming);
    }

    pub(crate) fn end_pipeline(&mut self, first: usize) {
        self.carrying.truncate(first);
    }

    #[inline]
    fn info(&self, queue: BufferId) -> &'a BufferInfo {
        &self.queues[queue.index()]
    }

    #[cold]
    fn name(&self, queue: BufferId) -> String {
        self.info(queue).name.to_string()
    }

    #[inline]
    fn slots_of(&self, queue: BufferId) -> &[Option<Entry>] {
        let info = self.info(queue);
        &self.slots[info.first_slot..][..info.count]
    }

    #[inline]
    fn entries(&self, queue: BufferId) -> impl Iterator<Item = &Entry> {
        self.slots_of(queue).iter().flatten()
    }

    #[inline]
    fn oldest(&self, queue: BufferId) -> Option<TileId> {
        let waiting = self
            .entries(queue)
            .filter(|entry| entry.enqueued_at.is_some());
        waiting
            .min_by_key(|entry| entry.enqueued_at)
            .map(|entry| entry.tile)
    }

    #[inline(always)]
    fn entry(&mut self, tile: TileId) -> Result<&mut Entry> {
        match &mut self.slots[tile.slot as usize] {
            Some(entry) if entry.tile.serial == tile.serial && entry.tile.buffer == tile.buffer => {
                Ok(entry)
            }
            _ => Err(stale(&self.queues[tile.buffer.index()])),
        }
    }
}

#[cold]
fn stale(queue: &BufferInfo) -> Error {
    let queue = queue.name.to_string();
    QueueError::Stale { queue }.into()
}

/// A well-mixed number for each queue and kind of count (SplitMix64's finaliser).
#[inline]
fn weight(queue: BufferId, is_queued: bool) -> u64 {
    let seed =
        (u64::from(queue.0) * 2 + u64::from(is_queued) + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (seed ^ (seed >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB)
}
