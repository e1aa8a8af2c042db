//! Embeddings from a table that was packed for a product.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;

/// `out[n]` is column `indices[n]` of a `[D, V]` matrix of `W` that `b` holds as
/// [`Panels`](crate::WeightLayout::Panels). `indices` `[N]` is `i32` or `i64`, and `out` `[N, D]` has
/// any float type.
///
/// An index outside `0..V` is a fault.
#[derive(Clone, Copy, Debug)]
pub struct PanelEmbedding<W> {
    count: usize,
    element: PhantomData<W>,
}

impl<W: Float> PanelEmbedding<W> {
    /// The kernel for a table of `count` embeddings, which may end within its last panel.
    pub fn new(count: usize) -> Self {
        let element = PhantomData;
        Self { count, element }
    }
}

/// A chip fetches each element of a column as a block of 32 bytes, so it takes only this many at once.
const LONGEST_PIECE: usize = 1024;

impl<W: Float> Kernel for PanelEmbedding<W> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "panel_embedding"
    }

    fn plan(&self, _: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        let [_, length] = shapes.of("out")?;
        Ok([1, length.clamp(1, LONGEST_PIECE)])
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<'_, B>) -> Result<()> {
        let (panels, indices) = (pipe.input::<W>("b")?, pipe.indices("indices")?);
        let ([_, length, width], [rows]) = (panels.shape()?, indices.shape()?);
        pipe.require("the width of a panel", width, Comparison::Greater, 0)?;
        let count = pipe.scalar("count", self.count)?;
        let out = pipe.cast_out::<f32>("out", tile)?;
        out.require_shape(pipe, &[rows, length])?;
        let queue = pipe.queue::<W, VecIn>("column", tile);

        pipe.for_tiles(out.blocks(tile), |core, block| {
            let index = indices.read(core, [block.rows().start()]);
            core.require("an index", index, Comparison::Less, count);
            let columns = panels.across([2, 1], [index / width]);
            let values = core.fetch(&queue, columns.row(index % width).cols(block.cols()));
            out.store(core, block, values.expr());
            core.free(values)
        })
    }
}
