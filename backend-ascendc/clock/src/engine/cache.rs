//! Which bytes are in L2.
//!
//! The least recently used lines leave first. Lines are dated by generation, a few thousand at a
//! time, so that a touch costs no more than one table entry.

use std::collections::{HashMap, VecDeque};

use crate::a2::{L2_BYTES, LINE, SECTOR};
use crate::cost::{Direction, Transfer};

const CAPACITY: usize = L2_BYTES / LINE as usize;
const GENERATION: usize = CAPACITY / 256;
const SECTORS: i64 = LINE / SECTOR;
const PAGE: i64 = 1024;

/// What a transfer found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lookup {
    /// The share of its sectors that were not there.
    pub missing: f64,
    /// The bytes written to HBM to make room.
    pub written_back: f64,
}

#[derive(Clone, Copy, Default)]
struct Line {
    generation: u32,
    sectors: u8,
    is_dirty: bool,
}

struct Page {
    lines: Box<[Line]>,
    newest: u32,
}

impl Default for Page {
    fn default() -> Self {
        let lines = vec![Line::default(); PAGE as usize].into();
        Self { lines, newest: 0 }
    }
}

/// It starts with none of the launch's tensors.
pub struct Cache {
    pages: HashMap<(usize, i64), Page>,
    /// How many lines were last touched in each generation, from `oldest` on.
    generations: VecDeque<usize>,
    oldest: u32,
    resident: usize,
    dirty: usize,
}

impl Cache {
    pub fn new() -> Self {
        Self {
            pages: HashMap::new(),
            generations: VecDeque::from([0]),
            oldest: 1,
            resident: 0,
            dirty: 0,
        }
    }

    pub fn touch(&mut self, transfer: &Transfer) -> Lookup {
        let now = self.oldest + self.generations.len() as u32 - 1;
        let writes = transfer.direction != Direction::Load;
        let (mut wanted, mut missing, mut added) = (0, 0, 0);
        let mut page_number = transfer.start.div_euclid(LINE * PAGE);
        let mut page = (self.pages.entry((transfer.tensor.0, page_number))).or_default();
        for start in transfer.row_starts() {
            let (mut sector, end) = own_sectors(start, transfer.length);
            wanted += end - sector;
            while sector < end {
                let number = sector.div_euclid(SECTORS);
                if number.div_euclid(PAGE) != page_number {
                    page_number = number.div_euclid(PAGE);
                    page = (self.pages.entry((transfer.tensor.0, page_number))).or_default();
                }
                page.newest = now;
                let line = &mut page.lines[(number - page_number * PAGE) as usize];
                if line.generation < self.oldest {
                    *line = Line::default();
                    added += 1;
                } else {
                    self.generations[(line.generation - self.oldest) as usize] -= 1;
                }
                let next = end.min((number + 1) * SECTORS);
                let sectors = ((1_u8 << (next - sector)) - 1) << (sector - number * SECTORS);
                missing += (sectors & !line.sectors).count_ones();
                self.dirty += usize::from(writes && !line.is_dirty);
                line.generation = now;
                line.sectors |= sectors;
                line.is_dirty |= writes;
                self.generations[(now - self.oldest) as usize] += 1;
                sector = next;
            }
        }
        Lookup {
            missing: f64::from(missing) / wanted as f64,
            written_back: self.take_in(added) as f64 * LINE as f64,
        }
    }

    /// Makes room for new lines, and returns how many dirty ones that writes back.
    ///
    /// A full cache cleans as many lines as it takes in. So a launch that fits pays nothing for its
    /// stores, and one that does not pays for all, which is what the vendor's adds show.
    fn take_in(&mut self, lines: usize) -> usize {
        self.resident += lines;
        while self.resident > CAPACITY && self.generations.len() > 1 {
            self.resident -= self.generations.pop_front().unwrap_or(0);
            self.oldest += 1;
            if self.oldest.is_multiple_of(256) {
                self.pages.retain(|_, page| page.newest >= self.oldest);
            }
        }
        if self.generations.back() >= Some(&GENERATION) {
            self.generations.push_back(0);
        }
        let has_overflowed = self.oldest > 1;
        let cleaned = if has_overflowed {
            self.dirty.min(lines)
        } else {
            0
        };
        self.dirty -= cleaned;
        cleaned
    }
}

/// The sectors that start within a row, or else the one that holds it. A sector that two rows share
/// thus counts for one of them, and is no hit for the other.
fn own_sectors(start: i64, length: i64) -> (i64, i64) {
    let (sector, within) = (start.div_euclid(SECTOR), start.rem_euclid(SECTOR));
    let first = sector + i64::from(within > 0);
    let end = sector + (within + length + SECTOR - 1) / SECTOR;
    (first.min(end - 1), end)
}

#[cfg(test)]
mod tests {
    use tilepipe_tile::backend::TensorId;

    use super::*;

    const MIB: i64 = 1 << 20;

    /// The mean miss rate and the MiB written back, over a sweep of one tensor.
    fn sweep(cache: &mut Cache, tensor: usize, direction: Direction, mebibytes: i64) -> (f64, f64) {
        let lookups = (0..mebibytes).map(|index| {
            cache.touch(&Transfer {
                tensor: TensorId(tensor),
                direction,
                is_streamed: false,
                start: index * MIB,
                stride: 0,
                rows: 1,
                length: MIB,
                least: 0.0,
            })
        });
        let (missing, written) = lookups.fold((0.0, 0.0), |(missing, written), lookup| {
            (missing + lookup.missing, written + lookup.written_back)
        });
        (missing / mebibytes as f64, written / MIB as f64)
    }

    #[test]
    fn a_second_sweep_hits_only_if_the_first_fitted() {
        for (mebibytes, missing) in [(180, 0.0), (200, 1.0)] {
            let mut cache = Cache::new();
            assert_eq!(sweep(&mut cache, 0, Direction::Load, mebibytes), (1.0, 0.0));
            assert_eq!(
                sweep(&mut cache, 0, Direction::Load, mebibytes),
                (missing, 0.0)
            );
        }
    }

    #[test]
    fn stores_reach_hbm_once_and_only_when_room_is_needed() {
        let mut cache = Cache::new();
        assert_eq!(sweep(&mut cache, 0, Direction::Store, 50).1, 0.0);
        assert_eq!(sweep(&mut cache, 0, Direction::Store, 50).1, 0.0);
        assert_eq!(sweep(&mut cache, 1, Direction::Load, 300).1, 50.0);
    }
}
