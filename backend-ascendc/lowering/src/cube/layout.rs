//! How tiles lie in the cube's memories, and which parts of them an instruction can name.
//!
//! An L1 tile is laid out for its buffer's capacity, so any aligned part of it can be named. `Mmad`
//! has no strides, so an L0 tile is packed for its own shape.

use std::collections::{HashMap, HashSet};

use crate::builder::Builder;
use crate::recorded::View;
use crate::{Buffer, BufferKind, Format, Level, Local, Tile, Value};
use tilepipe_tile::backend::BufferId;
use tilepipe_tile::error::ChipError;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::position::Place;
use tilepipe_tile::{Result, Site};

/// The rows of a fractal.
pub const FRACTAL: usize = 16;

/// The side of two fractals of `i8`, one above the other. Only whole squares can be transposed.
pub(super) const SQUARE: usize = 2 * FRACTAL;

/// The bytes that a copy into the bias table moves at a time.
const BIAS_UNIT: usize = 64;

/// What earlier instructions have put into the cube's tiles.
#[derive(Debug, Default)]
pub(crate) struct CubeContents {
    /// The shape for which each scratch tile in L0 was last packed.
    packed: HashMap<Tile, [Value; 2]>,
    left: HashMap<BufferId, LeftLoads>,
    /// The L1 tiles that have been written.
    pub(super) written: HashSet<Tile>,
}

/// The latest loads into a buffer of L0A that no product separates.
#[derive(Debug)]
struct LeftLoads {
    /// Whether they padded the inner length to 16, or `None` if only some did.
    is_padded: Option<bool>,
    is_used: bool,
}

impl CubeContents {
    pub(super) fn load_left(&mut self, buffer: BufferId, is_padded: bool) {
        let agrees = |loads: &LeftLoads| loads.is_used || loads.is_padded == Some(is_padded);
        let is_padded = self
            .left
            .get(&buffer)
            .is_none_or(agrees)
            .then_some(is_padded);
        let is_used = false;
        self.left.insert(buffer, LeftLoads { is_padded, is_used });
    }

    /// Whether the tile that a product takes from `buffer` is padded, if that is certain.
    pub(super) fn use_left(&mut self, buffer: BufferId) -> Option<bool> {
        self.left.get_mut(&buffer).map_or(Some(false), |loads| {
            loads.is_used = true;
            loads.is_padded
        })
    }
}

/// The length of one buffer of a cube-side queue or scratch tile.
pub(crate) fn buffer_bytes(buffer: &Buffer) -> usize {
    let ([rows, cols], format) = (buffer.capacity, Format::from(buffer.dtype));
    let (rows, cols, slack) = match buffer.place {
        // The last unit of a row's tail may reach past the row.
        Place::C1 => (rows, bias_pitch(buffer), BIAS_UNIT),
        Place::C2 => (rows, bias_pitch(buffer), 0),
        Place::A1 | Place::B1 => (strip_pitch(buffer), padded(cols, format.per_block()), 0),
        // A product of `i8` covers whole squares of columns.
        Place::Co1 if format == Format::I32 => (padded(rows, FRACTAL), padded(cols, SQUARE), 0),
        _ => (padded(rows, side(format)), padded(cols, side(format)), 0),
    };
    let elements = rows.saturating_mul(cols);
    elements.saturating_mul(format.size()).saturating_add(slack)
}

/// The multiple to which operands of `format` are padded.
pub(super) fn side(format: Format) -> usize {
    FRACTAL.max(format.per_block())
}

/// Blocks from one strip of an A1 or B1 tile to the next.
pub(super) fn strip_pitch(buffer: &Buffer) -> usize {
    padded(buffer.capacity[0], side(buffer.dtype.into()))
}

/// Elements from row to row of a C1 or C2 tile: whole units, even of a 16-bit source.
pub(super) fn bias_pitch(buffer: &Buffer) -> usize {
    padded(buffer.capacity[1], BIAS_UNIT / 2)
}

fn padded(length: usize, unit: usize) -> usize {
    length.div_ceil(unit).saturating_mul(unit)
}

/// The tile of a view that is on chip.
pub(super) fn tile_of(view: &View) -> Tile {
    view.tile().expect("the position is on chip by type")
}

pub(super) fn at(view: &View, offset: Value) -> Local {
    Local {
        tile: tile_of(view),
        format: view.dtype.into(),
        offset,
    }
}

/// The element of an A1 or B1 tile at `row` and at the view's first column.
pub(super) fn in_strips(builder: &mut Builder<'_>, view: &View, row: Value) -> Local {
    let pitch = strip_pitch(builder.program.buffer_of(tile_of(view)));
    let scalars = builder.scalars();
    let strip = scalars.mul(view.region.start[1], pitch);
    let within = scalars.mul(row, Format::from(view.dtype).per_block());
    at(view, scalars.add(strip, within))
}

/// The first element of row `row` of a view of C1 or C2.
pub(super) fn in_rows(builder: &mut Builder<'_>, view: &View, row: Value) -> Local {
    let pitch = bias_pitch(builder.program.buffer_of(tile_of(view)));
    let scalars = builder.scalars();
    let row = scalars.add(view.region.start[0], row);
    let start = scalars.mul(row, pitch);
    at(view, scalars.add(start, view.region.start[1]))
}

