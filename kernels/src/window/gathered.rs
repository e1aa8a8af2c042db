//! Folding windows one output row and one tap at a time. A gather puts each tap's inputs in line,
//! so every operand starts on the boundary that a chip demands.

use tilepipe_tile::Blocks;
use tilepipe_tile::prelude::*;

use super::{Fold, Output, Patch, RowTaps, TapRange, WindowAxis};

/// The channels and columns of a patch, for `cols` output columns.
pub fn tile(chip: &Chip, across: WindowAxis, cols: usize) -> [usize; 2] {
    // Two inputs, a running result, two outputs and two residuals, all as `f32`.
    const BYTES: usize = 7 * size_of::<f32>();
    let [channels, inputs] = chip.row_tile(across.inputs_of(cols), BYTES);
    [channels, across.positions_within(inputs)]
}

pub fn run<B: Backend, T: Float, F: Fold<B>>(
    pipe: &Pipe<B>,
    [down, across]: [WindowAxis; 2],
    tile: [usize; 2],
    x: Global<B, T>,
    out: Output<B, T>,
    fold: &F,
) -> Result<()> {
    let inputs = pipe.queue::<T, VecIn>("inputs", [tile[0], across.inputs_of(tile[1])]);
    let results = pipe.scratch::<f32>("results", tile);
    let ([rows, cols], [height, width]) = (out.size, x.matrix_shape());
    let blocks = Blocks::new(out.images() * rows, [out.channels(), cols], tile);
    let work = out.tensor.element_count().max(x.element_count());

    let add_tap = |vector: Core<B, Vector>, patch: &Patch<B>, [tap_row, tap_col]: [Int<B>; 2]| {
        let TapRange { hits, inputs: cols } = across.reach(patch.cols, tap_col, width);
        vector.when(hits.len().gt(0), |vector| {
            let row = down.input(patch.row, tap_row);
            let source = Patch {
                row,
                cols,
                ..*patch
            };
            let inputs = vector.fetch(&inputs, source.of(&x));
            let hit = col_index() - hits.start();
            let nearest = hit.max(0).min(hits.len() - 1);
            let picked = inputs.gather(nearest * across.stride as i32);
            let samples = select(hit.equals(nearest), picked, F::NEUTRAL);
            let results = results.corner(patch.shape());
            let tap = RowTaps {
                row: tap_row,
                cols: Span::new(tap_col, 1),
            };
            fold.with_weights(vector, tap, patch.channels, |weights| {
                vector.set(results, F::step(weights, 0, results, samples));
            });
            vector.free(inputs)
        });
    };
    pipe.vector_phase(pipe.cores_for(blocks.count(), work), |vector| {
        vector.for_tiles(blocks, |vector, block| {
            let patch = Patch::of_block(block, rows);
            let results = vector.set(results.corner(patch.shape()), F::NEUTRAL);
            let tap_rows = down.useful_taps(Span::new(patch.row, 1), height);
            let tap_cols = across.useful_taps(patch.cols, width);
            vector.for_each(tap_rows.len() * tap_cols.len(), |vector, tap| {
                let (row, col) = (tap / tap_cols.len(), tap % tap_cols.len());
                let tap = [tap_rows.start() + row, tap_cols.start() + col];
                add_tap(vector, &patch, tap);
            });
            fold.store(vector, &patch, results);
        })
    })
}
