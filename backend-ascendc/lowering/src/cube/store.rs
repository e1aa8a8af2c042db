//! `Fixpipe`: L0C to GM.

use super::layout::{self, FRACTAL, tile_of};
use super::{CubeInstruction, MatrixStore, Scale, instruction, whole};
use crate::builder::Builder;
use crate::recorded::Transfer;
use tilepipe_tile::Result;
use tilepipe_tile::expr::Comparison;

/// Any rows of an accumulator, from a column that begins a fractal.
pub(super) fn accumulator(builder: &mut Builder<'_>, transfer: &Transfer) -> Result<()> {
    let (site, source) = (transfer.site, &transfer.source);
    let destination = builder.strided(&transfer.destination);
    layout::align_cols(builder, site, source, FRACTAL)?;
    let [height, _] = layout::packed_shape(builder, source)?;
    let (region, scalars) = (source.region, builder.scalars());
    let is_adjacent = scalars.compare(destination.strides[1], Comparison::Equal, 1);
    let is_one_column = scalars.compare(region.shape[1], Comparison::LessOrEqual, 1);
    let condition = match scalars.as_constant(is_adjacent) {
        Some(0) if scalars.interval(region.shape[1]).high > 1 => is_adjacent,
        _ => scalars.or(is_adjacent, is_one_column),
    };
    let strip = scalars.round_up(height, FRACTAL);
    let strips = scalars.mul(region.start[1], strip);
    let rows = scalars.mul(region.start[0], FRACTAL);
    let offset = scalars.add(strips, rows);
    let fault = format!(
        "Fixpipe writes adjacent columns, but these are {} elements apart; send the accumulator to \
         the vector side",
        layout::describe(builder, destination.strides[1])
    );
    layout::demand(builder, site, source, condition, fault)?;
    let mut reads = vec![whole(builder, tile_of(source))];
    let scale = transfer.scale.map(|scale| match scale {
        Scale::Uniform(bits) => Scale::Uniform(bits),
        Scale::PerColumn(words) => {
            reads.push(whole(builder, tile_of(&words)));
            Scale::PerColumn(layout::at(&words, builder.scalars().constant(0)))
        }
    });
    let store = CubeInstruction::Store(MatrixStore {
        destination: destination.address,
        stride: destination.strides[0],
        source: layout::at(source, offset),
        height,
        shape: region.shape,
        relu: transfer.relu,
        scale,
        atomic: transfer.atomic,
    });
    let writes = vec![builder.global_access(&transfer.destination)];
    builder.issue(instruction(site, store, reads, writes));
    Ok(())
}
