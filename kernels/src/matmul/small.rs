//! Batches of matrices that are too small to be worth the cube, many to a tile.

use tilepipe_tile::expr::PerCol;
use tilepipe_tile::prelude::*;

use super::{Matmul, WeightLayout};
use crate::epilogue::{Addends, Epilogue};

/// The most elements in the factors and the product together. Larger ones repay a tile's cost.
const LARGEST: usize = 12 << 10;

/// The same for products of up to these rows and columns, whose ragged edge would cost more to
/// pack than to multiply.
const LARGEST_THIN: (usize, [usize; 2]) = (128 << 10, [4, 128]);

/// The elements of a tile's three operands, with which they stay in the second-level cache.
const TILE_ELEMENTS: usize = 32 << 10;

/// Each task multiplies `pairs` pairs of matrices of `m × k` and `k × n`.
#[derive(Clone, Copy, Debug)]
pub(super) struct SmallMatrices {
    pairs: usize,
    shape: [usize; 3],
}

impl<T: Float, W: Float, A: Float> Matmul<T, W, A> {
    /// `None` unless both factors are plain batches of small matrices, and `chip` is a CPU: the
    /// vector unit of an AI Core needs three instructions for each step of the inner length.
    pub(super) fn plan_small(&self, chip: &Chip, shapes: &Shapes) -> Option<SmallMatrices> {
        let is_plain =
            !self.transpose_a && self.layout == WeightLayout::Plain && self.tiling.is_none();
        let (a_batch, &[m, k]) = shapes.find("a")?.shape().split_last_chunk()?;
        let (b_batch, &[_, n]) = shapes.find("b")?.shape().split_last_chunk()?;
        let (batch, [_, _]) = shapes.find("out")?.shape().split_last_chunk()?;
        let largest = match LARGEST_THIN {
            (largest, [rows, cols]) if m <= rows && n <= cols => largest,
            _ => LARGEST,
        };
        let is_short = [m, k, n].iter().all(|len| (1..=largest).contains(len));
        let elements = is_short.then(|| m * k + k * n + m * n)?;
        let is_small = elements <= largest;
        let is_batch = *batch.last()? > 1 && a_batch == batch && b_batch == batch;
        (is_plain && is_small && is_batch && chip.is_cpu()).then(|| SmallMatrices {
            pairs: (TILE_ELEMENTS / elements).max(1),
            shape: [m, k, n],
        })
    }

    pub(super) fn multiply_small<B: Backend>(
        &self,
        plan: SmallMatrices,
        pipe: &Pipe<B>,
    ) -> Result<()> {
        let SmallMatrices {
            pairs,
            shape: [m, k, n],
        } = plan;
        let out = pipe.output::<T>("out")?;
        let batch = &out.extents()[..out.extents().len().saturating_sub(2)];
        let shape = |matrix: [usize; 2]| [batch, &matrix.map(Int::from)].concat();
        pipe.require_shape(&out, &shape([m, n]))?;
        let a = pipe
            .copy_in::<A>("a", &shape([m, k]), [pairs * m, k])?
            .stacked_if(true)?;
        let b = pipe
            .copy_in::<W>("b", &shape([k, n]), [pairs * k, n])?
            .stacked_if(true)?;
        let mut addends: Addends<B, T> = Addends::declare(pipe, n.into(), out.extents())?;
        addends.residual = addends.residual.map(Global::stacked).transpose()?;
        let (out, tile) = (out.stacked()?, [pairs * m, n]);
        let sums = pipe.scratch::<f32>("sums", tile);
        let epilogue = Epilogue::new(pipe, tile, self.activation, PerCol, &addends);

        let blocks = out.blocks(tile);
        let cores = pipe.cores_for(
            blocks.count(),
            a.element_count() + b.element_count() + out.element_count(),
        );
        pipe.vector_phase(cores, |core| {
            core.for_tiles(blocks, |core, block| {
                let (first, count) = (block.rows().start() / m, block.rows().len() / m);
                let left = core.fetch(&a.queue, a.matrix(block.matrix()).rows(block.rows()));
                let inner = Span::new(first * k, count * k);
                let right = core.fetch(&b.queue, b.matrix(block.matrix()).rows(inner));
                let sums = core.multiply_matrices(count, &sums, &left, &right);
                core.free((left, right));
                epilogue.store_block(core, &out, block, sums);
            })
        })
    }
}
