//! Filling a [`InputBand`] on the vector cores, which share its channels.
//!
//! Bands pass through a cross-core queue, which lies in GM, where a load can start at any column.

use tilepipe_tile::Blocks;
use tilepipe_tile::prelude::*;

use super::tiling::BandedPlan;
use crate::window::InputBand;

/// How a row of the input passes through UB.
enum RowCopy<B: Backend, T> {
    /// The load picks the columns.
    Strided(Queue<B, T, InPlace>),
    /// All columns are loaded, and a gather picks from them.
    Gathered(Queue<B, T, VecIn>, Queue<B, T, VecOut>),
}

pub struct BandLoader<B: Backend, T> {
    x: Global<B, T>,
    stride: usize,
    channels_at_once: usize,
    row_copy: RowCopy<B, T>,
    zeros: Queue<B, T, VecOut>,
}

impl<B: Backend, T: Float> BandLoader<B, T> {
    pub fn declare(plan: &BandedPlan, pipe: &Pipe<B>, x: Global<B, T>) -> Self {
        let (across, [channels, pitch]) = (plan.planes[1].axis, plan.loader_tile);
        let row_copy = if plan.gathers_columns {
            let input = pipe.queue("input_row", [channels, across.inputs_of(pitch)]);
            RowCopy::Gathered(input, pipe.queue("band_row", [channels, pitch]))
        } else {
            RowCopy::Strided(pipe.queue("input_row", [channels, pitch]))
        };
        Self {
            x,
            stride: across.stride,
            channels_at_once: channels,
            row_copy,
            zeros: pipe.queue("zeros", Buffers::single(plan.zeros_tile)),
        }
    }

    pub fn fill(
        &self,
        vector: Core<B, Vector>,
        band: &InputBand<B>,
        tile: View<B, T, VectorToCube>,
    ) {
        band.for_parts(
            vector,
            self.x.matrix_shape(),
            vector.share(band.channels().len()),
            self.channels_at_once,
            |vector, rows| self.clear(vector, tile.rows(rows)),
            |vector, [rows, cols], source| {
                self.pass(vector, tile.rows(rows).cols(cols), source.of(&self.x))
            },
        );
    }

    fn clear(&self, vector: Core<B, Vector>, part: View<B, T, VectorToCube>) {
        let blocks = Blocks::new(1, part.shape(), self.zeros.capacity());
        vector.for_each(blocks, |vector, block| {
            vector.store(&self.zeros, part.rows(block.rows()).cols(block.cols()), 0.0)
        });
    }

    fn pass(
        &self,
        vector: Core<B, Vector>,
        destination: View<B, T, VectorToCube>,
        source: View<B, T, Gm, Read>,
    ) {
        match &self.row_copy {
            RowCopy::Strided(queue) => {
                vector.load(queue, source.step_by([1, self.stride]), |row| {
                    vector.copy(destination, &row);
                    vector.free(row)
                })
            }
            RowCopy::Gathered(input, output) => vector.load(input, source, |row| {
                let picked = row.gather(col_index() * self.stride as i32);
                vector.store(output, destination, picked);
                vector.free(row)
            }),
        };
    }
}
