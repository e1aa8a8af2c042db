//! GM to L1.

use super::layout::{self, FRACTAL, tile_of};
use super::{CubeInstruction, MatrixLoad, Staging, instruction, part};
use crate::builder::Builder;
use crate::recorded::{Transfer, View};
use crate::{BufferKind, CoreQuery, Format, GlobalAddress, Interval, Node, Tensor, Value};
use tilepipe_tile::backend::TensorId;
use tilepipe_tile::error::ChipError;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::position::Place;
use tilepipe_tile::{Result, Site};

/// The most rows of a copy from L1 to GM.
const MOST_STAGED_ROWS: usize = 4095;

/// The most columns of an `Nd2Nz` copy.
const MOST_COLUMNS: usize = 65535;

/// Into A1 or B1, as fractals.
pub(super) fn matrix(builder: &mut Builder<'_>, transfer: &Transfer) -> Result<()> {
    let destination = &transfer.destination;
    check_columns(builder, transfer.site, destination)?;
    let source = builder.strided(&transfer.source);
    let (tile, region) = (tile_of(destination), destination.region);
    let has_all_rows = region.shape[0] == builder.program.tile(tile).shape[0];
    let rows = builder.scalars().as_constant(region.shape[0]);
    let may_end_alone = rows.is_none_or(|rows| rows % FRACTAL as i64 == 1);
    let load = MatrixLoad {
        destination: layout::in_strips(builder, destination, region.start[0]),
        strip_pitch: layout::strip_pitch(builder.program.buffer_of(tile)),
        source: source.address,
        stride: source.strides[0],
        shape: region.shape,
        doubles_lone_row: destination.place == Place::A1 && has_all_rows && may_end_alone,
        staging: None,
    };
    issue(builder, transfer, load, source.strides[1])
}

/// Into C1, whose rows stay contiguous: each is a matrix of one row with adjacent strips.
pub(super) fn rows(builder: &mut Builder<'_>, transfer: &Transfer) -> Result<()> {
    let (site, destination) = (transfer.site, &transfer.destination);
    check_columns(builder, site, destination)?;
    let source = builder.strided(&transfer.source);
    let [rows, cols] = destination.region.shape;
    builder.for_pieces(site, "row", rows, 1, |builder, row, count| {
        let skipped = builder.scalars().mul(row, source.strides[0]);
        let offset = builder.scalars().add(source.address.offset, skipped);
        let load = MatrixLoad {
            destination: layout::in_rows(builder, destination, row),
            strip_pitch: 1,
            source: GlobalAddress {
                offset,
                ..source.address
            },
            stride: builder.scalars().constant(0),
            shape: [count, cols],
            doubles_lone_row: false,
            staging: None,
        };
        issue(builder, transfer, load, source.strides[1])
    })
}

/// The copy starts on a block, and fills its last block with zeros. Those must not replace what an
/// earlier copy put beside the view.
fn check_columns(builder: &mut Builder<'_>, site: Site, view: &View) -> Result<()> {
    let (tile, unit) = (tile_of(view), Format::from(view.dtype).per_block());
    let (name, most) = (
        layout::name_of(builder, view),
        builder.program.buffer_of(tile).capacity[1],
    );
    if most > MOST_COLUMNS {
        let fault = format!("`{name}` has {most} columns; a copy into L1 takes {MOST_COLUMNS}");
        return Err(ChipError::Unsupported(fault).into());
    }
    layout::align_cols(builder, site, view, unit)?;
    let region = view.region;
    let is_first = builder.cube_contents.written.insert(tile);
    let starts_anew = builder.program.buffer_of(tile).kind == BufferKind::Scratch
        && region
            .start
            .map(|start| builder.scalars().as_constant(start))
            == [Some(0); 2];
    if is_first || starts_anew {
        return Ok(());
    }
    let width = builder.program.tile(tile).shape[1];
    let end = builder.scalars().add(region.start[1], region.shape[1]);
    let ends_block = layout::is_multiple(builder, end, unit);
    let ends_tile = builder.scalars().compare(end, Comparison::Equal, width);
    let condition = builder.scalars().or(ends_block, ends_tile);
    let fault = format!(
        "a copy into `{name}` ends at column {}, and would clear what lies between there and the \
         next multiple of {unit}",
        layout::describe(builder, end)
    );
    layout::demand(builder, site, view, condition, fault)
}

/// Issues `load`, by way of a workspace if `step`, from column to column in GM, is not 1.
fn issue(
    builder: &mut Builder<'_>,
    transfer: &Transfer,
    load: MatrixLoad,
    step: Value,
) -> Result<()> {
    let site = transfer.site;
    let emit = |builder: &mut Builder<'_>, staging: Option<Staging>| {
        let reads = vec![builder.global_access(&transfer.source)];
        // Staged copies share their workspace, so they stay in order.
        let (region, is_exact) = (transfer.destination.region, staging.is_none());
        let [rows, cols] =
            [0, 1].map(|axis| is_exact.then_some([region.start[axis], region.shape[axis]]));
        let rows = rows.filter(|_| !load.doubles_lone_row);
        let writes = vec![part(builder, load.destination.tile, [rows, cols])];
        let load = CubeInstruction::Load(MatrixLoad { staging, ..load });
        builder.issue(instruction(site, load, reads, writes));
        Ok(())
    };
    let scalars = builder.scalars();
    let is_adjacent = match scalars.interval(load.shape[1]).high {
        ..=1 => scalars.constant(1),
        _ => scalars.compare(step, Comparison::Equal, 1),
    };
    builder.branch(
        site,
        is_adjacent,
        |builder| emit(builder, None),
        |builder| {
            let staging = staging(builder, site, &transfer.destination, step)?;
            emit(builder, Some(staging))
        },
    )
}

/// Declares a workspace with room for one tile on each cube core.
fn staging(builder: &mut Builder<'_>, site: Site, view: &View, step: Value) -> Result<Staging> {
    let name = layout::name_of(builder, view);
    let program = &mut *builder.program;
    let [rows, cols] = program.buffer_of(tile_of(view)).capacity;
    if rows > MOST_STAGED_ROWS {
        return Err(ChipError::Unsupported(format!(
            "`{name}` has {rows} rows; columns that are not adjacent can be loaded into at most \
             {MOST_STAGED_ROWS}"
        ))
        .into());
    }
    // Each element is stored as the start of a whole block.
    let unit = Format::from(view.dtype).per_block();
    let pitch = cols.next_multiple_of(unit) + unit;
    let (tensor, scalars) = (TensorId(program.tensors.len()), &mut program.scalars);
    let extents = [program.chip.cube_cores(), rows, pitch];
    program.tensors.push(Tensor {
        name: format!("{name}_staging"),
        site,
        dtype: view.dtype,
        role: None,
        extents: extents.map(|extent| scalars.value(extent)).to_vec(),
        strides: [rows * pitch, pitch, 1]
            .map(|stride| scalars.value(stride))
            .to_vec(),
    });
    let block = scalars.leaf(Node::Core(CoreQuery::Block), Interval::NATURAL);
    let workspace = GlobalAddress {
        tensor,
        offset: scalars.mul(block, rows * pitch),
        is_streamed: false,
    };
    Ok(Staging {
        step,
        workspace,
        pitch,
    })
}
