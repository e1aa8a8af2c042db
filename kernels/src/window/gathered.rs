//! Windows on the vector cores, one tap at a time, for ops that keep the channels apart.

use tilepipe_tile::Blocks;
use tilepipe_tile::prelude::*;

use super::{Axis, Output};

/// Some channels and columns of one row of one image.
pub struct Patch<B: Backend> {
    pub image: Int<B>,
    pub channels: Span<B>,
    pub row: Int<B>,
    pub cols: Span<B>,
}

impl<B: Backend> Patch<B> {
    /// This part of `[N, C, H, W]`, with a row for each channel.
    pub fn of<T: Float, A>(&self, tensor: &Global<B, T, A>) -> View<'static, B, T, Gm, A> {
        let plane = tensor.across([1, 3], [self.image, self.row]);
        plane.rows(self.channels).cols(self.cols)
    }

    pub fn shape(&self) -> [Int<B>; 2] {
        [self.channels.len(), self.cols.len()]
    }
}

/// What one tap reads for each element of a [`Patch`].
pub struct Samples<'a, B: Backend, T> {
    inputs: View<'a, B, T, VecIn>,
    hits: Span<B>,
    stride: usize,
}

impl<B: Backend, T: Float> Samples<'_, B, T> {
    /// The inputs, with `padding` where the tap falls outside them.
    pub fn or(&self, padding: f32) -> impl FloatExpr<B> {
        let hit = col_index() - self.hits.start();
        let nearest = hit.max(0).min(self.hits.len() - 1);
        select(
            hit.equals(nearest),
            self.inputs.gather(nearest * self.stride as i32),
            padding,
        )
    }
}

/// Cuts an output into patches, and loads what each tap reads for them.
pub struct Sampler<B: Backend, T> {
    x: Global<B, T>,
    axes: [Axis; 2],
    output_rows: Int<B>,
    blocks: Blocks<B>,
    inputs: Queue<B, T, VecIn>,
}

impl<B: Backend, T: Float> Sampler<B, T> {
    /// For patches of up to `tile` channels and columns.
    pub fn new(
        pipe: &Pipe<B>,
        axes: [Axis; 2],
        tile: [usize; 2],
        x: Global<B, T>,
        out: &Output<B, T>,
    ) -> Self {
        let (images, channels, [output_rows, cols]) = (out.images(), out.channels(), out.size);
        Self {
            x,
            axes,
            output_rows,
            blocks: Blocks::new(images * output_rows, [channels, cols], tile),
            inputs: pipe.queue("inputs", [tile[0], axes[1].inputs_of(tile[1])]),
        }
    }

    /// Runs a phase that shares the patches among the vector cores.
    pub fn for_patches(
        &self,
        pipe: &Pipe<B>,
        body: impl Fn(Core<B, Vector>, &Patch<B>) + Sync,
    ) -> Result<()> {
        let work = self.x.element_count() * self.axes[0].taps.max(self.axes[1].taps);
        pipe.vector_phase(pipe.cores_for(self.blocks.count(), work), |vector| {
            vector.for_tiles(self.blocks, |vector, block| {
                let (image, row) = (
                    block.matrix() / self.output_rows,
                    block.matrix() % self.output_rows,
                );
                body(
                    vector,
                    &Patch {
                        image,
                        channels: block.rows(),
                        row,
                        cols: block.cols(),
                    },
                );
            })
        })
    }

    /// Runs `body` on each tap that reads any input for `patch`.
    pub fn for_taps(
        &self,
        vector: Core<B, Vector>,
        patch: &Patch<B>,
        body: impl Fn(Core<B, Vector>, [Int<B>; 2], Samples<B, T>) + Sync,
    ) {
        let ([down, across], [height, width]) = (self.axes, self.x.matrix_shape());
        vector.for_each(down.taps * across.taps, |vector, tap| {
            let tap = [tap / across.taps, tap % across.taps];
            let (row, reach) = (
                down.input(patch.row, tap[0]),
                across.reach(patch.cols, tap[1], width),
            );
            vector.when(
                row.ge(0) & row.lt(height) & reach.hits.len().gt(0),
                |vector| {
                    let inputs = vector.fetch(
                        &self.inputs,
                        Patch {
                            row,
                            cols: reach.inputs,
                            ..*patch
                        }
                        .of(&self.x),
                    );
                    body(
                        vector,
                        tap,
                        Samples {
                            inputs: inputs.view(),
                            hits: reach.hits,
                            stride: across.stride,
                        },
                    );
                    vector.free(inputs)
                },
            );
        });
    }
}

impl Axis {
    /// The channels and columns of a patch, if this is the axis along `cols` output columns.
    pub fn patch_tile(self, chip: &Chip, cols: usize) -> [usize; 2] {
        // Two inputs, a running result, two outputs and two residuals, all as `f32`.
        const BYTES: usize = 7 * size_of::<f32>();
        let [channels, inputs] = chip.row_tile(self.inputs_of(cols), BYTES);
        [channels, self.positions_within(inputs)]
    }
}
