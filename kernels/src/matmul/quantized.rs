//! A product of floats and weights that are stored as codes with scales.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{CodeFormat, QuantizedInput, QuantizedLoop};

use super::groups::Groups;
use super::mixed::Handover;
use super::schedule::Schedule;
use super::tiling::{MatmulPlan, Route};
use super::{Matmul, MatmulTiling, without_inner_axis};
use crate::Activation;
use crate::epilogue::Epilogue;

/// `out = activation(a · w + bias) + residual`, where `w` is a [`QuantizedInput`].
///
/// | Tensor | Type | Shape |
/// |---|---|---|
/// | `a` | `T` | `[M, K]` |
/// | `codes`, `scales`, and `zeros`, optional | | those of a `[K, N]` matrix |
/// | `bias`, optional | `T` | `[N]` |
/// | `residual`, optional, and `out` | `T` | `[M, N]` |
#[derive(Clone, Copy, Debug)]
pub struct MatmulQuantized<T> {
    options: Matmul<T>,
    format: CodeFormat,
}

impl<T: Float> MatmulQuantized<T> {
    /// A plain product with codes of this `format`.
    pub fn new(format: CodeFormat) -> Self {
        let options = Matmul::new();
        Self { options, format }
    }

    fn with(self, options: Matmul<T>) -> Self {
        Self { options, ..self }
    }

    /// Applies `activation` after the bias.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        self.with(self.options.activation(activation))
    }

    /// Uses these tiles, instead of choosing them. A CPU ignores their inner length.
    #[must_use]
    pub fn tiling(self, tiling: MatmulTiling) -> Self {
        self.with(self.options.tiling(tiling))
    }

    /// As for [`Matmul::grouped`]. The `E` matrices lie side by side in one of `[K, E·N]`.
    #[must_use]
    pub fn grouped(self, is_grouped: bool) -> Self {
        self.with(self.options.grouped(is_grouped))
    }

    /// Says whether `a` may be [rounded to 8 bits](QuantizedLoop::round_activations).
    #[must_use]
    pub fn round_activations(self, may_round: bool) -> Self {
        self.with(self.options.round_activations(may_round))
    }
}

impl<T: Float> Kernel for MatmulQuantized<T> {
    type Plan = MatmulPlan;

    fn name(&self) -> &str {
        match self.options.is_grouped {
            true => "grouped_matmul_quantized",
            false => "matmul_quantized",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<MatmulPlan> {
        let ([rows, inner], [_, cols]) = (shapes.of("a")?, shapes.of("out")?);
        let matrices = match self.options.is_grouped {
            true => shapes.of::<1>("starts")?[0]
                .saturating_sub(1)
                .min(rows)
                .max(1),
            false => 1,
        };
        let [height, step, width] = match self.options.tiling {
            Some(tiling) => tiling.shape(),
            None if chip.is_cpu() => cpu_tile(chip, matrices, [rows, inner, cols]),
            None => chip_tile(chip, T::DTYPE, matrices, [rows, cols]),
        };
        let tiling = MatmulTiling::new([height, if chip.is_cpu() { inner } else { step }, width]);
        MatmulPlan::new(&self.options.tiling(tiling), T::DTYPE, chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &MatmulPlan, pipe: &Pipe<B>) -> Result<()> {
        let (a, out) = (pipe.input::<T>("a")?, pipe.output::<T>("out")?);
        let ([rows, cols], [_, inner]) = (out.shape()?, a.shape()?);
        pipe.require_shape(&a, &[rows, inner])?;
        plan.require_route(pipe, inner)?;
        let groups = (self.options.is_grouped).then(|| Groups::declare(pipe, plan, &out, false));
        let groups = groups.transpose()?;
        let all_cols = groups.map_or(cols, |groups| groups.count * cols);
        let weights = QuantizedInput::declare(pipe, self.format, [inner, all_cols])?;
        let (addends, blocks) = Schedule::with_addends(pipe, plan, groups, &out, inner)?;

        let tile @ [height, _, width] = plan.tiling.shape();
        // On a chip most of UB, and half of the event ids, go to widening the weights.
        let band = (pipe.chip().limit(Memory::Ub)).map_or(height, |ub| ub / 40 / 4 / width);
        let band_tile = [band.clamp(1, height), width];
        let activation = self.options.activation;
        let epilogue = Epilogue::with_buffers(pipe, (1, band_tile), activation, PerCol, &addends);
        if plan.route == Route::Vector {
            return without_inner_axis(pipe, band_tile, &blocks, &epilogue, &out);
        }
        let product = QuantizedLoop::<B, T>::new(pipe, weights, tile);
        let product = product.round_activations(self.options.rounds_activations);
        let handover = Handover::declare(pipe, [height, width], Buffers::single(band_tile));
        pipe.mixed_phase(blocks.tasks(), |core| {
            blocks.run(core, |core, block| {
                let own = Span::new(block.matrix() * cols, cols);
                let sums = product.product(core, a.rows(block.rows()), own.slice(block.cols()));
                core.cube(|cube| handover.send(cube, sums));
                handover.receive(core, block, &|vector, band, sums| {
                    epilogue.store_block(vector, &out, band, sums)
                })
            })
        })
    }
}

/// Wide tiles of few rows, so that each row is rounded by one task and then stays in cache.
fn cpu_tile(chip: &Chip, matrices: usize, [rows, inner, cols]: [usize; 3]) -> [usize; 3] {
    /// Enough arithmetic to hide the time that fetching the weights takes.
    const ROWS: usize = 24;
    /// A multiple of the columns that any instruction set takes at a time.
    const COLS: usize = 64;
    /// Multiply-adds, with at least four rows counted, that are worth a thread.
    const THREAD_WORK: usize = 1 << 19;
    /// Those that are worth a further task on a thread.
    const TASK_WORK: usize = 1 << 23;
    let height = if rows <= 2 * ROWS { rows.max(1) } else { ROWS };
    let work = [inner, cols]
        .into_iter()
        .fold(rows.max(4 * matrices), usize::saturating_mul);
    let cores = chip.host_cores().min(work / THREAD_WORK).max(1);
    let tasks = cores * (work / cores / TASK_WORK).clamp(1, 8);
    let fitting = (chip.core_cache() / 4 / size_of::<f32>() / height).max(COLS);
    let bands = rows.div_ceil(height).max(matrices);
    let across = match bands {
        1 => tasks.max(cols.div_ceil(fitting)).next_multiple_of(cores),
        _ => tasks.div_ceil(bands).max(cols.div_ceil(fitting)),
    };
    [
        height,
        inner,
        cols.div_ceil(across).max(1).next_multiple_of(COLS),
    ]
}

/// The cube's largest tile, but narrower if that gives more cores a share of the widening.
fn chip_tile(chip: &Chip, dtype: DType, matrices: usize, [rows, cols]: [usize; 2]) -> [usize; 3] {
    let [height, step, widest] = MatmulTiling::for_cube(chip, dtype).shape();
    let across = (chip.cube_cores() / rows.div_ceil(height).max(matrices)).max(1);
    let width = cols
        .div_ceil(across)
        .max(1)
        .next_multiple_of(chip.fractal_side());
    [height, step, width.min(widest)]
}
