//! The input that one block of output rows reads, laid out so that each tap is a shift.
//!
//! A band has a row for each channel. That row holds the image's rows one after the other, padding
//! included, at one pitch. If the output's rows are numbered with the same pitch, then what a tap
//! reads for consecutive outputs is consecutive too, and the cube loads it as a plain matrix. The
//! few outputs between the end of a row and the pitch are computed and dropped.
//!
//! With a stride, taps that read different phases of the input get separate planes of the band.
//! Bands pass through a cross-core queue, which lies in GM, where a load can start at any column.

use tilepipe_tile::prelude::*;
use tilepipe_tile::{Allocated, Blocks, QueueTile};

use super::tiling::BandedPlan;
use crate::window::{Axis, Patch, Reach};

/// The most positions by which a tap may be shifted. Beyond it, planes waste less than the halo.
const LONGEST_HALO: usize = 16;

/// How the taps along one axis share planes: tap `t` lies in plane `t % count`.
#[derive(Clone, Copy, Debug)]
pub struct Planes {
    pub axis: Axis,
    pub count: usize,
}

impl Planes {
    /// A plane for each tap.
    pub fn separate(axis: Axis) -> Self {
        Self {
            axis,
            count: axis.taps,
        }
    }

    /// As few planes as a short halo allows.
    pub fn shared(axis: Axis) -> Self {
        let period = (1..axis.taps).find(|taps| (taps * axis.dilation).is_multiple_of(axis.stride));
        let shared = period.map(|count| Self { axis, count });
        let is_short =
            |shared: &Self| shared.halo() <= LONGEST_HALO && axis.extent() <= LONGEST_HALO.pow(2);
        shared.filter(is_short).unwrap_or(Self::separate(axis))
    }

    /// The positions that a plane holds beyond those of the output.
    pub fn halo(self) -> usize {
        (self.axis.taps - 1) / self.count * self.step()
    }

    fn step(self) -> usize {
        self.count * self.axis.dilation / self.axis.stride
    }

    /// The plane of `tap`, and how far into it the tap starts.
    fn locate<B: Backend>(self, tap: Int<B>) -> [Int<B>; 2] {
        [tap % self.count, tap / self.count * self.step()]
    }
}

/// The band for some channels of a block of the output.
pub struct Band<B: Backend> {
    planes: [Planes; 2],
    image: Int<B>,
    channels: Span<B>,
    /// The output's rows and columns.
    block: [Span<B>; 2],
}

impl<B: Backend> Band<B> {
    pub fn new(planes: [Planes; 2], image: Int<B>, channels: Span<B>, block: [Span<B>; 2]) -> Self {
        Self {
            planes,
            image,
            channels,
            block,
        }
    }

    pub fn shape(&self) -> [Int<B>; 2] {
        let [rows, cols] = self.positions().map(Span::len);
        [
            self.channels.len() * self.planes[0].count * self.planes[1].count,
            rows * cols,
        ]
    }

    /// The columns of a product, from the block's first output to its last.
    pub fn outputs(&self) -> Int<B> {
        self.output_row(self.block[0].len() - 1).end()
    }

    /// The columns of a product that hold this row of the block.
    pub fn output_row(&self, row: Int<B>) -> Span<B> {
        Span::new(row * self.pitch(), self.block[1].len())
    }

    /// The rows and columns of the band that `taps` read. Several taps must share one shift.
    pub fn read_by(&self, taps: Span<B>) -> [Span<B>; 2] {
        let ([down, across], channels) = (self.planes, self.channels.len());
        let [plane_row, shift_down] = down.locate(taps.start() / across.axis.taps);
        let [plane_col, shift_across] = across.locate(taps.start() % across.axis.taps);
        [
            Span::new(
                (plane_row * across.count + plane_col) * channels,
                taps.len() * channels,
            ),
            Span::new(shift_down * self.pitch() + shift_across, self.outputs()),
        ]
    }

    fn pitch(&self) -> Int<B> {
        self.positions()[1].len()
    }

