//! Matrix multiplication, with a fused bias, activation and residual.

mod bias;
mod factors;
mod int8;
mod mixed;
mod pack;
mod small;
mod split_k;
mod tiling;

use std::marker::PhantomData;

pub use factors::WeightLayout;
pub use int8::MatmulInt8;
pub use pack::PackPanels;
pub use split_k::SplitKMatmul;
use tilepipe_tile::Readable;
use tilepipe_tile::expr::PerCol;
use tilepipe_tile::prelude::*;
use tiling::MatmulPlan;
pub use tiling::MatmulTiling;

use self::bias::CubeBias;
use self::factors::Factors;
use self::mixed::MixedProduct;
use self::tiling::Route;
use crate::Activation;
use crate::epilogue::{Addends, Epilogue};

/// `out = activation(a · b + bias) + residual`, summed in `f32`.
///
/// | Tensor | Type | Shape |
/// |---|---|---|
/// | `a` | `T` | `[.., M, K]`, or `[.., K, M]` if [transposed](Self::transpose_a) |
/// | `b` | `W` | as its [`WeightLayout`] says |
/// | `bias`, optional | `T` | `[N]` |
/// | `residual`, optional, and `out` | `T` | `[.., M, N]` |
///
/// The leading axes of `a` and `b` broadcast to those of `out`.
#[derive(Clone, Copy, Debug)]
pub struct Matmul<T, W = T> {
    transpose_a: bool,
    layout: WeightLayout,
    activation: Activation,
    tiling: Option<MatmulTiling>,
    elements: PhantomData<(T, W)>,
}

impl<T: Float, W: Float> Default for Matmul<T, W> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Float, W: Float> Matmul<T, W> {
    /// A plain product.
    pub fn new() -> Self {
        Self {
            transpose_a: false,
            layout: WeightLayout::Plain,
            activation: Activation::None,
            tiling: None,
            elements: PhantomData,
        }
    }

    /// Says whether `a` is stored as `[.., K, M]`.
    #[must_use]
    pub fn transpose_a(self, transpose_a: bool) -> Self {
        Self {
            transpose_a,
            ..self
        }
    }

    /// Says how `b` is stored.
    #[must_use]
    pub fn layout(self, layout: WeightLayout) -> Self {
        Self { layout, ..self }
    }

    /// Applies `activation` after the bias.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Uses exactly these tiles, instead of choosing them.
    #[must_use]
    pub fn tiling(self, tiling: MatmulTiling) -> Self {
        Self {
            tiling: Some(tiling),
            ..self
        }
    }

    fn multiply<B: Backend, R: Float, A: Readable>(
        &self,
        plan: &MatmulPlan,
        pipe: &Pipe<B>,
        b: Global<B, R, A>,
    ) -> Result<()> {
        let (a, out) = (pipe.input::<T>("a")?, pipe.output::<T>("out")?);
        let factors = Factors::new(pipe, (a, self.transpose_a), (b, self.layout), &out)?;
        let addends = Addends::<B, T>::declare(pipe, out.matrix_shape()[1], out.extents())?;
        plan.require_route(pipe, factors.inner())?;

        let blocks = plan.blocks(pipe, &out, factors.inner());
        let band_tile @ [_, cols] = plan.band_tile();
        let new_epilogue = || Epilogue::new(pipe, band_tile, self.activation, PerCol, &addends);

        let inner = Span::new(0, factors.inner());
        match plan.route {
            Route::Cube => {
                let k_loop = factors.k_loop(pipe, plan.tiling);
                let cube_bias = addends.bias.map(|bias| CubeBias::new(pipe, bias, cols));
                pipe.cube_phase(blocks.count(), |cube| {
                    cube.for_tiles(blocks, |cube, block| {
                        let bias = cube_bias.as_ref().map(|it| it.fetch(cube, block.cols()));
                        let start = bias.as_ref().map_or(Start::zero(), Start::bias);
                        let (a, b) = factors.operands(block, inner);
                        let sums = k_loop.product(cube, a, b, start);
                        match self.activation {
                            Activation::Relu => cube.copy_relu(out.tile(block), &sums),
                            _ => cube.copy(out.tile(block), &sums),
                        }
                        cube.free((bias, sums))
                    })
                })
            }
            Route::Mixed => {
                let (product, epilogue) =
                    (MixedProduct::declare(pipe, plan, factors), new_epilogue());
                product.run(pipe, blocks, |vector, band, sums| {
                    epilogue.store_block(vector, &out, band, sums)
                })
            }
            Route::Vector => {
                let zeros = pipe.scratch::<f32>("sums", band_tile);
                let epilogue = new_epilogue();
                let blocks = out.blocks(band_tile);
                pipe.vector_phase(blocks.count(), |vector| {
                    vector.for_tiles(blocks, |vector, block| {
                        let sums = vector.set(zeros.corner(block.shape()), 0.0);
                        epilogue.store_block(vector, &out, block, sums);
                    })
                })
            }
        }
    }
}

impl<T: Float, W: Float> Kernel for Matmul<T, W> {
    type Plan = MatmulPlan;

    /// Each layout has its own name, as in BLAS, since square factors fit them all.
    fn name(&self) -> &str {
        match (self.transpose_a, self.layout) {
            (false, WeightLayout::Plain) => "matmul",
            (false, WeightLayout::Transposed) => "matmul_nt",
            (false, WeightLayout::Panels) => "matmul_packed",
            (true, WeightLayout::Plain) => "matmul_tn",
            (true, WeightLayout::Transposed) => "matmul_tt",
            (true, WeightLayout::Panels) => "matmul_t_packed",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<MatmulPlan> {
        let mut plan = MatmulPlan::new(self, T::DTYPE, chip, shapes)?;
        plan.small = self.plan_small(chip, shapes);
        Ok(plan)
    }

    fn run<B: Backend>(&self, plan: &MatmulPlan, pipe: &Pipe<B>) -> Result<()> {
        if let Some(small) = plan.small {
            return self.multiply_small(small, pipe);
        }
        let b = pipe.input::<W>("b")?;
        if W::DTYPE == T::DTYPE || pipe.chip().multiplies(T::DTYPE, W::DTYPE) {
            self.multiply(plan, pipe, b)
        } else {
            self.multiply(plan, pipe, converted::<B, W, T>(pipe, b)?)
        }
    }
}

/// A phase in which the vector cores convert `weights`, for a cube that needs operands of one type.
fn converted<B: Backend, W: Float, T: Float>(
    pipe: &Pipe<B>,
    weights: Global<B, W>,
) -> Result<Global<B, T, ReadWrite>> {
    // The queues last for the whole kernel, and so must leave room for the epilogue's.
    const TILE: [usize; 2] = [8, 256];
    let converted = pipe.workspace::<T>("converted_b", weights.extents())?;
    let input = pipe.queue::<W, VecIn>("weights", TILE);
    let output = pipe.queue::<T, VecOut>("converted", TILE);
    pipe.for_tiles(weights.blocks(TILE), |core, block| {
        let weights = core.fetch(&input, weights.tile(block));
        core.store(&output, converted.tile(block), &weights);
        core.free(weights)
    })?;
    Ok(converted)
}
