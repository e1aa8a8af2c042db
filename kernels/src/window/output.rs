//! The tensor that has an element for each position of a window, and patches of it.

use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;

use super::WindowAxis;

/// Some channels and columns of one row of one image.
pub struct Patch<B: Backend> {
    pub image: Int<B>,
    pub channels: Span<B>,
    pub row: Int<B>,
    pub cols: Span<B>,
}

impl<B: Backend> Patch<B> {
    /// A block of channels and columns, whose matrices count through images of so many `rows`.
    pub fn of_block(block: Block<B>, rows: Int<B>) -> Self {
        Self {
            image: block.matrix() / rows,
            channels: block.rows(),
            row: block.matrix() % rows,
            cols: block.cols(),
        }
    }

    /// This part of `[N, C, H, W]`, with a row for each channel.
    pub fn of<T: Float, A>(&self, tensor: &Global<B, T, A>) -> View<'static, B, T, Gm, A> {
        let plane = tensor.across([1, 3], [self.image, self.row]);
        plane.rows(self.channels).cols(self.cols)
    }

    pub fn shape(&self) -> [Int<B>; 2] {
        [self.channels.len(), self.cols.len()]
    }
}

/// `[N, C, H, W]`, or `[N, C, H * W]` if the rows are joined.
pub struct Output<B: Backend, T> {
    pub tensor: Global<B, T, Write>,
    /// `H` and `W`.
    pub size: [Int<B>; 2],
}

impl<B: Backend, T> Clone for Output<B, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend, T> Copy for Output<B, T> {}

impl<B: Backend, T: Float> Output<B, T> {
    /// Refuses the launch unless `tensor` has the images of `x`, and the window's positions on it.
    pub fn new(
        pipe: &Pipe<B>,
        axes: [WindowAxis; 2],
        x: &Global<B, T>,
        tensor: Global<B, T, Write>,
    ) -> Result<Self> {
        let [images, _, height, width] = x.shape()?;
        let positions = |axis: WindowAxis, len: Int<B>| {
            let slack = len + axis.padding[0] + axis.padding[1] - axis.extent();
            let room = len.equals(0).select(0, slack);
            pipe.require(
                "the padded input less the window",
                room,
                Comparison::GreaterOrEqual,
                0,
            )
            .map(|()| slack.lt(0).select(0, slack / axis.stride + 1))
        };
        let (rows, cols) = (positions(axes[0], height)?, positions(axes[1], width)?);
        let size = if let [_, channels, _] = *tensor.extents() {
            pipe.require_shape(&tensor, &[images, channels, rows * cols])?;
            [
                pipe.named("output_rows", rows),
                pipe.named("output_cols", cols),
            ]
        } else {
            pipe.require_shape(&tensor, &[images, tensor.shape::<4>()?[1], rows, cols])?;
            tensor.matrix_shape()
        };
        Ok(Self { tensor, size })
    }

    pub fn images(&self) -> Int<B> {
        self.tensor.extents()[0]
    }

    pub fn channels(&self) -> Int<B> {
        self.tensor.extents()[1]
    }

    /// `patch` of `tensor`, which has this shape. If the rows are joined, the patch may run on
    /// into the following ones.
    pub fn part<A>(
        &self,
        tensor: &Global<B, T, A>,
        patch: &Patch<B>,
    ) -> View<'static, B, T, Gm, A> {
        if tensor.extents().len() == 4 {
            return patch.of(tensor);
        }
        let pixels = Span::new(
            patch.row * self.size[1] + patch.cols.start(),
            patch.cols.len(),
        );
        tensor.at([patch.image]).rows(patch.channels).cols(pixels)
    }
}
