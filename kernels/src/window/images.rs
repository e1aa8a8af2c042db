//! The images that a window reads and writes, in either layout, and patches of them.

use tilepipe_tile::prelude::*;
use tilepipe_tile::{Blocks, ImageLayout};

use super::{Window, WindowAxis};

/// What a plan knows of the tensors `x` and `out`.
#[derive(Clone, Copy)]
pub struct ImageSizes {
    pub layout: ImageLayout,
    pub axes: [WindowAxis; 2],
    pub images: usize,
    pub input_channels: usize,
    pub output_channels: usize,
    /// The output's height and width.
    pub output: [usize; 2],
    /// Whether those two are one axis of `out`.
    pub is_joined: bool,
}

impl ImageSizes {
    pub fn new(window: Window, layout: ImageLayout, shapes: &Shapes) -> Result<Self> {
        let [images, input_channels, height, width] = layout.to_nchw(shapes.of("x")?);
        let out = shapes.get("out")?.shape();
        Ok(Self {
            layout,
            axes: window.axes()?,
            images,
            input_channels,
            output_channels: layout.order([out.get(1), out.last()])[0].map_or(0, |&it| it),
            output: window.output_size([height, width])?,
            is_joined: out.len() == 3,
        })
    }
}

/// Some channels and consecutive pixels of one image.
pub struct Patch<B: Backend> {
    pub image: Int<B>,
    pub channels: Span<B>,
    pub row: Int<B>,
    /// Counted from the start of that row. They run on beyond it only where rows are joined.
    pub pixels: Span<B>,
}

impl<B: Backend> Patch<B> {
    /// All pixels of one of the [output's blocks](Output::blocks).
    pub fn of_block(image: Int<B>, channels: Span<B>, [rows, cols]: [Span<B>; 2]) -> Self {
        Self {
            image,
            channels,
            row: rows.start(),
            pixels: Span::new(cols.start(), rows.len() * cols.len()),
        }
    }

    /// The rows and columns of its tile.
    pub fn shape(&self, layout: ImageLayout) -> [Int<B>; 2] {
        layout.order([self.channels.len(), self.pixels.len()])
    }

    /// This part of a tensor of four axes.
    pub fn of<T: Float, A>(
        &self,
        layout: ImageLayout,
        tensor: &Global<B, T, A>,
    ) -> View<'static, B, T, Gm, A> {
        let axes = match layout {
            ImageLayout::Nchw => [1, 3],
            ImageLayout::Nhwc => [2, 3],
        };
        let [rows, cols] = layout.order([self.channels, self.pixels]);
        tensor
            .across(axes, [self.image, self.row])
            .rows(rows)
            .cols(cols)
    }
}

/// The tensor `x`.
pub struct Input<B: Backend, T> {
    pub tensor: Global<B, T>,
    pub layout: ImageLayout,
    pub images: Int<B>,
    pub channels: Int<B>,
    /// The height and the width.
    pub size: [Int<B>; 2],
}

impl<B: Backend, T: Float> Input<B, T> {
    pub fn declare(pipe: &Pipe<B>, layout: ImageLayout) -> Result<Self> {
        let tensor = pipe.input("x")?;
        let [images, channels, height, width] = layout.to_nchw(tensor.shape()?);
        Ok(Self {
            tensor,
            layout,
            images,
            channels,
            size: [height, width],
        })
    }
}

/// The tensor `out`, which has a pixel for each position of a window. Its height and width may be
/// joined into one axis.
pub struct Output<B: Backend, T> {
    pub tensor: Global<B, T, Write>,
    pub layout: ImageLayout,
    pub channels: Int<B>,
    /// The height and the width.
    pub size: [Int<B>; 2],
}

impl<B: Backend, T: Float> Output<B, T> {
    /// Refuses the launch unless `out` has the images of `x`, and the window's positions on it.
    pub fn declare(pipe: &Pipe<B>, axes: [WindowAxis; 2], x: &Input<B, T>) -> Result<Self> {
        let (tensor, layout) = (pipe.output::<T>("out")?, x.layout);
        let positions = |axis: WindowAxis, len: Int<B>| {
            let slack = len + axis.padding[0] + axis.padding[1] - axis.extent();
            let room = len.equals(0).select(0, slack);
            let what = "the padded input less the window";
            pipe.require(what, room, Comparison::GreaterOrEqual, 0)
                .map(|()| slack.lt(0).select(0, slack / axis.stride + 1))
        };
        let (rows, cols) = (
            positions(axes[0], x.size[0])?,
            positions(axes[1], x.size[1])?,
        );
        let (channels, size) = if let [_, one, two] = *tensor.extents() {
            let [channels, _] = layout.order([one, two]);
            let [one, two] = layout.order([channels, rows * cols]);
            pipe.require_shape(&tensor, &[x.images, one, two])?;
            let rows = pipe.named("output_rows", rows);
            (channels, [rows, pipe.named("output_cols", cols)])
        } else {
            let [_, channels, height, width] = layout.to_nchw(tensor.shape()?);
            pipe.require_shape(&tensor, &layout.arrange([x.images, channels, rows, cols]))?;
            (channels, [height, width])
        };
        Ok(Self {
            tensor,
            layout,
            channels,
            size,
        })
    }

    /// Cuts each image, `times` over, into even blocks of consecutive pixels: part of a row, of up
    /// to `widest`, or as many whole rows as `most_rows` allows for their width.
    pub fn blocks(
        &self,
        pipe: &Pipe<B>,
        times: Int<B>,
        widest: usize,
        most_rows: impl FnOnce(Int<B>) -> Int<B>,
    ) -> Blocks<B> {
        let even = |len: Int<B>, most: Int<B>| len.div_ceil(len.div_ceil(most.max(1)).max(1));
        let ([height, width], unit) = (
            self.size,
            self.layout.order(pipe.chip().multiply_block())[1],
        );
        let cols = even(width, widest.into()).div_ceil(unit) * unit;
        let cols = pipe.named("block_cols", cols.min(width).clamp(1, widest));
        let is_whole = cols.equals(width) & (self.tensor.extents().len() == 3);
        let rows = is_whole.select(even(height, most_rows(cols)), 1);
        let images = self.tensor.extents()[0];
        Blocks::new(
            images * times,
            self.size,
            [pipe.named("block_rows", rows), cols],
        )
    }

    /// `patch` of `tensor`, which has this shape.
    pub fn part<A>(
        &self,
        tensor: &Global<B, T, A>,
        patch: &Patch<B>,
    ) -> View<'static, B, T, Gm, A> {
        if tensor.extents().len() == 4 {
            return patch.of(self.layout, tensor);
        }
        let above = patch.row * self.size[1];
        let pixels = Span::new(above + patch.pixels.start(), patch.pixels.len());
        let [rows, cols] = self.layout.order([patch.channels, pixels]);
        tensor.at([patch.image]).rows(rows).cols(cols)
    }
}
