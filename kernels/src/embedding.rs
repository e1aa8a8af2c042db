//! Rows of a table, picked by index.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::CopyIn;

/// `out[n] = table[indices[n]]`, for `table` `[V, D]`, `i32` or `i64` `indices` `[N]` and `out` `[N, D]`.
///
/// `table` holds `T`, and `out` any float type. An index outside the table is a fault.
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

/// A CPU lists a tile's indices, and this many stay in its first-level cache.
const MOST_CPU_ROWS: usize = 2048;

impl<T: Float> Kernel for Embedding<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "embedding"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let [_, width] = shapes.of("table")?;
        // A cast takes two more buffers and a scratch.
        let is_cast = shapes.get("out")?.dtype() != T::DTYPE;
        let bytes = 2 * size_of::<T>() + usize::from(is_cast) * 3 * size_of::<f32>();
        let out = shapes.get("out")?;
        let ([rows, cols], most) = match chip.is_cpu() {
            false => (chip.elementwise_tile(width, bytes), MOST_ROWS),
            true if is_cast => (chip.elementwise_tile(width, bytes), MOST_CPU_ROWS),
            true => {
                let elements = chip.streaming_elements(out.element_count());
                (chip.even_tile(out.matrix(), elements), MOST_CPU_ROWS)
            }
        };
        Ok([rows.min(most), cols])
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let table = pipe.input::<T>("table")?;
        let indices = pipe.indices("indices")?;
        let ([count], [_, width]) = (indices.shape()?, table.shape()?);
        let picked = table.indexed(&indices)?;
        if pipe.dtype_of("out") != Some(T::DTYPE) {
            let out = pipe.cast_out::<f32>("out", tile)?;
            out.require_shape(pipe, &[count, width])?;
            let (tensor, queue) = (picked, pipe.queue("table", tile));
            return pipe.elementwise(
                out.blocks(tile),
                CopyIn { tensor, queue },
                |core, block, rows| out.store(core, block, rows.expr()),
            );
        }
        let out = pipe.output::<T>("out")?;
        pipe.require_shape(&out, &[count, width])?;
        let queue = pipe.queue::<T, InPlace>("queue", tile);
        pipe.for_tiles(out.blocks(tile), |core, block| {
            core.store_with(&queue, out.tile(block), |rows| {
                core.copy(rows, picked.tile(block))
            })
        })
    }
}
