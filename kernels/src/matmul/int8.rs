//! A product of `i8` codes, dequantised by row and by column.

use tilepipe_tile::expr::PerCol;
use tilepipe_tile::prelude::*;

use super::factors::Factors;
use super::mixed::MixedProduct;
use super::schedule::Schedule;
use super::tiling::{MatmulPlan, Route};
use super::{Matmul, MatmulTiling, WeightLayout};
use crate::Activation;
use crate::epilogue::{Addends, Epilogue};

/// `out = activation((a · b) * a_scale * b_scale + bias) + residual`, with exact integer sums.
///
/// | Tensor | Type | Shape |
/// |---|---|---|
/// | `a` and `b` | `i8` | as for [`Matmul`], with at most [`MOST_INNER`](Self::MOST_INNER) for `K` |
/// | `a_scale` | `f32` | `[M]` |
/// | `b_scale`, and `bias`, optional | `f32` | `[N]` |
/// | `residual`, optional, and `out` | `T` | `[.., M, N]` |
#[derive(Clone, Copy, Debug, Default)]
pub struct MatmulInt8<T: Float>(Matmul<T>);

impl<T: Float> MatmulInt8<T> {
    /// The longest inner length at which no sum can leave `i32`.
    pub const MOST_INNER: usize = i32::MAX as usize / (128 * 128);

    /// A plain product.
    pub fn new() -> Self {
        Self(Matmul::new())
    }

    /// Says whether `a` is stored as `[.., K, M]`.
    #[must_use]
    pub fn transpose_a(self, transpose_a: bool) -> Self {
        Self(self.0.transpose_a(transpose_a))
    }

    /// Says whether `b` is stored as `[.., N, K]`.
    #[must_use]
    pub fn transpose_b(self, transpose_b: bool) -> Self {
        Self(self.0.layout(if transpose_b {
            WeightLayout::Transposed
        } else {
            WeightLayout::Plain
        }))
    }

    /// Applies `activation` after the bias.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self(self.0.activation(activation))
    }

    /// Uses exactly these tiles, instead of choosing them.
    #[must_use]
    pub fn tiling(self, tiling: MatmulTiling) -> Self {
        Self(self.0.tiling(tiling))
    }
}

impl<T: Float> Kernel for MatmulInt8<T> {
    type Plan = MatmulPlan;

    fn name(&self) -> &str {
        match (
            self.0.transpose_a,
            self.0.layout == WeightLayout::Transposed,
        ) {
            (false, false) => "matmul_int8",
            (false, true) => "matmul_int8_nt",
            (true, false) => "matmul_int8_tn",
            (true, true) => "matmul_int8_tt",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<MatmulPlan> {
        MatmulPlan::new(&self.0, DType::I8, chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &MatmulPlan, pipe: &Pipe<B>) -> Result<()> {
        let (a, b) = (pipe.input::<i8>("a")?, pipe.input::<i8>("b")?);
        let out = pipe.output::<T>("out")?;
        let factors = Factors::new(pipe, (a, self.0.transpose_a), (b, self.0.layout), &out)?;
        let (inner, band_tile) = (factors.inner(), plan.band_tile());
        pipe.require(
            "the inner length",
            inner,
            Comparison::LessOrEqual,
            Self::MOST_INNER,
        )?;
        plan.require_route(pipe, inner)?;
        let dequantise = Dequantise::declare(&self.0, pipe, band_tile, out)?;
        if plan.route == Route::Vector {
            return pipe.for_tiles(out.blocks(band_tile), |vector, block| {
                dequantise.store(vector, block, 0.0.expr())
            });
        }
        let blocks = Schedule::Strips(plan.blocks(pipe, &out, factors.inner()));
        MixedProduct::declare(pipe, plan, factors)?.run(pipe, blocks, |vector, band, sums| {
            dequantise.store(vector, band, sums.to_float())
        })
    }
}

type Scales<B> = (Global<B, f32>, Queue<B, f32, VecIn>);

/// The vector side. Fixpipe could scale the columns, but it has no row scales, and drops bits.
struct Dequantise<B: Backend, T> {
    out: Global<B, T, Write>,
    /// Those of the rows, then of the columns.
    scales: [Scales<B>; 2],
    epilogue: Epilogue<B, T, PerCol, f32>,
}

impl<B: Backend, T: Float> Dequantise<B, T> {
    fn declare(
        options: &Matmul<T>,
        pipe: &Pipe<B>,
        tile: [usize; 2],
        out: Global<B, T, Write>,
    ) -> Result<Self> {
        let shape = out.matrix_shape();
        let addends = Addends::declare(pipe, shape[1], out.extents())?;
        // Each buffer of an input queue takes one of a vector core's eight event ids.
        let buffers = if addends.residual.is_some() { 1 } else { 2 };
        let scales = |name, axis: usize| -> Result<_> {
            let tensor = pipe.input(name)?;
            pipe.require_shape(&tensor, &[shape[axis]])?;
            Ok((
                tensor,
                pipe.queue(name, Buffers::new(buffers, [1, tile[axis]])),
            ))
        };
        let scales = [scales("a_scale", 0)?, scales("b_scale", 1)?];
        let epilogue = Epilogue::new(pipe, tile, options.activation, PerCol, &addends);
        Ok(Self {
            out,
            scales,
            epilogue,
        })
    }

    fn store(&self, vector: Core<B, Vector>, block: Block<B>, sums: impl FloatExpr<B>) {
        let fetch = |axis: usize, span| {
            let (tensor, queue) = &self.scales[axis];
            vector.fetch(queue, tensor.matrix(0).cols(span))
        };
        let (rows, cols) = (fetch(0, block.rows()), fetch(1, block.cols()));
        let value = sums.expr() * rows.per_row() * cols.per_col();
        self.epilogue.store_block(vector, &self.out, block, value);
        vector.free((rows, cols));
    }
}
