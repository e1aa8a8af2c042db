//! Rows in UB, as an instruction's operand, and lengths with their bounds.

use super::columns;
use crate::builder::Builder;
use crate::recorded::View;
use crate::{Access, Format, IntoValue, Local, Scalars, Sweep, Value, cube};
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::{Result, Site};

/// The bytes that a vector instruction covers in one repeat.
pub(super) const REPEAT: usize = 256;

/// The lanes of a repeat of `f32`.
pub(super) const LANES: usize = REPEAT / size_of::<f32>();

/// The most repeats of an instruction, and the most blocks from one to the next.
pub(super) const MOST_REPEATS: usize = 255;

/// A number of rows or columns.
#[derive(Clone, Copy, Debug)]
pub(super) struct Length {
    pub(super) value: Value,
    /// What the capacities of the tiles allow, which may be less than the value's own bound.
    pub(super) most: usize,
}

impl Length {
    pub(super) fn new(scalars: &mut Scalars, value: impl IntoValue, most: usize) -> Self {
        let value = scalars.value(value);
        let high = usize::try_from(scalars.interval(value).high).unwrap_or(0);
        Self {
            value,
            most: most.min(high),
        }
    }

    pub(super) fn exactly(scalars: &mut Scalars, length: usize) -> Self {
        Self::new(scalars, length, length)
    }

    /// The start and the length of each piece of at most `step`, and the sweep over them if there
    /// can be several.
    pub(super) fn sweep(
        self,
        builder: &mut Builder<'_>,
        name: &'static str,
        step: usize,
    ) -> (Value, Value, Option<Sweep>) {
        if self.most <= step {
            return (builder.scalars().constant(0), self.value, None);
        }
        let (start, sweep) = builder.sweep(name, self.value, step);
        let rest = builder.scalars().sub(self.value, start);
        (start, builder.scalars().min(rest, step), sweep)
    }

    /// Appends `body` for each piece of at most `step`, given its start. If there can only be one
    /// there is no loop, and it may be empty.
    pub(super) fn for_pieces(
        self,
        builder: &mut Builder<'_>,
        (site, name): (Site, &'static str),
        step: usize,
        body: impl FnOnce(&mut Builder<'_>, Value, Self) -> Result<()>,
    ) -> Result<()> {
        if self.most <= step {
            let start = builder.scalars().constant(0);
            return body(builder, start, self);
        }
        builder.for_pieces(site, name, self.value, step, |builder, start, length| {
            let length = Self::new(builder.scalars(), length, step);
            body(builder, start, length)
        })
    }
}

/// Rows in UB, without their number or length.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plane {
    /// The first element.
    pub(super) local: Local,
    /// Elements from row to row, or 0 if one row serves all.
    pub(super) pitch: usize,
    /// The bytes of its buffer that it stays within.
    pub(super) bytes: [usize; 2],
    /// The first and the number of its tile's rows that it stays within. A temporary has none.
    pub(super) rows: Option<[Value; 2]>,
    /// Each row is one block, which serves all columns.
    pub(super) is_broadcast: bool,
    /// It starts where a row of its buffer does, so its rows can be read as one run.
    pub(super) starts_row: bool,
    /// Each row can be read up to the next multiple of [`LANES`].
    pub(super) is_roomy: bool,
    /// Nothing else of value is in its rows, so they can be written beyond their length.
    pub(super) is_open: bool,
}

impl Plane {
    /// The rows of a view, which must start on a block.
    pub(super) fn of(builder: &mut Builder<'_>, site: Site, view: &View) -> Result<Self> {
        let format = Format::from(view.dtype);
        cube::align_cols(builder, site, view, format.per_block())?;
        let tile = view.tile().expect("the position is in UB by type");
        let is_open = columns::is_alone_in_rows(builder, view);
        let [rows, _] = shape_of(builder, view);
        let buffer = builder.program.buffer_of(tile);
        let (pitch, height) = (buffer.pitch, buffer.capacity[0]);
        let scalars = builder.scalars();
        let [row, col] = start_of(scalars, view, [height, pitch]);
        let top = scalars.interval(row);
        let byte_of = |row: i64| {
            let row = usize::try_from(row).unwrap_or(0).min(height);
            row.saturating_mul(pitch).saturating_mul(format.size())
        };
        let skipped = scalars.mul(row, pitch);
        // A longer step leaves room for only one row.
        let step = view.row_step.min(height.max(1));
        let reach = scalars.mul(view.region.shape[0], step);
        let bottom = top.high.saturating_add((rows.most * step) as i64);
        Ok(Self {
            local: Local {
                tile,
                format,
                offset: scalars.add(skipped, col),
            },
            pitch: pitch * step,
            bytes: [top.low, bottom].map(byte_of),
            rows: Some([view.region.start[0], reach]),
            is_broadcast: false,
            starts_row: step == 1 && scalars.as_constant(col) == Some(0),
            is_roomy: pitch % LANES == 0 && scalars.is_multiple_of(col, LANES),
            is_open,
        })
    }

