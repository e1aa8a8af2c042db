//! L2 and HBM, which all cores share.
//!
//! A transfer moves in pieces, and each shared path serves pieces in the order that they come. So
//! the cores that want more than a path has get equal shares of it.

use tilepipe_lowering::{BufferKind, Program};
use tilepipe_tile::backend::TensorId;

use super::cache::{Cache, Lookup};
use crate::a2::{self, Cycles};
use crate::cost::{Direction, Requests, Transfer};

/// Short against a tile's time, and long enough to keep the events few.
const PIECE: f64 = 16384.0;

/// The shared paths, in the order of [`Flight::shared`].
const HBM: usize = 0;
const L2_READS: usize = 1;
const L2_ALL: usize = 2;

/// A transfer that is under way.
#[derive(Clone, Copy, Debug)]
pub struct Flight {
    pieces: u32,
    /// For each piece, its core's own time and that of each shared path.
    own: Cycles,
    shared: [Cycles; 3],
    /// What it reads, if another core could be reading that too.
    reading: Option<Reading>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Reading {
    place: (TensorId, i64),
    missing: f64,
}

/// The bytes that moved, and how long each shared path was busy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub loaded: f64,
    pub stored: f64,
    pub hbm_read: f64,
    pub hbm_written: f64,
    busy: [Cycles; 3],
}

impl Totals {
    pub fn hbm_busy(&self) -> Cycles {
        self.busy[HBM]
    }

    pub fn l2_busy(&self) -> Cycles {
        self.busy[L2_READS].max(self.busy[L2_ALL])
    }
}

pub struct GlobalMemory {
    cache: Cache,
    /// The slots of cross-core queues, which are in constant use and so never leave L2.
    slots: Vec<TensorId>,
    free_at: [Cycles; 3],
    readings: Vec<Reading>,
    pub totals: Totals,
}

impl GlobalMemory {
    pub fn new(program: &Program) -> Self {
        let slots = (program.buffers.iter()).filter_map(|buffer| match buffer.kind {
            BufferKind::Channel { workspace } => Some(workspace),
            _ => None,
        });
        Self {
            cache: Cache::new(),
            slots: slots.collect(),
            free_at: [0.0; 3],
            readings: Vec::new(),
            totals: Totals::default(),
        }
    }

    pub fn begin(&mut self, transfer: &Transfer) -> Flight {
        let requests = transfer.requests();
        let lookup = self.look_up(transfer);
        let mut shared = [0.0; 3];
        let (own, reading, hbm_read) = if transfer.direction == Direction::Load {
            let (own, reading) = self.read(transfer, requests, lookup.missing);
            shared[L2_READS] =
                (requests.bytes / a2::L2_READ_RATE).max(requests.count / a2::L2_REQUEST_RATE);
            self.totals.loaded += requests.bytes;
            (own, Some(reading), lookup.missing * requests.bytes)
        } else {
            let is_atomic = transfer.direction == Direction::AtomicStore;
            let own = time_at(requests, a2::CORE_L2_WRITE_RATE, a2::L2_REQUEST);
            self.totals.stored += requests.bytes;
            match is_atomic {
                true => (
                    own * a2::ATOMIC_FACTOR,
                    None,
                    lookup.missing * requests.bytes,
                ),
                false => (own, None, 0.0),
            }
        };
        let writes_through = transfer.is_streamed && transfer.direction != Direction::Load;
        let hbm_written = if writes_through {
            requests.bytes
        } else {
            lookup.written_back
        };
        self.totals.hbm_read += hbm_read;
        self.totals.hbm_written += hbm_written;
        shared[HBM] = (hbm_read + hbm_written) / a2::HBM_RATE;
        shared[L2_ALL] = requests.bytes / a2::L2_MIXED_RATE;
        let pieces = (requests.bytes / PIECE).ceil();
        Flight {
            pieces: pieces as u32,
            own: own.max(transfer.least) / pieces,
            shared: shared.map(|cycles| cycles / pieces),
            reading,
        }
    }

    /// Moves the next piece from `now` on. Returns when that is done, and whether it was the last.
    pub fn advance(&mut self, flight: &mut Flight, now: Cycles) -> (Cycles, bool) {
        let mut end = now + flight.own;
        for (path, cycles) in flight.shared.into_iter().enumerate() {
            if cycles > 0.0 {
                self.free_at[path] = self.free_at[path].max(now) + cycles;
                self.totals.busy[path] += cycles;
                end = end.max(self.free_at[path]);
            }
        }
        flight.pieces -= 1;
        let is_own = |other: &Reading| Some(*other) == flight.reading;
        if flight.pieces == 0
            && let Some(index) = self.readings.iter().position(is_own)
        {
            self.readings.swap_remove(index);
        }
        (end, flight.pieces == 0)
    }

    fn look_up(&mut self, transfer: &Transfer) -> Lookup {
        let fixed = |missing| Lookup {
            missing,
            written_back: 0.0,
        };
        if self.slots.contains(&transfer.tensor) {
            fixed(0.0)
        } else if transfer.is_streamed {
            fixed(1.0)
        } else {
            self.cache.touch(transfer)
        }
    }

    /// A core that reads what another is still reading takes turns with it, and waits with it for
    /// whatever comes from HBM.
    fn read(&mut self, transfer: &Transfer, requests: Requests, missing: f64) -> (Cycles, Reading) {
        let place = (transfer.tensor, transfer.start);
        let others = self.readings.iter().filter(|other| other.place == place);
        let awaited = others.map(|other| other.missing).reduce(f64::max);
        let slow = awaited.unwrap_or(0.0).max(missing);
        let factor = awaited.map_or(1.0, |_| a2::SAME_ADDRESS_FACTOR);
        let own = slow * time_at(requests, a2::CORE_HBM_RATE, a2::HBM_REQUEST)
            + (1.0 - slow) * time_at(requests, a2::CORE_L2_READ_RATE, a2::L2_REQUEST) * factor;
        let reading = Reading { place, missing };
        self.readings.push(reading);
        (own, reading)
    }
}

fn time_at(requests: Requests, rate: f64, per_request: Cycles) -> Cycles {
    (requests.bytes / rate).max(requests.count * per_request)
}
