//! Exchanging rows and columns.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;

/// The bytes of a tile whose four buffers and temporaries fit the UB of a chip.
const TILE_BYTES: usize = 32 * 1024;

/// The shortest side of a tile, below which whole blocks would be mostly padding.
const SHORTEST: usize = 32;

/// `out` `[.., C, R]` is the transpose of each matrix of `x` `[.., R, C]`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transpose<T>(PhantomData<T>);

impl<T: Element> Transpose<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Element> Kernel for Transpose<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "transpose"
    }

    /// As square a tile as the matrix allows, since both of its sides are runs of memory in GM.
    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let bytes = (chip.core_cache() / 4).clamp(TILE_BYTES, 4 * TILE_BYTES);
        let elements = 1_usize << (bytes / size_of::<T>()).ilog2();
        let side = |length: usize| {
            length
                .clamp(SHORTEST, elements / SHORTEST)
                .next_power_of_two()
        };
        let [rows, cols] = shapes.get("x")?.matrix().map(side);
        let rows = rows.min((elements / cols).max(elements.isqrt().next_power_of_two()));
        Ok([rows, cols.min(elements / rows)])
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let x = pipe.input::<T>("x")?.streamed(true);
        let out = pipe.output::<T>("out")?;
        let [rows, cols] = x.matrix_shape();
        let leading = &x.extents()[..x.extents().len().saturating_sub(2)];
        pipe.require_shape(&out, &[leading, &[cols, rows]].concat())?;
        let x_queue = pipe.queue::<T, VecIn>("x_queue", tile);
        let out_queue = pipe.queue::<T, VecOut>("out_queue", [tile[1], tile[0]]);

        let blocks = x.blocks(tile);
        let cores = pipe.cores_for(blocks.count(), out.element_count());
        pipe.vector_phase(cores, |core| {
            core.for_tiles(blocks, |core, block| {
                let mirrored = Block::new(block.matrix(), block.cols(), block.rows());
                let x = core.fetch(&x_queue, x.tile(block));
                core.store(&out_queue, out.tile(mirrored), x.t());
                core.free(x)
            })
        })
    }
}