    pub(super) fn format(&self) -> Format {
        self.local.format
    }

    pub(super) fn access(&self) -> Access {
        self.access_within(None)
    }

    /// The access of a copy that stays within these columns of a tile. A temporary has none.
    pub(super) fn access_within(&self, cols: Option<[Value; 2]>) -> Access {
        Access::Local {
            cols: self.rows.and(cols),
            tile: self.local.tile,
            bytes: self.bytes[0]..self.bytes[1],
            rows: self.rows,
        }
    }

    /// The part from this row and column on.
    pub(super) fn moved(
        mut self,
        scalars: &mut Scalars,
        row: impl IntoValue,
        col: impl IntoValue,
    ) -> Self {
        let skipped = scalars.mul(row, self.pitch);
        self.local.offset = scalars.add(self.local.offset, skipped);
        if !self.is_broadcast {
            let col = scalars.value(col);
            self.local.offset = scalars.add(self.local.offset, col);
            self.starts_row &= scalars.as_constant(col) == Some(0);
            self.is_roomy &= scalars.is_multiple_of(col, LANES);
        }
        self
    }

    /// The same bits, as another format of the same size.
    pub(super) fn seen_as(mut self, format: Format) -> Self {
        self.local.format = format;
        self
    }

    /// The same bytes, as a format of any size.
    pub(super) fn reinterpreted(mut self, scalars: &mut Scalars, format: Format) -> Self {
        let (from, to) = (self.format().bits(), format.bits());
        self.local.offset = match from < to {
            true => scalars.div(self.local.offset, to / from),
            false => scalars.mul(self.local.offset, from / to),
        };
        self.pitch = self.pitch * from / to;
        self.is_roomy &= from >= to;
        self.seen_as(format)
    }

    pub(super) fn with_pitch(self, pitch: usize) -> Self {
        Self { pitch, ..self }
    }

    /// Its blocks, each of which serves a whole row.
    pub(super) fn as_blocks(self) -> Self {
        Self {
            pitch: self.format().per_block(),
            is_broadcast: true,
            ..self
        }
    }
}

/// The first row and column of a view. An empty one may start anywhere, but even an instruction
/// that does nothing needs an aligned address within its buffer.
fn start_of(scalars: &mut Scalars, view: &View, [height, pitch]: [usize; 2]) -> [Value; 2] {
    let ([mut row, mut col], [rows, cols]) = (view.region.start, view.region.shape);
    let [no_rows, no_cols] =
        [rows, cols].map(|length| scalars.compare(length, Comparison::Equal, 0));
    let last_row = height as i64 - i64::from(scalars.as_constant(col) != Some(0));
    if !scalars.interval(row).is_within(0, last_row) {
        row = scalars.select(no_rows, 0, row);
    }
    let is_aligned = scalars.is_multiple_of(col, Format::from(view.dtype).per_block());
    if !(is_aligned && scalars.interval(col).is_within(0, pitch as i64)) {
        let is_empty = scalars.or(no_rows, no_cols);
        col = scalars.select(is_empty, 0, col);
    }
    [row, col]
}

/// The rows and columns of a view of UB.
pub(super) fn shape_of(builder: &mut Builder<'_>, view: &View) -> [Length; 2] {
    let tile = view.tile().expect("the position is in UB by type");
    let capacity = builder.program.buffer_of(tile).capacity;
    [0, 1].map(|axis| Length::new(builder.scalars(), view.region.shape[axis], capacity[axis]))
}
