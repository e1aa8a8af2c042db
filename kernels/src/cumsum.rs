//! Cumulative sums.

use std::marker::PhantomData;

use tilepipe_tile::expr::Axis;
use tilepipe_tile::prelude::*;

/// The longest piece of a row whose buffers and temporaries all fit the UB of a chip.
const LONGEST_PIECE: usize = 7168;

/// The sums of each row or each column of `x` `[.., R, C]` up to and including each element,
/// computed in `f32`. `out` has the shape of `x`.
#[derive(Clone, Copy, Debug)]
pub struct Cumsum<T> {
    axis: Axis,
    element: PhantomData<T>,
}

impl<T: Float> Cumsum<T> {
    /// The kernel that sums up each of `axis`.
    pub fn new(axis: Axis) -> Self {
        Self {
            axis,
            element: PhantomData,
        }
    }
}

impl<T: Float> Kernel for Cumsum<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        match self.axis {
            Axis::Row => "cumsum",
            Axis::Col => "cumsum_columns",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let [rows, cols] = Fit::Lines("x", self.axis).plan(self, chip, shapes)?;
        // Along rows a chip gains more from large temporaries than from large tiles.
        Ok(
            match self.axis == Axis::Row && chip.limit(Memory::Ub).is_some() {
                true if rows > 1 => [rows.div_ceil(2), cols],
                true => [1, cols.min(LONGEST_PIECE)],
                false => [rows, cols],
            },
        )
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let out = pipe.copy_out::<T>("out", tile)?;
        let x = pipe.copy_in::<T>("x", out.extents(), tile)?.streamed(true);
        let (across, along) = (self.axis as usize, 1 - self.axis as usize);
        let carry = pipe.scratch::<f32>("carry", [1, tile[across]]);

        let bands = [x.row_blocks(tile[0]), x.col_blocks(tile[1])][across];
        pipe.for_tiles(bands, |core, band| {
            let carry = core.set(carry.corner((1, band.shape()[across])), 0.0);
            core.for_each(band.shape()[along].tiles(tile[along]), |core, span| {
                let piece = [band.with_cols(span), band.with_rows(span)][across];
                let x = x.fetch(core, piece);
                core.store_with(&out.queue, out.tile(piece), |sums| match self.axis {
                    Axis::Row => _ = core.cumsum_from(PerRow, carry, sums, &x),
                    Axis::Col => _ = core.cumsum_from(PerCol, carry, sums, &x),
                });
                core.free(x)
            })
        })
    }
}