/// Requires the view's first column to be a multiple of `unit` elements.
pub(crate) fn align_cols(
    builder: &mut Builder<'_>,
    site: Site,
    view: &View,
    unit: usize,
) -> Result<()> {
    let (start, size) = (view.region.start[1], Format::from(view.dtype).size());
    let is_aligned = is_multiple(builder, start, unit);
    let known = builder.scalars().as_constant(start);
    let name = name_of(builder, view);
    if let (Some(start), Some(memory)) = (known, view.place.memory())
        && start % unit as i64 != 0
    {
        let (offset, alignment) = (start.saturating_mul(size as i64), unit * size);
        let misaligned = ChipError::Misaligned {
            name,
            memory,
            offset,
            alignment,
        };
        return Err(misaligned.into());
    }
    let fault = format!("a view of `{name}` starts at a column that is not a multiple of {unit}");
    demand(builder, site, view, is_aligned, fault)
}

/// Requires the view's first row to be a multiple of `unit`.
pub(super) fn align_rows(
    builder: &mut Builder<'_>,
    site: Site,
    view: &View,
    unit: usize,
) -> Result<()> {
    let start = view.region.start[0];
    let is_aligned = is_multiple(builder, start, unit);
    let (name, row) = (name_of(builder, view), describe(builder, start));
    let fault = format!("a view of `{name}` starts at row {row}, not at a multiple of {unit}");
    demand(builder, site, view, is_aligned, fault)
}

pub(super) fn is_multiple(builder: &mut Builder<'_>, value: Value, unit: usize) -> Value {
    let scalars = builder.scalars();
    let rest = scalars.rem(value, unit);
    scalars.compare(rest, Comparison::Equal, 0)
}

/// Refuses the kernel if `condition` is known to fail. Otherwise the running kernel checks it,
/// unless `view` is empty.
pub(super) fn demand(
    builder: &mut Builder<'_>,
    site: Site,
    view: &View,
    condition: Value,
    fault: String,
) -> Result<()> {
    let scalars = builder.scalars();
    if scalars.as_constant(condition) == Some(0) {
        return Err(ChipError::Unsupported(fault).into());
    }
    let shortest = scalars.min(view.region.shape[0], view.region.shape[1]);
    let is_empty = scalars.compare(shortest, Comparison::LessOrEqual, 0);
    let condition = scalars.or(condition, is_empty);
    builder.check(site, condition, fault);
    Ok(())
}

/// An instruction fills this view of L0 anew, which packs the tile for the view's shape.
pub(super) fn pack(builder: &mut Builder<'_>, site: Site, view: &View) -> Result<()> {
    if is_scratch(builder, view) {
        let shape = view.region.shape;
        builder.cube_contents.packed.insert(tile_of(view), shape);
    }
    require_whole(builder, site, view)
}

/// Requires a view of L0 to be all that its tile was packed for.
pub(super) fn require_whole(builder: &mut Builder<'_>, site: Site, view: &View) -> Result<()> {
    let packed = packed_shape(builder, view)?;
    let (start, shape) = (view.region.start, view.region.shape);
    let [rows, cols] = shape.map(|length| describe(builder, length));
    let [row, col] = start.map(|start| describe(builder, start));
    let fault = format!(
        "the cube takes only whole tiles in L0, but this view of `{}` is {rows} x {cols} at \
         [{row}, {col}]; slice the tile in L1 instead",
        name_of(builder, view)
    );
    let scalars = builder.scalars();
    let mut is_whole = scalars.constant(1);
    for axis in 0..2 {
        let begins = scalars.compare(start[axis], Comparison::Equal, 0);
        let ends = scalars.compare(shape[axis], Comparison::Equal, packed[axis]);
        is_whole = scalars.and(is_whole, begins);
        is_whole = scalars.and(is_whole, ends);
    }
    demand(builder, site, view, is_whole, fault)
}

/// The shape for which the tile of a view of L0 is packed.
pub(super) fn packed_shape(builder: &Builder<'_>, view: &View) -> Result<[Value; 2]> {
    let (tile, program) = (tile_of(view), &builder.program);
    let Some(&packed) = builder.cube_contents.packed.get(&tile) else {
        return Ok(program.tile(tile).shape);
    };
    // A length from a loop that has ended can no longer be named.
    let is_in_scope = |axis: usize| {
        let region = view.region;
        program.scalars.level(packed[axis]) <= Level::Core
            || [region.shape[axis], region.limit[axis]].contains(&packed[axis])
    };
    if is_in_scope(0) && is_in_scope(1) {
        return Ok(packed);
    }
    let name = name_of(builder, view);
    let fault = format!("`{name}` in L0 is used with another shape than it was written with");
    Err(ChipError::Unsupported(fault).into())
}

pub(super) fn name_of(builder: &Builder<'_>, view: &View) -> String {
    builder.program.buffer_of(tile_of(view)).name.to_string()
}

fn is_scratch(builder: &Builder<'_>, view: &View) -> bool {
    builder.program.buffer_of(tile_of(view)).kind == BufferKind::Scratch
}

/// A number for a message, or a question mark if only the running kernel knows it.
pub(super) fn describe(builder: &Builder<'_>, value: Value) -> String {
    let known = builder.program.scalars.as_constant(value);
    known.map_or("?".into(), |number| number.to_string())
}
