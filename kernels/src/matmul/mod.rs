//! Matrix multiplication, with a fused bias, activation and residual.

mod bias;
mod factors;
mod groups;
mod int8;
mod mixed;
mod multiplier;
mod pack;
mod quantized;
mod schedule;
mod small;
mod split_k;
mod tiling;

use std::marker::PhantomData;

pub use factors::WeightLayout;
pub use int8::MatmulInt8;
pub use pack::PackPanels;
pub use quantized::MatmulQuantized;
pub use split_k::SplitKMatmul;
use tilepipe_tile::expr::PerCol;
use tilepipe_tile::prelude::*;
use tiling::MatmulPlan;
pub use tiling::MatmulTiling;

use self::bias::CubeBias;
use self::factors::Factors;
use self::groups::Groups;
use self::mixed::MixedProduct;
use self::multiplier::Multiplier;
use self::schedule::Schedule;
use self::tiling::Route;
use crate::Activation;
use crate::epilogue::Epilogue;

/// `out = activation(a · b + bias) + residual`, summed in `f32`.
///
/// | Tensor | Type | Shape |
/// |---|---|---|
/// | `a` | `A` | `[.., M, K]`, or `[.., K, M]` if [transposed](Self::transpose_a) |
/// | `b` | `W` | as its [`WeightLayout`] says |
/// | `bias`, optional | `T` | `[N]` |
/// | `residual`, optional, and `out` | `T` | `[.., M, N]` |
///
/// The leading axes of `a` and `b` broadcast to those of `out`.
#[derive(Clone, Copy, Debug)]
pub struct Matmul<T, W = T, A = T> {
    transpose_a: bool,
    layout: WeightLayout,
    activation: Activation,
    tiling: Option<MatmulTiling>,
    is_grouped: bool,
    rounds_activations: bool,
    elements: PhantomData<(T, W, A)>,
}

