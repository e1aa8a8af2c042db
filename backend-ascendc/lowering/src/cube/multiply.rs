//! `Mmad`.

use super::layout::{self, SQUARE, tile_of};
use super::{CubeInstruction, Multiply, instruction, whole};
use crate::builder::Builder;
use crate::recorded::Product;
use tilepipe_tile::error::ChipError;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::{DType, Result};

/// Translates a product.
pub(crate) fn product(builder: &mut Builder<'_>, product: &Product) -> Result<()> {
    let is_left_padded = check(builder, product)
        .and_then(|()| is_left_padded(builder, product))
        .map_err(|error| error.at(product.site))?;
    let zero = builder.scalars().constant(0);
    let ([m, k], [_, n]) = (product.left.shape(), product.right.shape());
    let n = match product.right.dtype == DType::I8 {
        true => builder.scalars().round_up(n, SQUARE),
        false => n,
    };
    let multiply = Multiply {
        accumulator: layout::at(&product.accumulator, zero),
        left: layout::at(&product.left, zero),
        right: layout::at(&product.right, zero),
        bias: product
            .bias
            .map(|bias| layout::in_rows(builder, &bias, zero)),
        lengths: [m, k, n],
        restart: product.restart,
        is_left_padded,
    };
    let operands = [product.left, product.right]
        .into_iter()
        .chain(product.bias);
    let reads = operands
        .map(|view| whole(builder, tile_of(&view)))
        .collect();
    let writes = vec![whole(builder, multiply.accumulator.tile)];
    let multiply = CubeInstruction::Multiply(multiply);
    builder.issue(instruction(product.site, multiply, reads, writes));
    Ok(())
}

fn check(builder: &mut Builder<'_>, product: &Product) -> Result<()> {
    let (site, chip) = (product.site, &builder.program.chip);
    let (left, right) = (product.left.dtype, product.right.dtype);
    if !chip.multiplies(left, right) {
        let fault = format!(
            "the cube of {} does not multiply {left} by {right}",
            chip.name()
        );
        return Err(ChipError::Unsupported(fault).into());
    }
    layout::require_whole(builder, site, &product.left)?;
    layout::require_whole(builder, site, &product.right)?;
    if builder.scalars().as_constant(product.restart) == Some(0) {
        layout::require_whole(builder, site, &product.accumulator)?;
    } else {
        layout::pack(builder, site, &product.accumulator)?;
    }
    if let Some(bias) = &product.bias {
        layout::align_cols(builder, site, bias, layout::side(right.into()))?;
    }
    let scalars = builder.scalars();
    let has_terms = scalars.compare(product.left.shape()[1], Comparison::Greater, 0);
    let accumulates = scalars.compare(product.restart, Comparison::Equal, 0);
    let condition = scalars.or(has_terms, accumulates);
    let fault = "a product with an inner length of 0 cannot start an accumulator";
    layout::demand(builder, site, &product.accumulator, condition, fault.into())
}

fn is_left_padded(builder: &mut Builder<'_>, product: &Product) -> Result<bool> {
    let buffer = builder.program.tile(tile_of(&product.left)).buffer;
    builder.cube_contents.use_left(buffer).ok_or_else(|| {
        let name = layout::name_of(builder, &product.left);
        ChipError::Unsupported(format!(
            "`{name}` may hold a plain or a transposed f32 tile here, and those lie differently in \
             L0A; multiply each before loading the other"
        ))
        .into()
    })
}
