//! L1 to L0A, L0B and the bias table.

use super::layout::{self, FRACTAL, tile_of};
use super::{BiasLoad, CubeInstruction, FractalLoad, TransposingLoad, instruction, whole};
use crate::builder::Builder;
use crate::recorded::Transfer;
use crate::{Format, Instruction, Local};
use tilepipe_tile::error::ChipError;
use tilepipe_tile::position::Place;
use tilepipe_tile::{DType, Result};

/// Any aligned part of an A1 or B1 tile, or its transpose, into a whole tile of L0.
pub(super) fn matrix(builder: &mut Builder<'_>, transfer: &Transfer) -> Result<()> {
    let (site, source, destination) = (transfer.site, &transfer.source, &transfer.destination);
    let format = Format::from(source.dtype);
    if !builder.program.chip.multiplies(source.dtype, source.dtype) {
        let (chip, dtype) = (builder.program.chip.name(), source.dtype);
        let fault = format!("the cube of {chip} takes no operand of {dtype}");
        return Err(ChipError::Unsupported(fault).into());
    }
    // In L0A and L0B alike, a block holds elements that are adjacent along the inner length.
    let is_left = destination.place == Place::A2;
    let transposes = is_left == source.is_transposed;
    // A right operand of `i8` is whole squares wide even if it is not transposed, so that a product
    // need not know how it was loaded.
    let height = if is_left && !transposes {
        FRACTAL
    } else {
        layout::side(format)
    };
    layout::align_rows(builder, site, source, height)?;
    layout::align_cols(builder, site, source, format.per_block())?;
    layout::pack(builder, site, destination)?;
    let target = layout::at(destination, builder.scalars().constant(0));
    let is_wide = transposes && format.size() == 4;
    if is_left {
        let buffer = builder.program.tile(target.tile).buffer;
        builder.cube_contents.load_left(buffer, is_wide);
    }
    let load = if is_wide {
        CubeInstruction::Transposing(transposing(builder, transfer, target))
    } else {
        CubeInstruction::Fractals(fractals(builder, transfer, target, transposes, height))
    };
    builder.issue(between(builder, transfer, load));
    Ok(())
}

/// Rows of C1 into the bias table.
pub(super) fn bias(builder: &mut Builder<'_>, transfer: &Transfer) -> Result<()> {
    let (site, source, destination) = (transfer.site, &transfer.source, &transfer.destination);
    if source.dtype == DType::Bf16 {
        let fault = "the bias table takes f32 or f16, not bf16; add this bias on the vector side";
        return Err(ChipError::Unsupported(fault.into()).into());
    }
    layout::align_cols(
        builder,
        site,
        source,
        Format::from(source.dtype).per_block(),
    )?;
    layout::pack(builder, site, destination)?;
    let [rows, cols] = source.region.shape;
    builder.for_pieces(site, "row", rows, 1, |builder, row, count| {
        let load = CubeInstruction::Bias(BiasLoad {
            destination: layout::in_rows(builder, destination, row),
            source: layout::in_rows(builder, source, row),
            count: builder.scalars().mul(cols, count),
        });
        builder.issue(between(builder, transfer, load));
        Ok(())
    })
}

fn between(builder: &Builder<'_>, transfer: &Transfer, load: CubeInstruction) -> Instruction {
    let [read, written] =
        [&transfer.source, &transfer.destination].map(|view| whole(builder, tile_of(view)));
    instruction(transfer.site, load, vec![read], vec![written])
}

/// L0 holds the fractals of its matrix row by row; L1 holds them column by column. The rows of
/// the source are rounded up to `height`.
fn fractals(
    builder: &mut Builder<'_>,
    transfer: &Transfer,
    destination: Local,
    transposes: bool,
    height: usize,
) -> FractalLoad {
    let source = &transfer.source;
    let unit = if transposes { height } else { FRACTAL };
    let strip = layout::strip_pitch(builder.program.buffer_of(tile_of(source))) / unit;
    let ([rows, cols], scalars) = (source.region.shape, builder.scalars());
    let down = scalars.div_ceil(rows, height);
    let mut counts = [
        scalars.mul(down, height / unit),
        scalars.div_ceil(cols, destination.format.per_block()),
    ];
    let mut pitches = [1, strip];
    if source.is_transposed {
        counts.reverse();
        pitches.reverse();
    }
    FractalLoad {
        destination,
        source: layout::in_strips(builder, source, source.region.start[0]),
        counts,
        pitches,
        transposes,
    }
}

fn transposing(
    builder: &mut Builder<'_>,
    transfer: &Transfer,
    destination: Local,
) -> TransposingLoad {
    let (source, top) = (&transfer.source, builder.scalars().constant(0));
    TransposingLoad {
        destination,
        source: layout::in_strips(builder, source, top),
        strip_pitch: layout::strip_pitch(builder.program.buffer_of(tile_of(source))),
        first_row: source.region.start[0],
        shape: source.region.shape,
    }
}
