//! Rows of a quantised table, picked by index.

use std::marker::PhantomData;

use tilepipe_tile::expr::Comparison::{GreaterOrEqual, Less};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{CodeFormat, Dequantize, QuantizedInput};

/// Row `n` of `out`, `[N, D]`, is column `indices[n]` of a [`QuantizedInput`] of `[D, V]`.
///
/// `indices`, `[N]`, is `i32` or `i64`. One outside `0..V` is a fault.
#[derive(Clone, Copy, Debug)]
pub struct QuantizedEmbedding<T> {
    format: CodeFormat,
    count: usize,
    element: PhantomData<T>,
}

impl<T: Float> QuantizedEmbedding<T> {
    /// For a table of `count` embeddings.
    pub fn new(format: CodeFormat, count: usize) -> Self {
        let element = PhantomData;
        Self {
            format,
            count,
            element,
        }
    }
}

impl<T: Float> Kernel for QuantizedEmbedding<T> {
    /// The part of a row that is widened at a time.
    type Plan = usize;

    fn name(&self) -> &str {
        "embedding_quantized"
    }

    fn plan(&self, _: &Chip, shapes: &Shapes) -> Result<usize> {
        Ok(shapes.of::<2>("out")?[1].min(1024))
    }

    fn run<B: Backend>(&self, &step: &usize, pipe: &Pipe<B>) -> Result<()> {
        let (indices, out) = (pipe.indices("indices")?, pipe.output::<T>("out")?);
        let ([rows], [_, width]) = (indices.shape()?, out.shape()?);
        pipe.require_shape(&out, &[rows, width])?;
        let table = QuantizedInput::declare(pipe, self.format, [width, self.count.into()])?;
        let dequantize = Dequantize::new(pipe, table, [1, step]);
        let queue = pipe.queue::<T, VecOut>("out", dequantize.tile());
        pipe.for_tiles(out.blocks(dequantize.tile()), |core, block| {
            let index = indices.read(core, [block.rows().start()]);
            core.require("an index", index, GreaterOrEqual, 0);
            core.require("an index", index, Less, self.count);
            core.store_with(&queue, out.tile(block), |tile| {
                dequantize.fill(core, tile, [Span::new(index, 1), block.cols()])
            })
        })
    }
}
