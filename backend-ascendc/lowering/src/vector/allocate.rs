//! Gives each register of virtual code its place in UB.
//!
//! A result replaces a source that is not needed again, or else goes into a tile of the statement
//! that is free for the moment. Only then does it take bytes of the temporaries.

use std::ops::Range;

use super::chunks::Chunks;
use super::masks::BitOrder;
use super::plane::{LANES, Plane, REPEAT};
use super::reduce;
use super::task::Task;
use super::virtual_code::{Content, Domain, Home, Register, RegisterInfo, Step, VirtualCode};
use crate::BLOCK;

/// The most lanes of a repeat. A comparison reads up to a multiple of them.
const MOST_LANES: usize = REPEAT / 2;

/// The bytes after which UB's bank groups repeat.
const TURN: usize = 16 * BLOCK;

/// Where a register lies.
#[derive(Clone, Debug)]
pub(super) enum Place {
    Tile(Plane),
    Temporary(Range<usize>),
}

pub(super) struct Allocation {
    /// By register.
    pub(super) places: Vec<Option<Place>>,
    /// The length of the temporaries.
    pub(super) bytes: usize,
}

pub(super) fn allocate(task: &Task<'_>, code: &VirtualCode, chunks: Chunks) -> Allocation {
    let place = |info: &RegisterInfo| match info.home {
        Home::Input { plane, .. } | Home::Output(plane) => Some(Place::Tile(plane)),
        Home::Anywhere | Home::Private => None,
    };
    let mut allocator = Allocator {
        code,
        chunks,
        last_uses: last_uses(code),
        free_tiles: Vec::new(),
        taken: std::iter::once(0..task.staged_bytes)
            .filter(|bytes| !bytes.is_empty())
            .collect(),
        allocation: Allocation {
            places: code.registers().map(place).collect(),
            bytes: task.staged_bytes,
        },
    };
    if let Some(destination) = task.destination.filter(|_| !task.reads_destination()) {
        allocator.give_back(Place::Tile(destination));
    }
    if let Some([_, target]) = code.reduced {
        allocator.place(target, None);
    }
    for (position, step) in code.steps.iter().enumerate() {
        allocator.step(position, step);
    }
    allocator.allocation
}

/// For each register the last step that reads it. One that an inner loop reads has none.
fn last_uses(code: &VirtualCode) -> Vec<Option<usize>> {
    let mut last_uses = vec![None; code.registers().count()];
    for (position, step) in code.steps.iter().enumerate() {
        for source in step.sources() {
            let is_in_same_loop = code[source].domain == code[step.result].domain;
            last_uses[source.0] = is_in_same_loop.then_some(position);
        }
    }
    last_uses
}

struct Allocator<'a> {
    code: &'a VirtualCode,
    chunks: Chunks,
    last_uses: Vec<Option<usize>>,
    free_tiles: Vec<Plane>,
    /// The bytes of the temporaries that are in use, in order.
    taken: Vec<Range<usize>>,
    allocation: Allocation,
}

impl Allocator<'_> {
    fn step(&mut self, position: usize, step: &Step) {
        let mut ending = Vec::new();
        for source in step.sources() {
            if self.last_uses[source.0] == Some(position) && !ending.contains(&source) {
                ending.push(source);
            }
        }
        ending.retain(|&source| match self.code[source].home {
            Home::Anywhere | Home::Private => true,
            Home::Input { plane, is_reusable } => is_reusable && self.can_host(&plane),
            Home::Output(_) => false,
        });
        let replaced = (ending.iter().copied()).find(|&source| self.can_replace(step, source));
        self.place(step.result, replaced);
        for source in ending.into_iter().filter(|&each| Some(each) != replaced) {
            if let Some(place) = self.allocation.places[source.0].clone() {
                self.give_back(place);
            }
        }
    }

    fn can_replace(&self, step: &Step, source: Register) -> bool {
        let (result, old) = (self.code[step.result], self.code[source]);
        let is_allowed = matches!(
            (result.home, &self.allocation.places[source.0]),
            (Home::Anywhere, _) | (Home::Private, Some(Place::Temporary(_)))
        );
        is_allowed
            && step.works_in_place()
            && (result.content, result.format.size()) == (old.content, old.format.size())
    }

    fn can_host(&self, plane: &Plane) -> bool {
        plane.format().size() == size_of::<f32>() && self.chunks.can_fill(plane)
    }

    fn place(&mut self, register: Register, replaced: Option<Register>) {
        if self.allocation.places[register.0].is_some() {
            return;
        }
        let info = self.code[register];
        let suits_tile = matches!(info.home, Home::Anywhere)
            && (info.domain, info.content) == (Domain::Full, Content::Elements)
            && info.format.size() == size_of::<f32>();
        let place = replaced
            .and_then(|source| self.allocation.places[source.0].clone())
            .or_else(|| self.free_tiles.pop_if(|_| suits_tile).map(Place::Tile))
            .unwrap_or_else(|| Place::Temporary(self.take(self.bytes_of(&info))));
        self.allocation.places[register.0] = Some(place);
    }

    fn give_back(&mut self, place: Place) {
        match place {
            Place::Tile(plane) if self.can_host(&plane) => self.free_tiles.push(plane),
            Place::Tile(_) => {}
            Place::Temporary(bytes) => self.taken.retain(|taken| taken.start != bytes.start),
        }
    }

    /// The first gap of `bytes`. A long temporary starts half a turn after the one before it, so
    /// that an instruction on both meets no bank conflict.
    fn take(&mut self, bytes: usize) -> Range<usize> {
        let is_long = bytes >= 4 * TURN && bytes.is_multiple_of(TURN);
        let padded = bytes + if is_long { TURN / 2 } else { 0 };
        let (mut start, mut position) = (0, 0);
        while let Some(next) = (self.taken.get(position)).filter(|next| next.start < start + padded)
        {
            (start, position) = (next.end, position + 1);
        }
        self.taken.insert(position, start..start + padded);
        self.allocation.bytes = self.allocation.bytes.max(start + bytes);
        start..start + bytes
    }

    fn bytes_of(&self, info: &RegisterInfo) -> usize {
        let chunks = self.chunks;
        let lanes = match info.domain {
            Domain::Cols => chunks.cols,
            Domain::Rows => chunks.band,
            // A comparison reads the last row up to a whole repeat.
            Domain::Full if self.code.bit_order == BitOrder::Strips => {
                chunks.lanes() + chunks.pitch.next_multiple_of(LANES) - chunks.pitch
            }
            Domain::Full => chunks.lanes(),
        };
        // A kernel with tiles this large is refused anyway, and the sums must not wrap before.
        let lanes = lanes.min(u32::MAX as usize);
        match info.content {
            Content::Bits if info.domain == Domain::Full => self.code.bit_order.bytes(chunks),
            Content::Bits => lanes.div_ceil(8 * BLOCK) * BLOCK,
            Content::Blocks => lanes.next_multiple_of(8) * BLOCK,
            Content::PartialBlocks => reduce::partial_block_bytes(lanes),
            Content::Partials => reduce::partial_bytes(chunks.rows),
            Content::Elements | Content::Table(_) => {
                lanes.next_multiple_of(MOST_LANES) * info.format.size()
            }
        }
    }
}
