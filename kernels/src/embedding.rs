//! Rows of a table, picked by index.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;

/// `out[n] = table[indices[n]]`, for `table` `[V, D]`, `i32` or `i64` `indices` `[N]` and `out` `[N, D]`.
///
/// An index outside the table is a fault.
#[derive(Clone, Copy, Debug, Default)]
pub struct Embedding<T>(PhantomData<T>);

impl<T: Float> Embedding<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

/// On a chip every row is a copy of its own, so taller tiles would only leave cores idle.
const MOST_ROWS: usize = 8;

impl<T: Float> Kernel for Embedding<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "embedding"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let [_, width] = shapes.of("table")?;
        let [rows, cols] = chip.elementwise_tile(width, 2 * size_of::<T>());
        let most = if chip.is_cpu() { usize::MAX } else { MOST_ROWS };
        Ok([rows.min(most), cols])
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let table = pipe.input::<T>("table")?;
        let indices = pipe.indices("indices")?;
        let out = pipe.output::<T>("out")?;
        let ([count], [_, width]) = (indices.shape()?, table.shape()?);
        pipe.require_shape(&out, &[count, width])?;
        let picked = table.indexed(&indices)?;
        let queue = pipe.queue::<T, InPlace>("queue", tile);

        pipe.for_tiles(out.blocks(tile), |core, block| {
            core.store_with(&queue, out.tile(block), |rows| {
                core.copy(rows, picked.tile(block))
            })
        })
    }
}