impl<T: Float, W: Float, A: Float> Default for Matmul<T, W, A> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Float, W: Float, A: Float> Matmul<T, W, A> {
    /// A plain product.
    pub fn new() -> Self {
        Self {
            transpose_a: false,
            layout: WeightLayout::Plain,
            activation: Activation::None,
            tiling: None,
            is_grouped: false,
            rounds_activations: false,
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

    /// Says whether each group of rows has a matrix of its own. `a` and `out` then have two axes, `b`
    /// holds `E` matrices, and the bias is `[E, 1, N]`.
    ///
    /// Group `e` is the rows `starts[e]..starts[e + 1]`, for an input `starts` of `i32` or `i64`,
    /// `[E + 1]`. It is a fault unless they begin at 0, never fall, and end within `a`. Rows after
    /// the last group are 0.
    #[must_use]
    pub fn grouped(self, is_grouped: bool) -> Self {
        Self { is_grouped, ..self }
    }

    /// Says whether an `a` of `f32` may be rounded for a `b` of `bf16`, on a chip where
    /// [that is faster](Chip::has_fast_bf16).
    #[must_use]
    pub fn round_activations(self, rounds_activations: bool) -> Self {
        Self {
            rounds_activations,
            ..self
        }
    }

    /// The type in which the cube gets `a`.
    fn left_type(&self, chip: &Chip) -> DType {
        let rounds = Self::CAN_ROUND && self.rounds_activations && chip.has_fast_bf16();
        if rounds { W::DTYPE } else { A::DTYPE }
    }

    const CAN_ROUND: bool = matches!((A::DTYPE, W::DTYPE), (DType::F32, DType::Bf16));

    /// The kernel for factors of other types. Kernels that convert theirs share its code.
    fn with_factors<L, R>(&self) -> Matmul<T, R, L> {
        Matmul {
            transpose_a: self.transpose_a,
            layout: self.layout,
            activation: self.activation,
            tiling: self.tiling,
            is_grouped: self.is_grouped,
            rounds_activations: false,
            elements: PhantomData,
        }
    }

    fn multiply<B: Backend>(
        &self,
        plan: &MatmulPlan,
        pipe: &Pipe<B>,
        a: Global<B, A>,
        b: Global<B, W>,
    ) -> Result<()> {
        let out = pipe.output::<T>("out")?;
        let is_packed = self.layout == WeightLayout::Panels;
        let groups = self
            .is_grouped
            .then(|| Groups::declare(pipe, plan, &out, is_packed));
        let groups = groups.transpose()?;
        let count = groups.map(|groups| groups.count);
        let (a, b) = ((a, self.transpose_a), (b, self.layout));
        let factors = Factors::with_groups(pipe, a, b, &out, count)?;
        plan.require_route(pipe, factors.inner())?;
        let (addends, blocks) = Schedule::with_addends(pipe, plan, groups, &out, factors.inner())?;
        let band_tile @ [_, cols] = plan.band_tile();
        let new_epilogue = || Epilogue::new(pipe, band_tile, self.activation, PerCol, &addends);

        match plan.route {
            Route::Cube => {
                let multiplier = Multiplier::declare(pipe, plan, factors)?;
                let cube_bias = addends.bias.map(|bias| CubeBias::new(pipe, bias, cols));
                pipe.cube_phase(blocks.tasks(), |cube| {
                    blocks.run(cube, |cube, block| {
                        let bias = cube_bias.as_ref().map(|it| it.fetch(cube, block));
                        let sums = multiplier.sums(cube, block, bias.as_ref().map(Tile::view));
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
                    (MixedProduct::declare(pipe, plan, factors)?, new_epilogue());
                product.run(pipe, blocks, |vector, band, sums| {
                    epilogue.store_block(vector, &out, band, sums)
                })
            }
            Route::Vector => without_inner_axis(pipe, band_tile, &blocks, &new_epilogue(), &out),
        }
    }
}

/// A phase for an inner length of 0, which leaves only the epilogue.
fn without_inner_axis<B: Backend, T: Float>(
    pipe: &Pipe<B>,
    band_tile: [usize; 2],
    blocks: &Schedule<B>,
    epilogue: &Epilogue<B, T, PerCol>,
    out: &Global<B, T, Write>,
) -> Result<()> {
    let zeros = pipe.scratch::<f32>("sums", band_tile);
    pipe.vector_phase(blocks.tasks(), |vector| {
        blocks.run(vector, |vector, block| {
            vector.for_each(block.rows().tiles(band_tile[0]), |vector, rows| {
                let band = block.with_rows(rows);
                let sums = vector.set(zeros.corner(band.shape()), 0.0);
                epilogue.store_block(vector, out, band, sums);
            })
        })
    })
}

impl<T: Float, W: Float, A: Float> Kernel for Matmul<T, W, A> {
    type Plan = MatmulPlan;

    /// Each layout has its own name, as in BLAS, since square factors fit them all.
    fn name(&self) -> &str {
        match (self.transpose_a, self.layout) {
            (false, WeightLayout::Plain) if self.is_grouped => "grouped_matmul",
            (false, WeightLayout::Transposed) if self.is_grouped => "grouped_matmul_nt",
            (false, WeightLayout::Panels) if self.is_grouped => "grouped_matmul_packed",
            (false, WeightLayout::Plain) => "matmul",
            (false, WeightLayout::Transposed) => "matmul_nt",
            (false, WeightLayout::Panels) => "matmul_packed",
            (true, WeightLayout::Plain) => "matmul_tn",
            (true, WeightLayout::Transposed) => "matmul_tt",
            (true, WeightLayout::Panels) => "matmul_t_packed",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<MatmulPlan> {
        let mut plan = MatmulPlan::new(self, self.left_type(chip), chip, shapes)?;
        plan.small = self.plan_small(chip, shapes);
        Ok(plan)
    }

    fn run<B: Backend>(&self, plan: &MatmulPlan, pipe: &Pipe<B>) -> Result<()> {
        if let Some(small) = plan.small {
            return self.multiply_small(small, pipe);
        }
        let (a, b) = (pipe.input::<A>("a")?, pipe.input::<W>("b")?);
        if Self::CAN_ROUND && self.left_type(pipe.chip()) == W::DTYPE {
            let a = converted(pipe, "converted_a", a)?;
            self.with_factors::<W, W>().multiply(plan, pipe, a, b)
        } else if W::DTYPE == A::DTYPE || pipe.chip().multiplies(A::DTYPE, W::DTYPE) {
            self.multiply(plan, pipe, a, b)
        } else {
            let b = converted(pipe, "converted_b", b)?;
            self.with_factors::<A, A>().multiply(plan, pipe, a, b)
        }
    }
}

/// A phase in which the vector cores convert `factor` into the workspace `name`.
fn converted<B: Backend, From: Float, To: Float>(
    pipe: &Pipe<B>,
    name: &'static str,
    factor: Global<B, From>,
) -> Result<Global<B, To>> {
    // On a chip the queues last for the whole kernel, and so must leave room for the epilogue's.
    let tile = if pipe.chip().is_cpu() {
        [16, 2048]
    } else {
        [8, 256]
    };
    let (converted, destination) = pipe.workspace::<To>(name, factor.extents())?.split();
    let input = pipe.queue::<From, VecIn>("factor", tile);
    let output = pipe.queue::<To, VecOut>("converted", tile);
    pipe.for_tiles(factor.blocks(tile), |core, block| {
        let factor = core.fetch(&input, factor.tile(block));
        core.store(&output, destination.tile(block), &factor);
        core.free(factor)
    })?;
    Ok(converted)
}
