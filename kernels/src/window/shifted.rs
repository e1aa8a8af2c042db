//! Folding windows over a [`InputBand`] in UB, where a tap is a shift for many output rows at once.
//! It needs operands that may start at any column, as on a CPU.

use tilepipe_tile::prelude::*;
use tilepipe_tile::{Blocks, TensorInfo};

use super::{Fold, InputBand, Output, Patch, Planes, RowTaps, WindowAxis};

/// The taps of one statement. More would save little, as the results are then seldom loaded.
pub const TAPS_AT_ONCE: usize = 3;
/// A window with more taps than this is seldom a small part of its input.
const MOST_TAPS: usize = 256;
/// The output rows that a block should have, so that its halo is a small part of it.
const ROWS: usize = 16;
/// The widest block.
const COLS: usize = 1024;

#[derive(Debug)]
pub struct ShiftedPlan {
    planes: [Planes; 2],
    channels: usize,
    /// The output's rows and columns.
    block: [usize; 2],
    /// Whether the rows of a block are stored as one patch.
    joins_rows: bool,
}

impl ShiftedPlan {
    /// As for [`FoldPlan::new`](super::FoldPlan::new), if this method suits the chip and the window.
    pub fn new(
        chip: &Chip,
        axes: [WindowAxis; 2],
        [images, channels, rows, cols]: [usize; 4],
        out: &TensorInfo,
    ) -> Option<Self> {
        if chip.alignment() > 1 || axes[0].taps.saturating_mul(axes[1].taps) > MOST_TAPS {
            return None;
        }
        let even = |len: usize, most: usize| len.div_ceil(len.div_ceil(most.max(1)).max(1)).max(1);
        let mut plan = Self {
            planes: axes.map(Planes::shared),
            channels: 1,
            block: [even(rows, ROWS), even(cols, COLS)],
            joins_rows: out.shape().len() == 3 && rows > 1 && cols <= COLS,
        };
        let [planes, positions] = plan.band();
        // The band and the results take a quarter of the second-level cache.
        let fitting = chip.core_cache() / 4 / size_of::<f32>() / ((planes + 1) * positions);
        let blocks = images.saturating_mul(rows.div_ceil(plan.block[0])).max(1);
        let shared = channels.div_ceil((2 * chip.host_cores()).div_ceil(blocks));
        plan.channels = even(channels, fitting.min(shared));
        Some(plan)
    }

    pub fn patch(&self) -> [usize; 2] {
        [
            self.channels,
            self.block[1] * if self.joins_rows { self.block[0] } else { 1 },
        ]
    }

    fn band(&self) -> [usize; 2] {
        let [rows, cols] = [0, 1].map(|axis| self.block[axis] + self.planes[axis].halo());
        [
            self.channels * self.planes[0].count * self.planes[1].count,
            rows * cols,
        ]
    }
}

pub fn run<B: Backend, T: Float, F: Fold<B>>(
    pipe: &Pipe<B>,
    plan: &ShiftedPlan,
    x: Global<B, T>,
    out: Output<B, T>,
    fold: &F,
) -> Result<()> {
    let bands = pipe.queue::<T, VecIn>("band", plan.band());
    let results = pipe.scratch::<f32>("results", [plan.channels, plan.band()[1]]);
    let joined = pipe.scratch::<f32>("joined_results", plan.patch());
    let groups = out.channels().tiles(plan.channels);
    let blocks = Blocks::new(out.images() * groups.count(), out.size, plan.block);
    let work = out.tensor.element_count().max(x.element_count());

    pipe.vector_phase(pipe.cores_for(blocks.count(), work), |vector| {
        vector.for_tiles(blocks, |vector, block| {
            let image = block.matrix() / groups.count();
            let channels = groups.get(block.matrix() % groups.count());
            let band = InputBand::new(plan.planes, image, channels, [block.rows(), block.cols()]);
            let tile = vector.alloc(&bands, band.shape());
            let (whole, steps) = (tile.view(), [1, plan.planes[1].axis.stride]);
            band.for_parts(
                vector,
                x.matrix_shape(),
                Span::new(0, channels.len()),
                plan.channels,
                |vector, rows| _ = vector.set(whole.rows(rows), F::NEUTRAL),
                |vector, [rows, cols], source| {
                    vector.copy(whole.rows(rows).cols(cols), source.of(&x).step_by(steps))
                },
            );
            let tile = vector.deque(vector.enque(tile));
            let results = vector.set(results.corner([channels.len(), band.outputs()]), F::NEUTRAL);
            add_taps(vector, plan, fold, (&band, tile.view()), results);
            vector.free(tile);

            let ([rows, cols], first) = (block.shape(), block.cols().start());
            let patch = |row, len| Patch {
                image,
                channels,
                row: block.rows().start() + row,
                cols: Span::new(first, len),
            };
            let row_of = |row| results.cols(band.output_row(row));
            if plan.joins_rows {
                // Closing the gaps costs less than a store for each short row.
                let joined = joined.corner([channels.len(), rows * cols]);
                vector.for_each(rows, |vector, row| {
                    vector.set(joined.cols(Span::new(row * cols, cols)), row_of(row));
                });
                fold.store(vector, &patch(0.into(), rows * cols), joined);
            } else {
                vector.for_each(rows, |vector, row| {
                    fold.store(vector, &patch(row, cols), row_of(row))
                });
            }
        })
    })
}

fn add_taps<B: Backend, T: Float, F: Fold<B>>(
    vector: Core<B, Vector>,
    plan: &ShiftedPlan,
    fold: &F,
    (band, tile): (&InputBand<B>, View<B, T, VecIn>),
    results: View<B, f32, VecCalc>,
) {
    let [down, across] = plan.planes.map(|planes| planes.axis.taps);
    let grouped = across - across % TAPS_AT_ONCE;
    vector.for_each(down, |vector, row| {
        let samples = |col: usize| {
            let [rows, cols] = band.read_by(Span::new(row * across + col, 1));
            tile.rows(rows).cols(cols)
        };
        for first in (0..grouped).step_by(TAPS_AT_ONCE) {
            let taps = RowTaps {
                row,
                cols: Span::new(first, TAPS_AT_ONCE),
            };
            fold.with_weights(vector, taps, band.channels(), |weights| {
                let one = F::step(weights, 0, results, samples(first));
                let two = F::step(weights, 1, one, samples(first + 1));
                vector.set(results, F::step(weights, 2, two, samples(first + 2)));
            });
        }
        for col in grouped..across {
            let tap = RowTaps {
                row,
                cols: Span::new(col, 1),
            };
            fold.with_weights(vector, tap, band.channels(), |weights| {
                vector.set(results, F::step(weights, 0, results, samples(col)));
            });
        }
    });
}
