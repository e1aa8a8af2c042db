//! The one buffer in which all statements keep their intermediate values.

use std::ops::Range;

use super::plane::{LANES, Plane};
use crate::{BLOCK, Buffer, BufferKind, Format, Local, Program, Tile, TileInfo, Window};
use tilepipe_tile::backend::BufferId;
use tilepipe_tile::position::Place;
use tilepipe_tile::{DType, Memory, Site};

/// The bytes of UB that the author's buffers leave.
pub(super) fn spare_bytes(program: &Program) -> usize {
    let is_declared = |buffer: &&Buffer| {
        buffer.place.memory() == Some(Memory::Ub) && buffer.kind != BufferKind::Temporaries
    };
    let declared = program.buffers.iter().filter(is_declared);
    declared.fold(program.chip.capacity(Memory::Ub), |spare, buffer| {
        spare.saturating_sub(buffer.bytes.saturating_mul(buffer.count))
    })
}

/// Makes the buffer at least `bytes` long, for the statement at `site`.
pub(super) fn reserve(program: &mut Program, site: Site, bytes: usize) {
    if bytes == 0 {
        return;
    }
    let id = find(program).unwrap_or_else(|| declare(program, site));
    let buffer = &mut program.buffers[id.index()];
    if bytes > buffer.bytes {
        let elements = bytes / size_of::<f32>();
        (buffer.site, buffer.bytes) = (site, bytes);
        (buffer.capacity, buffer.pitch) = ([1, elements], elements);
    }
}

/// Rows that are `pitch` elements apart, in these reserved bytes.
pub(super) fn plane(
    program: &mut Program,
    (name, format): (&str, Format),
    bytes: Range<usize>,
    pitch: usize,
) -> Plane {
    let info = TileInfo {
        buffer: find(program).expect("the bytes are reserved"),
        format,
        shape: [1, bytes.len() / format.size()].map(|length| program.scalars.value(length)),
        window: Some(Window {
            name: name.into(),
            bytes: bytes.clone(),
        }),
        slot: None,
    };
    let tile = match program.tiles.iter().position(|tile| *tile == info) {
        Some(index) => Tile(index as u32),
        None => program.add_tile(info),
    };
    let offset = program.scalars.constant(0);
    Plane {
        local: Local {
            tile,
            format,
            offset,
        },
        pitch,
        bytes: [bytes.start, bytes.end],
        rows: None,
        is_broadcast: false,
        starts_row: true,
        is_roomy: pitch.is_multiple_of(LANES) && bytes.len().is_multiple_of(LANES * format.size()),
        is_open: true,
    }
}

/// The bytes of a temporary, as one row of something else, whose format may have any size.
pub(super) fn reused(program: &mut Program, temporary: Plane, held: (&str, Format)) -> Plane {
    plane(program, held, temporary.bytes[0]..temporary.bytes[1], 0)
}

/// Hands out the buffer from its start, to work that places its own temporaries.
#[derive(Clone, Copy)]
pub(super) struct Stack {
    site: Site,
    top: usize,
}

impl Stack {
    pub(super) fn new(site: Site) -> Self {
        Self { site, top: 0 }
    }

    /// The bytes handed out.
    pub(super) fn bytes(&self) -> usize {
        self.top
    }

    /// The bytes of UB that are left to hand out.
    pub(super) fn spare_bytes(&self, program: &Program) -> usize {
        spare_bytes(program).saturating_sub(self.top)
    }

    /// Makes the next temporary start at a multiple of `bytes`.
    pub(super) fn align(&mut self, bytes: usize) {
        self.top = self.top.next_multiple_of(bytes);
    }

    /// One row of `count` elements, with their name and format.
    pub(super) fn line(
        &mut self,
        program: &mut Program,
        held: (&str, Format),
        count: usize,
    ) -> Plane {
        let start = self.top;
        self.top += (count.max(1) * held.1.size()).next_multiple_of(BLOCK);
        reserve(program, self.site, self.top);
        plane(program, held, start..self.top, 0)
    }

    /// `count` rows of `pitch` elements, which are whole blocks.
    pub(super) fn rows(
        &mut self,
        program: &mut Program,
        held: (&str, Format),
        [count, pitch]: [usize; 2],
    ) -> Plane {
        Plane {
            is_roomy: false,
            ..self.line(program, held, count * pitch).with_pitch(pitch)
        }
    }
}

fn find(program: &Program) -> Option<BufferId> {
    let mut kinds = program.buffers.iter().map(|buffer| buffer.kind);
    let index = kinds.position(|kind| kind == BufferKind::Temporaries)?;
    Some(BufferId(index as u32))
}

fn declare(program: &mut Program, site: Site) -> BufferId {
    program.buffers.push(Buffer {
        name: "temporaries".into(),
        site,
        kind: BufferKind::Temporaries,
        dtype: DType::F32,
        place: Place::VecCalc,
        capacity: [1, 0],
        count: 1,
        pitch: 0,
        bytes: 0,
        address: None,
    });
    BufferId(program.buffers.len() as u32 - 1)
}
