//! Rows written to a table, by index.

use std::marker::PhantomData;

use tilepipe_tile::Blocks;
use tilepipe_tile::prelude::*;

/// `out[indices[t]] = rows[t]`, cast to `T`. The other rows of `out` are those of `table`.
///
/// | Tensor | Shape | |
/// |---|---|---|
/// | `table`, `out` | `[S, H, C]` | If `table` is given in place, only the picked rows are touched. |
/// | `rows` | `[H, N, C]` | any float type |
/// | `indices` | `[N]` | `i32` or `i64`. -1 skips a row, and any other outside the table is a fault. |
#[derive(Clone, Copy, Debug, Default)]
pub struct ScatterRows<T>(PhantomData<T>);

impl<T: Float> ScatterRows<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

/// The index of a row that goes nowhere.
const SKIP: i32 = -1;

/// On a chip every row is a copy of its own, so taller tiles would only leave cores idle.
const MOST_ROWS: usize = 8;

/// The plan of [`ScatterRows`].
#[derive(Clone, Copy, Debug)]
pub struct ScatterRowsPlan {
    tile: [usize; 2],
    is_in_place: bool,
}

impl<T: Float> Kernel for ScatterRows<T> {
    type Plan = ScatterRowsPlan;

    fn name(&self) -> &str {
        "scatter_rows"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<ScatterRowsPlan> {
        let [.., width] = shapes.of::<3>("out")?;
        // Four double-buffered queues: the rows before and after their cast, the output's, the table's.
        let [rows, cols] = chip.elementwise_tile(width, 4 * 2 * size_of::<f32>());
        let most = if chip.is_cpu() { usize::MAX } else { MOST_ROWS };
        Ok(ScatterRowsPlan {
            tile: [rows.min(most), cols],
            is_in_place: !shapes.get("out")?.in_place_inputs().is_empty(),
        })
    }

    fn run<B: Backend>(&self, plan: &ScatterRowsPlan, pipe: &Pipe<'_, B>) -> Result<()> {
        let (table, tile) = (pipe.input::<T>("table")?, plan.tile);
        let out = pipe.copy_out::<T>("out", tile)?;
        let (rows, indices) = (pipe.cast_in::<T>("rows", tile)?, pipe.indices("indices")?);
        let ([slots, heads, width], [count]) = (out.shape()?, indices.shape()?);
        pipe.require_shape(&table, out.extents())?;
        rows.require_shape(pipe, &[heads, count, width])?;
        let picked = out.tensor.indexed(&indices)?;

        if !plan.is_in_place {
            let queue = pipe.queue::<T, InPlace>("table", tile);
            pipe.for_tiles(Blocks::new(heads, [slots, width], tile), |core, block| {
                core.store_with(&queue, of_head(&out, block), |kept| {
                    core.copy(kept, of_head(&table, block))
                })
            })?;
        }
        pipe.elementwise(rows.blocks(tile), rows, |core, block, values| {
            let (first, slots) = (block.rows().start(), of_head(&picked, block));
            let is_kept = |core: Core<'_, B, Vector>, row: Int<B>| {
                indices.read(core, [first + row]).differs(SKIP)
            };
            let store = |core: Core<'_, B, Vector>, rows: Span<B>| {
                core.store(&out.queue, slots.rows(rows), values.rows(rows));
            };
            let height = block.rows().len();
            let [kept] = core.fold(height, [0.into()], |core, row, [kept]| {
                [kept + is_kept(core, row).select(1, 0)]
            });
            core.branch(
                kept.equals(height),
                |core| store(core, Span::new(0, height)),
                |core| {
                    core.for_each(height, |core, row| {
                        core.when(is_kept(core, row), |core| store(core, Span::new(row, 1)));
                    });
                },
            );
        })
    }
}

/// A block of `[S, H, C]`, taken as `H` matrices of `S` rows.
fn of_head<B: Backend, T: Float, A>(
    tensor: &Global<B, T, A>,
    block: Block<B>,
) -> View<'static, B, T, Gm, A> {
    let matrix = tensor.across([0, 2], [block.matrix()]);
    matrix.rows(block.rows()).cols(block.cols())
}
