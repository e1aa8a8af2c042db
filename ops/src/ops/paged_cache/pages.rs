//! Which sequence holds which pages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use ndarray::Array2;
use tilepipe_tile::Result;
use tilepipe_tile::error::ArgumentError;

use super::PagedBatch;
use crate::call::check;

/// Names a sequence of a [`PagedKvCache`](super::PagedKvCache). No two sequences ever have the same,
/// so one that was freed, or that belongs to another cache, is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SequenceId(u64);

/// A number that no other call in this process gives.
fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sequence {
    pub len: usize,
    pages: Vec<usize>,
}

/// The first `tokens` of a shared page, which `sequence` needs in a page of its own.
pub(super) struct PageCopy {
    sequence: SequenceId,
    pub from: usize,
    pub to: usize,
    pub tokens: usize,
}

#[derive(Debug)]
pub(super) struct Pages {
    page_size: usize,
    /// How many sequences hold each page.
    holders: Vec<usize>,
    /// The lowest is taken first, so that the pages in use stay together and the rest untouched.
    free: BTreeSet<usize>,
    sequences: BTreeMap<SequenceId, Sequence>,
    /// Changes whenever the slots of a batch may have become someone else's.
    version: u64,
}

impl Pages {
    pub fn new(count: usize, page_size: usize) -> Self {
        Self {
            page_size,
            holders: vec![0; count],
            free: (0..count).collect(),
            sequences: BTreeMap::new(),
            version: unique(),
        }
    }

    pub fn free_count(&self) -> usize {
        self.free.len()
    }

    pub fn get(&self, id: SequenceId) -> Result<&Sequence> {
        self.sequences.get(&id).ok_or_else(|| {
            let allowed = "one of this cache that has not been freed".into();
            let (option, value) = ("the sequence".into(), id.0.to_string());
            ArgumentError::Option {
                option,
                value,
                allowed,
            }
            .into()
        })
    }

    pub fn require_current(&self, batch: &PagedBatch) -> Result<()> {
        let allowed = "from this cache's last `append`, with no fork, truncation or free since";
        check::option(
            "the batch",
            "out of date",
            batch.version == self.version,
            allowed,
        )
    }

    pub fn add(&mut self) -> SequenceId {
        let id = SequenceId(unique());
        self.sequences.insert(id, Sequence::default());
        id
    }

    pub fn fork(&mut self, parent: SequenceId) -> Result<SequenceId> {
        let (child, id) = (self.get(parent)?.clone(), SequenceId(unique()));
        child.pages.iter().for_each(|&page| self.holders[page] += 1);
        self.sequences.insert(id, child);
        self.version = unique();
        Ok(id)
    }

    pub fn truncate(&mut self, id: SequenceId, len: usize) -> Result<()> {
        let mut sequence = self.get(id)?.clone();
        sequence.len = sequence.len.min(len);
        for page in sequence
            .pages
            .split_off(sequence.len.div_ceil(self.page_size))
        {
            self.release(page);
        }
        self.sequences.insert(id, sequence);
        self.version = unique();
        Ok(())
    }

    pub fn remove(&mut self, id: SequenceId) -> Result<()> {
        self.truncate(id, 0)?;
        self.sequences.remove(&id);
        Ok(())
    }

    /// Checks that these sequences can grow by these counts, and lists the copies that must be made
    /// first.
    pub fn plan(&self, counts: &[(SequenceId, usize)]) -> Result<Vec<PageCopy>> {
        let (mut seen, mut leavers) = (BTreeMap::new(), BTreeMap::new());
        let (mut copied, mut needed) = (Vec::new(), 0_usize);
        for (at, &(id, count)) in counts.iter().enumerate() {
            let Sequence { len, pages } = self.get(id)?;
            if let Some(first) = seen.insert(id, at) {
                let (tensor, positions, value) =
                    ("sequences".into(), [first, at], id.0.cast_signed());
                return Err(ArgumentError::Repeated {
                    tensor,
                    positions,
                    value,
                }
                .into());
            }
            let added = len.saturating_add(count).div_ceil(self.page_size) - pages.len();
            needed = needed.saturating_add(added);
            let tokens = len % self.page_size;
            if let Some(&last) = pages.last().filter(|_| count > 0 && tokens > 0) {
                // The last holder to leave keeps the page.
                let left = leavers.entry(last).or_insert(0);
                *left += 1;
                if *left < self.holders[last] {
                    copied.push((id, last, tokens));
                }
            }
        }
        let (needed, free) = (needed.saturating_add(copied.len()), self.free.len());
        if needed > free {
            let total = self.holders.len();
            return Err(ArgumentError::OutOfPages {
                needed,
                free,
                total,
            }
            .into());
        }
        let copy = |((sequence, from, tokens), &to)| PageCopy {
            sequence,
            from,
            to,
            tokens,
        };
        Ok(copied.into_iter().zip(&self.free).map(copy).collect())
    }

    /// Carries out what [`plan`](Self::plan) has allowed.
    pub fn append(&mut self, counts: &[(SequenceId, usize)], copies: &[PageCopy]) -> PagedBatch {
        const PLANNED: &str = "the plan has checked it";
        for copy in copies {
            self.free.remove(&copy.to);
            self.holders[copy.to] = 1;
            self.release(copy.from);
            let pages = &mut self.sequences.get_mut(&copy.sequence).expect(PLANNED).pages;
            *pages.last_mut().expect(PLANNED) = copy.to;
        }
        for (id, count) in counts {
            let sequence = self.sequences.get_mut(id).expect(PLANNED);
            sequence.len += count;
            sequence
                .pages
                .resize_with(sequence.len.div_ceil(self.page_size), || {
                    let page = self.free.pop_first().expect(PLANNED);
                    self.holders[page] = 1;
                    page
                });
        }
        self.version = unique();
        self.batch(counts)
    }

    /// Describes the last tokens of these sequences. The cache's size lets every number fit `i32`.
    fn batch(&self, counts: &[(SequenceId, usize)]) -> PagedBatch {
        let sequences: Vec<_> = counts.iter().map(|(id, _)| &self.sequences[id]).collect();
        let width = sequences
            .iter()
            .map(|own| own.pages.len())
            .max()
            .unwrap_or(0);
        let entry = |(row, col): (usize, usize)| {
            sequences[row]
                .pages
                .get(col)
                .map_or(-1, |&page| page as i32)
        };
        let mut batch = PagedBatch {
            block_table: Array2::from_shape_fn((counts.len(), width), entry),
            q_starts: vec![0],
            kv_lens: sequences.iter().map(|own| own.len as i32).collect(),
            positions: Vec::new(),
            slots: Vec::new(),
            version: self.version,
        };
        for (Sequence { len, pages }, (_, count)) in sequences.into_iter().zip(counts) {
            for position in len - count..*len {
                let (page, offset) = (pages[position / self.page_size], position % self.page_size);
                batch.positions.push(position as i32);
                batch.slots.push((page * self.page_size + offset) as i32);
            }
            batch.q_starts.push(batch.slots.len() as i32);
        }
        batch
    }

    fn release(&mut self, page: usize) {
        self.holders[page] -= 1;
        if self.holders[page] == 0 {
            self.free.insert(page);
        }
    }
}