    /// The block with its halo.
    fn positions(&self) -> [Span<B>; 2] {
        [0, 1].map(|axis| {
            let block = self.block[axis];
            Span::new(block.start(), block.len() + self.planes[axis].halo())
        })
    }
}

/// How a row of the input passes through UB.
enum Passage<B: Backend, T> {
    Whole(Queue<B, T, InPlace>),
    Strided(Queue<B, T, VecIn>, Queue<B, T, VecOut>),
}

/// Fills bands on the vector cores, which share the channels.
pub struct BandLoader<B: Backend, T> {
    x: Global<B, T>,
    channels_at_once: usize,
    passage: Passage<B, T>,
    zeros: Queue<B, T, VecOut>,
}

impl<B: Backend, T: Float> BandLoader<B, T> {
    pub fn declare(plan: &BandedPlan, pipe: &Pipe<B>, x: Global<B, T>) -> Self {
        let (across, [channels, pitch]) = (plan.planes[1].axis, plan.loader_tile);
        let passage = match across.stride {
            1 => Passage::Whole(pipe.queue("input_row", [channels, pitch])),
            _ => Passage::Strided(
                pipe.queue("input_row", [channels, across.inputs_of(pitch)]),
                pipe.queue("band_row", [channels, pitch]),
            ),
        };
        Self {
            x,
            channels_at_once: channels,
            passage,
            zeros: pipe.queue("zeros", Buffers::single(plan.zeros_tile)),
        }
    }

    pub fn fill(
        &self,
        vector: Core<B, Vector>,
        band: &Band<B>,
        tile: &QueueTile<B, T, VectorToCube, Allocated>,
    ) {
        let ([down, across], [rows, cols]) = (band.planes, band.positions());
        let ([height, width], channels) = (self.x.matrix_shape(), band.channels);
        let (tile, mine) = (tile.view(), vector.share(channels.len()));
        vector.for_each(down.count * across.count, |vector, plane| {
            let vertical = down.axis.reach(rows, plane / across.count, height);
            let Reach { hits, inputs } = across.axis.reach(cols, plane % across.count, width);
            let plane = tile.rows(Span::new(plane * channels.len(), channels.len()));
            let is_padded = (vertical.hits.len() * hits.len()).lt(rows.len() * cols.len());
            vector.when(is_padded, |vector| self.clear(vector, plane.rows(mine)));

            let filled_rows = hits.len().gt(0).select(vertical.hits.len(), 0);
            let parts = Blocks::new(filled_rows, (mine.len(), 1), [self.channels_at_once, 1]);
            vector.for_each(parts, |vector, part| {
                let (row, part) = (part.matrix(), mine.slice(part.rows()));
                let source = Patch {
                    image: band.image,
                    channels: channels.slice(part),
                    row: vertical.inputs.start() + row * down.axis.stride,
                    cols: inputs,
                };
                let band_row = Span::new((vertical.hits.start() + row) * cols.len(), cols.len());
                self.pass(
                    vector,
                    plane.rows(part).cols(band_row.slice(hits)),
                    &source,
                    across.axis.stride,
                )
            });
        });
    }

    fn clear(&self, vector: Core<B, Vector>, part: View<B, T, VectorToCube>) {
        vector.for_each(
            Blocks::new(1, part.shape(), self.zeros.capacity()),
            |vector, block| {
                vector.store(&self.zeros, part.rows(block.rows()).cols(block.cols()), 0.0)
            },
        );
    }

    fn pass(
        &self,
        vector: Core<B, Vector>,
        destination: View<B, T, VectorToCube>,
        source: &Patch<B>,
        stride: usize,
    ) -> Freed {
        match &self.passage {
            Passage::Whole(queue) => vector.load(queue, source.of(&self.x), |row| {
                vector.copy(destination, &row);
                vector.free(row)
            }),
            Passage::Strided(input, output) => vector.load(input, source.of(&self.x), |row| {
                vector.store(output, destination, row.gather(col_index() * stride as i32));
                vector.free(row)
            }),
        }
    }
}
