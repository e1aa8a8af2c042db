//! Copies between GM and UB.

use super::plane::{Length, Plane, shape_of};
use super::{columns, staged};
use crate::builder::{Builder, Strided};
use crate::recorded::Transfer;
use crate::{Access, Action, Instruction, IntoValue, Pipe, RowCopy, Scalars, Value};
use tilepipe_tile::{Atomic, Result, Site};

/// The most rows of one `DataCopyPad`.
const MOST_ROWS: usize = 4095;

/// The side of a copy that is in GM, and the copy's direction.
#[derive(Clone, Debug)]
pub(super) struct Remote {
    pub(super) site: Site,
    pub(super) rows: Strided,
    access: Access,
    /// The first and the number of the tile's columns.
    cols: [Value; 2],
    is_load: bool,
    atomic: Option<Atomic>,
}

/// Translates a copy that a vector core issues.
pub(crate) fn copy(builder: &mut Builder<'_>, transfer: &Transfer) -> Result<()> {
    let is_load = transfer.destination.place.memory().is_some();
    let (near, far) = match is_load {
        true => (&transfer.destination, &transfer.source),
        false => (&transfer.source, &transfer.destination),
    };
    let plane = Plane::of(builder, transfer.site, near)?;
    let shape = shape_of(builder, near);
    let remote = Remote {
        site: transfer.site,
        rows: builder.strided(far),
        access: builder.global_access(far),
        cols: [near.region.start[1], near.region.shape[1]],
        is_load,
        atomic: transfer.atomic,
    };
    let step = builder.scalars().as_constant(remote.rows.strides[1]);
    let may_fill_block = plane.is_open || columns::ends_row(builder, near);
    match (is_load, step) {
        _ if shape.iter().any(|length| length.most == 0) => Ok(()),
        _ if shape[1].most == 1 || step == Some(1) => match is_load && !may_fill_block {
            true => staged::load_exactly(builder, &remote, plane, shape),
            false => remote.copy(builder, plane, shape),
        },
        (true, Some(0)) => staged::load_broadcast(builder, &remote, plane, shape),
        (true, _) => staged::load_strided(builder, &remote, plane, shape),
        (false, _) => staged::store_strided(builder, &remote, plane, shape),
    }
}

impl Remote {
    /// The part from this row and column on.
    pub(super) fn moved(
        &self,
        scalars: &mut Scalars,
        row: impl IntoValue,
        col: impl IntoValue,
    ) -> Self {
        let mut moved = self.clone();
        let Strided { address, strides } = &mut moved.rows;
        for skipped in [scalars.mul(row, strides[0]), scalars.mul(col, strides[1])] {
            address.offset = scalars.add(address.offset, skipped);
        }
        moved
    }

    /// The columns of its first row, as rows.
    pub(super) fn transposed(mut self) -> Self {
        self.rows.strides.reverse();
        self
    }

    /// Copies rows whose columns are adjacent.
    pub(super) fn copy(
        &self,
        builder: &mut Builder<'_>,
        plane: Plane,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        rows.for_pieces(
            builder,
            (self.site, "row"),
            MOST_ROWS,
            |builder, row, rows| {
                let scalars = builder.scalars();
                let (remote, plane) = (self.moved(scalars, row, 0), plane.moved(scalars, row, 0));
                // A lone row has no gap to get wrong.
                let stride = match rows.most {
                    ..=1 => cols.value,
                    _ => self.rows.strides[0],
                };
                builder.issue(remote.instruction(plane, stride, [rows.value, cols.value]));
                Ok(())
            },
        )
    }

    fn instruction(self, plane: Plane, stride: Value, [rows, cols]: [Value; 2]) -> Instruction {
        let copy = RowCopy {
            local: plane.local,
            pitch: plane.pitch,
            global: self.rows.address,
            stride,
            rows,
            cols,
        };
        let (near, far) = (
            vec![plane.access_within(Some(self.cols))],
            vec![self.access],
        );
        let (pipe, reads, writes, action) = match self.is_load {
            true => (Pipe::Mte2, far, near, Action::Load(copy)),
            false => (Pipe::Mte3, near, far, Action::Store(copy, self.atomic)),
        };
        Instruction {
            site: self.site,
            pipe,
            reads,
            writes,
            sweep: None,
            action,
        }
    }
}
