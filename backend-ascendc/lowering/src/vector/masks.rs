//! The order of a mask's bits, and the calls that write and read them.
//!
//! A call of `Compare` or `Select` goes through its bits in one run, but its other operands may have
//! strides. So the order of the bits decides which operands it can take without a copy.

use super::chunks::Chunks;
use super::operation::{ADJACENT, Operation, along_row, row_stride};
use super::plane::{LANES, Length, MOST_REPEATS, Plane};
use super::task::Task;
use crate::builder::Builder;
use crate::{BLOCK, Form, Format, Opcode};

/// The bytes of a mask for one repeat.
const BYTES_PER_REPEAT: usize = LANES / 8;

/// How the masks of a statement lay out the bits for a chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum BitOrder {
    /// As the elements of a temporary lie. One call covers the chunk, if all operands lie so too.
    #[default]
    Run,
    /// Down each strip of 64 columns. There is a call for each strip, with a repeat for each row.
    Strips,
    /// Along each row. There is a call for each row, and it covers whole repeats.
    Rows,
}

impl BitOrder {
    /// The order that takes operands of any pitch, and values for each row or column, if one suits.
    pub(super) fn strided(task: &Task<'_>, chunks: Chunks) -> Option<Self> {
        let tiles = (task.readings().map(|each| each.plane)).chain(task.destination);
        let widest = tiles
            .map(|plane| plane.pitch)
            .fold(chunks.pitch, usize::max);
        let can_repeat = chunks.rows.max(widest / Format::F32.per_block()) <= MOST_REPEATS;
        let strips = chunks.cols.div_ceil(LANES);
        // Narrower rows would leave most lanes of each repeat idle.
        if can_repeat && strips < chunks.rows && chunks.pitch >= LANES / 2 {
            return Some(Self::Strips);
        }
        (chunks.pitch.is_multiple_of(LANES) && strips <= MOST_REPEATS).then_some(Self::Rows)
    }

    /// The bytes of a mask for a whole chunk.
    pub(super) fn bytes(self, chunks: Chunks) -> usize {
        let calls = match self {
            Self::Run => 1,
            Self::Strips => chunks.cols.div_ceil(LANES),
            Self::Rows => chunks.rows,
        };
        calls * self.bytes_per_call(chunks)
    }

    fn bytes_per_call(self, chunks: Chunks) -> usize {
        let repeats = match self {
            Self::Run => chunks.lanes().div_ceil(LANES),
            Self::Strips => chunks.rows,
            Self::Rows => chunks.cols.div_ceil(LANES),
        };
        (repeats * BYTES_PER_REPEAT).next_multiple_of(BLOCK)
    }

    /// Issues a comparison or a `Select` over a chunk, in one of the two strided orders.
    pub(super) fn issue(
        self,
        builder: &mut Builder<'_>,
        mut operation: Operation,
        chunks: Chunks,
        [rows, cols]: [Length; 2],
    ) {
        let (zero, all) = (
            builder.scalars().constant(0),
            builder.scalars().value(LANES),
        );
        let (position, call, mask, repeats, sweep) = if self == Self::Strips {
            let (col, lanes, sweep) = cols.sweep(builder, "col", LANES);
            let scalars = builder.scalars();
            let has_lanes = match sweep {
                Some(_) => scalars.constant(1),
                None => scalars.min(lanes, 1),
            };
            let is_masked = operation.opcode == Opcode::Select;
            let mask = if is_masked { lanes } else { all };
            let (strip, repeats) = (scalars.div(col, LANES), scalars.mul(rows.value, has_lanes));
            ((zero, col), strip, mask, repeats, sweep)
        } else {
            let (row, count, sweep) = rows.sweep(builder, "row", 1);
            let repeats = builder.scalars().div_ceil(cols.value, LANES);
            let repeats = builder.scalars().mul(repeats, count);
            ((row, zero), row, all, repeats, sweep)
        };
        let mut strides = Vec::new();
        for plane in operation.planes_mut() {
            strides.push(match (plane.format(), self) {
                (Format::U8, _) => {
                    let bits = plane.with_pitch(self.bytes_per_call(chunks));
                    *plane = staying(bits.moved(builder.scalars(), call, 0));
                    ADJACENT
                }
                (_, Self::Strips) => row_stride(*plane),
                _ => along_row(*plane, LANES),
            });
        }
        let form = Form::Repeat {
            mask,
            repeats,
            strides,
        };
        operation.issue(builder, position, form, sweep);
    }
}

/// The same start for every row and column.
fn staying(plane: Plane) -> Plane {
    Plane {
        pitch: 0,
        is_broadcast: true,
        ..plane
    }
}
