//! A convolution's epilogue, on patches of its output.

use tilepipe_tile::ImageLayout;
use tilepipe_tile::prelude::*;

use super::Conv2d;
use crate::epilogue::{Addends, Epilogue};
use crate::window::{Output, Patch};

pub(super) struct PatchEpilogue<'a, B: Backend, T> {
    pub out: &'a Output<B, T>,
    residual: Option<Global<B, T>>,
    epilogue: ByLayout<B, T>,
}

/// The bias has an element for each channel.
enum ByLayout<B: Backend, T> {
    Nchw(Epilogue<B, T, PerRow>),
    Nhwc(Epilogue<B, T, PerCol>),
}

impl<'a, B: Backend, T: Float> PatchEpilogue<'a, B, T> {
    /// For patches whose tiles have up to `tile` rows and columns.
    pub fn declare(
        kernel: &Conv2d<T>,
        pipe: &Pipe<B>,
        tile: [usize; 2],
        out: &'a Output<B, T>,
    ) -> Result<Self> {
        let addends = Addends::declare(pipe, out.channels, out.tensor.extents())?;
        let (activation, is_first) = (kernel.activation, kernel.is_residual_first);
        let epilogue = match out.layout {
            ImageLayout::Nchw => ByLayout::Nchw(
                Epilogue::new(pipe, tile, activation, PerRow, &addends).residual_first(is_first),
            ),
            ImageLayout::Nhwc => ByLayout::Nhwc(
                Epilogue::new(pipe, tile, activation, PerCol, &addends).residual_first(is_first),
            ),
        };
        Ok(Self {
            out,
            residual: addends.residual,
            epilogue,
        })
    }

    /// Hints at what [`store`](Self::store) will touch for `patch`.
    pub fn anticipate<S>(&self, core: Core<B, S>, patch: &Patch<B>) {
        if let Some(residual) = &self.residual {
            core.anticipate(self.out.part(residual, patch));
        }
        core.anticipate(self.out.part(&self.out.tensor, patch));
    }

    /// Writes `patch` of the output, given its sums.
    pub fn store(&self, vector: Core<B, Vector>, patch: &Patch<B>, sums: impl FloatExpr<B>) {
        let out = self.out.part(&self.out.tensor, patch);
        let part = |residual: &Global<B, T>| self.out.part(residual, patch);
        match &self.epilogue {
            ByLayout::Nchw(epilogue) => epilogue.store(vector, out, sums, patch.channels, part),
            ByLayout::Nhwc(epilogue) => epilogue.store(vector, out, sums, patch.channels, part),
        }
    }

    /// Runs a phase that writes the output for sums of 0, as there are without input channels.
    pub fn store_zeros(&self, pipe: &Pipe<B>, tile: [usize; 2]) -> Result<()> {
        let (zeros, layout) = (pipe.scratch::<f32>("sums", tile), self.out.layout);
        let [channels, pixels] = layout.order(tile);
        let groups = self.out.channels.tiles(channels);
        let blocks = self
            .out
            .blocks(pipe, groups.count(), pixels, |cols| pixels / cols);
        pipe.for_tiles(blocks, |vector, block| {
            let (image, group) = (
                block.matrix() / groups.count(),
                block.matrix() % groups.count(),
            );
            let patch = Patch::of_block(image, groups.get(group), [block.rows(), block.cols()]);
            self.store(
                vector,
                &patch,
                vector.set(zeros.corner(patch.shape(layout)), 0.0),
            );
        })
    }
}
