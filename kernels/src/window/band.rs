//! The input that one block of output rows reads, laid out so that each tap is a shift.
//!
//! A band has a row for each channel. That row holds the image's rows one after the other, padding
//! included, at one pitch. If the output's rows are numbered with the same pitch, then what a tap
//! reads for consecutive outputs is consecutive too, and is a plain matrix. The
//! few outputs between the end of a row and the pitch are computed and dropped.
//!
//! With a stride, taps that read different phases of the input get separate planes of the band.

use tilepipe_tile::Blocks;
use tilepipe_tile::prelude::*;

use super::{Patch, TapRange, WindowAxis};

/// The most positions by which a tap may be shifted. Beyond it, planes waste less than the halo.
const LONGEST_HALO: usize = 16;

/// How the taps along one axis share planes: tap `t` lies in plane `t % count`.
#[derive(Clone, Copy, Debug)]
pub struct Planes {
    pub axis: WindowAxis,
    pub count: usize,
}

impl Planes {
    /// A plane for each tap.
    pub fn separate(axis: WindowAxis) -> Self {
        Self {
            axis,
            count: axis.taps,
        }
    }

    /// As few planes as a short halo allows.
    pub fn shared(axis: WindowAxis) -> Self {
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
pub struct InputBand<B: Backend> {
    planes: [Planes; 2],
    image: Int<B>,
    channels: Span<B>,
    /// The output's rows and columns.
    block: [Span<B>; 2],
}

impl<B: Backend> InputBand<B> {
    pub fn new(planes: [Planes; 2], image: Int<B>, channels: Span<B>, block: [Span<B>; 2]) -> Self {
        Self {
            planes,
            image,
            channels,
            block,
        }
    }

    pub fn channels(&self) -> Span<B> {
        self.channels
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

    /// Fills the band for the channels `mine`, from an input of `height` and `width`. For each
    /// plane, `clear` first gets the band's rows if the plane holds any padding. Then `copy` gets
    /// rows and columns of the band with their patch of the input, `at_once` channels at a time.
    pub fn for_parts(
        &self,
        vector: Core<B, Vector>,
        [height, width]: [Int<B>; 2],
        mine: Span<B>,
        at_once: usize,
        clear: impl Fn(Core<B, Vector>, Span<B>) + Sync,
        copy: impl Fn(Core<B, Vector>, [Span<B>; 2], &Patch<B>) + Sync,
    ) {
        let ([down, across], [rows, cols]) = (self.planes, self.positions());
        vector.for_each(down.count * across.count, |vector, plane| {
            let vertical = down.axis.reach(rows, plane / across.count, height);
            let TapRange { hits, inputs } = across.axis.reach(cols, plane % across.count, width);
            let plane = Span::new(plane * self.channels.len(), self.channels.len());
            let is_padded = (vertical.hits.len() * hits.len()).lt(rows.len() * cols.len());
            vector.when(is_padded, |vector| clear(vector, plane.slice(mine)));

            let filled_rows = hits.len().gt(0).select(vertical.hits.len(), 0);
            let parts = Blocks::new(filled_rows, (mine.len(), 1), [at_once, 1]);
            vector.for_each(parts, |vector, part| {
                let (row, part) = (part.matrix(), mine.slice(part.rows()));
                let source = Patch {
                    image: self.image,
                    channels: self.channels.slice(part),
                    row: vertical.inputs.start() + row * down.axis.stride,
                    cols: inputs,
                };
                let band_row = Span::new((vertical.hits.start() + row) * cols.len(), cols.len());
                copy(vector, [plane.slice(part), band_row.slice(hits)], &source)
            });
        });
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
