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

/// Every row is a copy of its own, so taller tiles would only leave cores idle.
const MOST_ROWS: usize = 8;

/// On a CPU the cores are few, and each task has a price.
const MOST_CPU_ROWS: usize = 256;

impl<T: Float> Kernel for Embedding<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "embedding"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let [_, width] = shapes.of("table")?;
        let [rows, cols] = chip.elementwise_tile(width, 2 * size_of::<T>());
        let most = if chip.is_cpu() {
            MOST_CPU_ROWS
        } else {
            MOST_ROWS
        };
        Ok([rows.min(most), cols])
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let table = pipe.input::<T>("table")?;
        let indices = pipe.indices("indices")?;
        let out = pipe.output::<T>("out")?;
        let ([count], [_, width]) = (indices.shape()?, table.shape()?);
        pipe.require_shape(&out, &[count, width])?;
        let queue = pipe.queue::<T, InPlace>("queue", tile);

        let blocks = out.blocks(tile);
        let cores = pipe.cores_for(blocks.count(), out.element_count());
        pipe.vector_phase(cores, |core| {
            core.for_tiles(blocks, |core, block| {
                core.store_with(&queue, out.tile(block), |rows| {
                    core.for_each(block.rows().len(), |core, row| {
                        let index = indices.read(core, [block.rows().start() + row]);
                        core.copy(rows.row(row), table.matrix(0).row(index).cols(block.cols()));
                    });
                });
            })
        })
    }
}
