//! Bringing the part of an image that some windows read into UB.

use tilepipe_tile::prelude::*;
use tilepipe_tile::{ImageLayout, Windows};

use super::{ImageSizes, Input, Patch, WindowAxis};

/// How much of an image one load takes.
#[derive(Clone, Copy, Debug)]
pub struct LoadTiling {
    pub axes: [WindowAxis; 2],
    pub channels: usize,
    /// The most rows and columns of taps. With several rows, it has all columns.
    pub taps: [usize; 2],
    /// The most columns of windows.
    pub widest: usize,
    /// The most pixels, with the gaps between rows.
    pixels: usize,
    /// The multiple of pixels at which a row can start.
    unit: usize,
}

impl LoadTiling {
    /// Loads of `channels` that have up to about `elements`, for as many of `taps` as fit.
    pub fn new(
        chip: &Chip,
        dtype: DType,
        sizes: &ImageSizes,
        [channels, elements]: [usize; 2],
        taps: [usize; 2],
    ) -> Self {
        let block = chip.alignment().div_ceil(dtype.size());
        let [channel_unit, unit] = sizes.layout.order([1, block]);
        let pixels = (elements / channels.next_multiple_of(channel_unit) / unit).max(1) * unit;
        let [down, across] = sizes.axes;
        let cols = taps[1].min(across.taps_within(pixels));
        let narrowest = across.extent_of(cols).next_multiple_of(unit);
        let rows = match cols < across.taps {
            true => 1,
            false => taps[0].min(down.taps_within(pixels / narrowest)),
        };
        let line = pixels / down.extent_of(rows) / unit * unit;
        Self {
            axes: sizes.axes,
            channels,
            taps: [rows, cols],
            widest: (line - across.extent_of(cols)) / across.stride + 1,
            pixels,
            unit,
        }
    }

    /// The same pixels of another number of channels.
    pub fn with_channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }

    /// The most rows of windows, if they have `cols` columns.
    pub fn rows<B: Backend>(&self, cols: Int<B>) -> Int<B> {
        let [down, across] = self.axes;
        let pitch = self.pitch((cols - 1) * across.stride + across.extent_of(self.taps[1]));
        (self.pixels / pitch.max(1) - down.extent_of(self.taps[0])).max(0) / down.stride + 1
    }

    fn pitch<B: Backend>(&self, width: Int<B>) -> Int<B> {
        width.div_ceil(self.unit) * self.unit
    }
}

pub struct Loader<B: Backend, T> {
    tiling: LoadTiling,
    x: Input<B, T>,
    /// `x` as `[N, H·W, C]`, in that layout.
    stacked: Global<B, T>,
    /// Whether the rows of an image follow each other in memory.
    is_contiguous: RuntimeBool<B>,
    queue: Queue<B, T, VecIn>,
}

impl<B: Backend, T: Float> Loader<B, T> {
    pub fn declare(
        pipe: &Pipe<B>,
        tiling: LoadTiling,
        buffers: usize,
        x: Input<B, T>,
    ) -> Result<Self> {
        // Where a load is only a view, it may as well span whole rows, however wide they are.
        let unlimited = isize::MAX as usize;
        let pixels = (pipe.chip().limit(Memory::Ub)).map_or(unlimited, |_| tiling.pixels);
        Ok(Self {
            tiling,
            stacked: x.tensor.stacked()?,
            is_contiguous: pipe.is_contiguous(&x.tensor, x.layout.height_axis()),
            queue: pipe.queue(
                "image",
                Buffers::new(buffers, x.layout.order([tiling.channels, pixels])),
            ),
            x,
        })
    }

    /// Runs `body` on what the rows and columns of `taps` read, for those of `windows`.
    pub fn load(
        &self,
        vector: Core<B, Vector>,
        (image, channels): (Int<B>, Span<B>),
        [windows, taps]: [[Span<B>; 2]; 2],
        body: impl FnOnce(View<B, T, VecIn>, &Windows<B>),
    ) {
        let Input { layout, size, .. } = self.x;
        let [(rows, down), (cols, across)] =
            [0, 1].map(|axis| self.tiling.axes[axis].slide(windows[axis], taps[axis], size[axis]));
        let is_empty = rows.len().min(cols.len()).equals(0);
        let span = |pitch| is_empty.select(0, (rows.len() - 1) * pitch + cols.len());
        let is_one_run =
            self.is_contiguous & span(size[1]).le(layout.order(self.queue.capacity())[1]);
        let pitch = is_one_run.select(size[1], self.tiling.pitch(cols.len()));

        let tile = vector.alloc(&self.queue, layout.order([channels.len(), span(pitch)]));
        let (whole, run) = (
            tile.view(),
            Span::new(rows.start() * size[1] + cols.start(), span(pitch)),
        );
        let copy_run = |vector: Core<B, Vector>| match layout {
            ImageLayout::Nchw => vector.copy(
                whole,
                self.x.tensor.flattened([image]).rows(channels).cols(run),
            ),
            ImageLayout::Nhwc => {
                vector.copy(whole, self.stacked.at([image]).rows(run).cols(channels))
            }
        };
        let copy_row = |vector: Core<B, Vector>, row: Int<B>| {
            let source = Patch {
                image,
                channels,
                row: rows.start() + row,
                pixels: cols,
            };
            let [rows, cols] = layout.order([
                Span::new(0, channels.len()),
                Span::new(row * pitch, cols.len()),
            ]);
            vector.copy(
                whole.rows(rows).cols(cols),
                source.of(layout, &self.x.tensor),
            );
        };
        vector.branch(is_one_run, copy_run, |vector| {
            vector.for_each(rows.len(), copy_row)
        });
        let (tile, axes) = (vector.deque(vector.enque(tile)), [down, across]);
        body(
            tile.view(),
            &Windows {
                layout,
                axes,
                pitch,
            },
        );
        vector.free(tile);
    }
}
