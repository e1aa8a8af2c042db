//! Batches of matrices that are too small to be worth the cube, many to a tile.

use tilepipe_tile::Blocks;
use tilepipe_tile::expr::PerCol;
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::CopyIn;

use super::{Matmul, WeightLayout};
use crate::Activation;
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
    /// Whether the sums are the result as they stand: `f32`, with no bias, activation or residual.
    is_bare: bool,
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
            is_bare: T::DTYPE == DType::F32
                && matches!(self.activation, Activation::None)
                && ["bias", "residual"]
                    .iter()
                    .all(|name| shapes.find(name).is_none()),
        })
    }

    pub(super) fn multiply_small<B: Backend>(
        &self,
        plan: SmallMatrices,
        pipe: &Pipe<B>,
    ) -> Result<()> {
        let tile = [plan.pairs * plan.shape[0], plan.shape[2]];
        if const { matches!(T::DTYPE, DType::F32) } && plan.is_bare {
            // A pass over such short rows would take as long as multiplying them.
            let out = pipe.copy_out::<f32>("out", tile)?;
            let pairs = Pairs::<B, A, W>::declare(pipe, plan, out.extents())?;
            let out = out.stacked_if(true)?;
            return pairs.for_blocks(pipe, out.blocks(tile), |core, block| {
                core.store_with(&out.queue, out.tile(block), |sums| {
                    pairs.multiply(core, block, sums.view())
                })
            });
        }
        let out = pipe.output::<T>("out")?;
        let pairs = Pairs::<B, A, W>::declare(pipe, plan, out.extents())?;
        let mut addends: Addends<B, T> = Addends::declare(pipe, tile[1].into(), out.extents())?;
        addends.residual = addends.residual.map(Global::stacked).transpose()?;
        let (out, sums) = (out.stacked()?, pipe.scratch::<f32>("sums", tile));
        let epilogue = Epilogue::new(pipe, tile, self.activation, PerCol, &addends);
        pairs.for_blocks(pipe, out.blocks(tile), |core, block| {
            let sums = sums.corner(block.shape());
            pairs.multiply(core, block, sums);
            epilogue.store_block(core, &out, block, sums);
        })
    }
}

/// The two factors, each with its matrices one under another.
struct Pairs<B: Backend, A, W> {
    a: CopyIn<B, A>,
    b: CopyIn<B, W>,
    shape: [usize; 3],
}

impl<B: Backend, A: Float, W: Float> Pairs<B, A, W> {
    /// Refuses the launch unless their products have the shape `out`.
    fn declare(pipe: &Pipe<B>, plan: SmallMatrices, out: &[Int<B>]) -> Result<Self> {
        let shape @ [m, k, n] = plan.shape;
        let (batch, matrix) = out.split_at(out.len().saturating_sub(2));
        for (&found, wanted) in matrix.iter().zip([m, n]) {
            pipe.require("a side of `out`", found, Comparison::Equal, wanted)?;
        }
        let extents = |matrix: [usize; 2]| [batch, &matrix.map(Int::from)].concat();
        let a = pipe.copy_in("a", &extents([m, k]), [plan.pairs * m, k])?;
        let b = pipe.copy_in("b", &extents([k, n]), [plan.pairs * k, n])?;
        let (a, b) = (a.stacked_if(true)?, b.stacked_if(true)?);
        Ok(Self { a, b, shape })
    }

    fn for_blocks(
        &self,
        pipe: &Pipe<B>,
        blocks: Blocks<B>,
        body: impl Fn(Core<B, Vector>, Block<B>) + Sync,
    ) -> Result<()> {
        let elements = self.a.element_count() + self.b.element_count() + blocks.element_count();
        let cores = pipe.cores_for(blocks.count(), elements);
        pipe.vector_phase(cores, |core| core.for_tiles(blocks, &body))
    }

    /// Sets `sums` to the products that `block` of the stacked output holds.
    fn multiply<P: InUb>(&self, core: Core<B, Vector>, block: Block<B>, sums: View<B, f32, P>) {
        let (Self { a, b, .. }, [m, k, _]) = (self, self.shape);
        let (first, count) = (block.rows().start() / m, block.rows().len() / m);
        let left = core.fetch(&a.queue, a.matrix(block.matrix()).rows(block.rows()));
        let inner = Span::new(first * k, count * k);
        let right = core.fetch(&b.queue, b.matrix(block.matrix()).rows(inner));
        core.multiply_matrices(count, sums, &left, &right);
        core.free((left, right));
    }
}
