//! What is kept of one core's run. It takes the same room however long that is.

use tilepipe_lowering::Pipe;
use tilepipe_tile::Memory;

use super::code::LabelId;
use super::order::PIPES;
use crate::a2::Cycles;

/// The stretches into which a pipe's whole run is divided.
pub const BINS: usize = 256;

/// What a pipe waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    Pipe(Pipe),
    OtherCores,
    #[default]
    Launch,
}

/// A time in which a pipe ran one instruction, or several calls of it without a pause.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Cycles,
    pub end: Cycles,
    pub label: LabelId,
}

/// The record of one pipe.
#[derive(Clone, Debug, Default)]
pub struct Track {
    pub busy: Cycles,
    /// The pauses between its first work and its last, and their time by cause.
    pub bubbles: u64,
    pub waits: Vec<(Cause, Cycles)>,
    /// The busy time of each label.
    pub by_label: Vec<Cycles>,
    pub history: History,
    /// From the start of the run, for as long as there was room.
    pub spans: Vec<Span>,
    open: Option<Span>,
}

pub struct Recorder {
    pub tracks: [Track; PIPES.len()],
    pub conflicts: Cycles,
    pub occupancy: Occupancy,
    /// The time up to which the spans are complete, if some had to be left out.
    pub cut: Option<Cycles>,
    room: usize,
}

impl Recorder {
    /// Keeps the first `spans` spans.
    pub fn new(spans: usize) -> Self {
        Self {
            tracks: Default::default(),
            conflicts: 0.0,
            occupancy: Occupancy::default(),
            cut: None,
            room: spans,
        }
    }

    pub fn record(&mut self, pipe: Pipe, label: LabelId, [start, end]: [Cycles; 2], cause: Cause) {
        let track = &mut self.tracks[pipe as usize];
        if let Some(open) = &mut track.open {
            if start > open.end {
                track.bubbles += 1;
                add(&mut track.waits, cause, start - open.end);
            } else if open.label == label && (pipe != Pipe::Mte2 && pipe != Pipe::Mte3) {
                open.end = end;
                return;
            }
        }
        self.close(pipe);
        self.tracks[pipe as usize].open = Some(Span { start, end, label });
    }

    pub fn finish(&mut self) {
        PIPES.into_iter().for_each(|pipe| self.close(pipe));
        self.occupancy.settle(Cycles::INFINITY);
    }

    fn close(&mut self, pipe: Pipe) {
        let track = &mut self.tracks[pipe as usize];
        let Some(span) = track.open.take() else {
            return;
        };
        let (label, length) = (span.label as usize, span.end - span.start);
        if track.by_label.len() <= label {
            track.by_label.resize(label + 1, 0.0);
        }
        track.busy += length;
        track.by_label[label] += length;
        track.history.add(span.start, span.end);
        if self.room > 0 {
            self.room -= 1;
            track.spans.push(span);
        } else {
            self.cut = Some(self.cut.map_or(span.start, |cut| cut.min(span.start)));
        }
    }
}

/// Adds `amount` to the total of `key`.
pub fn add<K: PartialEq>(totals: &mut Vec<(K, f64)>, key: K, amount: f64) {
    match totals.iter_mut().find(|(other, _)| *other == key) {
        Some((_, total)) => *total += amount,
        None => totals.push((key, amount)),
    }
}

/// Busy time in [`BINS`] equal stretches, which double in length whenever the run outgrows them.
#[derive(Clone, Debug)]
pub struct History {
    pub width: Cycles,
    pub bins: Vec<Cycles>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            width: 16.0,
            bins: vec![0.0; BINS],
        }
    }
}

impl History {
    pub fn reach(&mut self, end: Cycles) {
        while end >= self.width * BINS as f64 {
            self.bins = self.bins.chunks(2).map(|pair| pair[0] + pair[1]).collect();
            self.bins.resize(BINS, 0.0);
            self.width *= 2.0;
        }
    }

    fn add(&mut self, mut start: Cycles, end: Cycles) {
        self.reach(end);
        while start < end {
            let bin = (start / self.width) as usize;
            let next = end.min((bin + 1) as f64 * self.width);
            self.bins[bin] += next - start;
            start = next;
        }
    }
}

/// The most bytes of each memory that queues held at one time.
#[derive(Default)]
pub struct Occupancy {
    /// Pipes report out of order, so changes wait here until no earlier one can come.
    changes: Vec<(Cycles, i64, Memory)>,
    kept: usize,
    /// For each memory, the bytes held now and the most so far.
    levels: Vec<[i64; 2]>,
}

impl Occupancy {
    pub fn change(&mut self, time: Cycles, memory: Memory, bytes: i64) {
        self.changes.push((time, bytes, memory));
    }

    pub fn is_due(&self) -> bool {
        self.changes.len() > 2 * self.kept + 256
    }

    /// Takes in the changes before `horizon`, after which all later ones will be.
    pub fn settle(&mut self, horizon: Cycles) {
        (self.changes).sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let due = self.changes.partition_point(|change| change.0 < horizon);
        for (_, bytes, memory) in self.changes.drain(..due) {
            if self.levels.len() <= memory as usize {
                self.levels.resize(memory as usize + 1, [0; 2]);
            }
            let [now, most] = &mut self.levels[memory as usize];
            *now += bytes;
            *most = (*most).max(*now);
        }
        self.kept = self.changes.len();
    }

    pub fn peak(&self, memory: Memory) -> usize {
        let level = self.levels.get(memory as usize);
        level.map_or(0, |&[_, most]| most as usize)
    }
}
