//! Cumulative sums.

use std::marker::PhantomData;

use tilepipe_tile::expr::{Axis, PerCol, PerRow};
use tilepipe_tile::prelude::*;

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
        let [rows, cols] = shapes.get("x")?.matrix();
        // Four buffers, and the temporaries of the sum.
        let bytes = 4 * size_of::<T>() + 8;
        Ok(match self.axis {
            Axis::Row => chip.elementwise_tile(cols, bytes),
            Axis::Col if chip.is_cpu() => [rows.clamp(1, 256), cols.clamp(1, 512)],
            Axis::Col => chip.row_tile(128, bytes),
        })
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let x = pipe.input::<T>("x")?.streamed(true);
        let out = pipe.output::<T>("out")?;
        pipe.require_shape(&out, x.extents())?;
        let x_queue = pipe.queue::<T, VecIn>("x_queue", tile);
        let out_queue = pipe.queue::<T, VecOut>("out_queue", tile);
        let (across, along) = (self.axis as usize, 1 - self.axis as usize);
        let carry = pipe.scratch::<f32>("carry", [1, tile[across]]);

        let strips = match self.axis {
            Axis::Row => x.row_blocks(tile[0]),
            Axis::Col => x.col_blocks(tile[1]),
        };
        let cores = pipe.cores_for(strips.count(), out.element_count());
        pipe.vector_phase(cores, |core| {
            core.for_tiles(strips, |core, strip| {
                let carry = core.set(carry.cols(Span::new(0, strip.shape()[across])), 0.0);
                core.for_each(strip.shape()[along].tiles(tile[along]), |core, span| {
                    let piece = [strip.with_cols(span), strip.with_rows(span)][across];
                    let x = core.fetch(&x_queue, x.tile(piece));
                    core.store_with(&out_queue, out.tile(piece), |sums| match self.axis {
                        Axis::Row => _ = core.cumsum_from(PerRow, carry, sums, &x),
                        Axis::Col => _ = core.cumsum_from(PerCol, carry, sums, &x),
                    });
                    core.free(x)
                })
            })
        })
    }
}
