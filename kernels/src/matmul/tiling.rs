//! Tile sizes of a product, and which units compute it.

use tilepipe_tile::Blocks;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::prelude::*;

use super::factors::swapped_if;
use super::{Matmul, WeightLayout};
use crate::{Activation, epilogue};

/// The side of a fractal, to which a chip's cube pads every length.
const FRACTAL: usize = 16;
/// Columns that fill a CPU's widest register block.
const CPU_PANEL: usize = 64;
/// Multiply-adds below which another task costs a CPU more than it saves.
const CPU_TASK_WORK: usize = 1 << 21;
/// With this many rows or fewer, a product takes as long as reading `b`.
const CPU_MEMORY_BOUND_ROWS: usize = 16;
/// The tasks that a CPU gets even if that makes tiles smaller than its caches.
const CPU_TASKS: usize = 8;

/// The tiles of a [`Matmul`]. Each task computes `rows × cols` of the output, and takes `inner` of
/// the inner axis into L1 at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatmulTiling {
    rows: usize,
    inner: usize,
    cols: usize,
}

impl MatmulTiling {
    /// Tiles of `rows × inner` by `inner × cols`. Each length counts as at least 1.
    pub fn new([rows, inner, cols]: [usize; 3]) -> Self {
        Self {
            rows: rows.max(1),
            inner: inner.max(1),
            cols: cols.max(1),
        }
    }

    /// The rows, the inner length and the columns.
    pub fn shape(self) -> [usize; 3] {
        [self.rows, self.inner, self.cols]
    }

    /// The width of the [panels](WeightLayout::Panels) that `chip` reads fastest.
    pub fn panel_width(chip: &Chip) -> usize {
        if chip.is_cpu() {
            CPU_PANEL
        } else {
            Self::for_cube(chip, DType::F16).cols
        }
    }

    /// The largest tiles for operands of `dtype`: they fill L0C, and L1 twice over.
    pub(crate) fn for_cube(chip: &Chip, dtype: DType) -> Self {
        let sums = chip.capacity(Memory::L0C) / size_of::<f32>();
        let rows = floor_power_of_two(sums.isqrt());
        let cols = sums / rows;
        let inner =
            floor_power_of_two(chip.capacity(Memory::L1) / 2 / (rows + cols) / dtype.size());
        Self::new([rows, inner, cols])
    }

    /// Tiles whose sums stay in cache, halved until there are enough of them to share.
    pub(super) fn for_cpu(
        chip: &Chip,
        matrices: usize,
        [rows, inner, cols]: [usize; 3],
        widest: usize,
    ) -> Self {
        let sums = chip.capacity(Memory::L0C) / size_of::<f32>();
        let work = [matrices, inner, cols]
            .into_iter()
            .fold(rows.max(CPU_MEMORY_BOUND_ROWS), usize::saturating_mul);
        let wanted = (work / CPU_TASK_WORK).clamp(1, CPU_TASKS);
        let (mut down, mut across) = (1, 1);
        loop {
            let tile_rows = rows.div_ceil(down).max(1);
            let tile_cols = cols
                .div_ceil(across)
                .max(1)
                .next_multiple_of(CPU_PANEL)
                .min(widest);
            let tasks = matrices
                .saturating_mul(down)
                .saturating_mul(cols.div_ceil(tile_cols));
            let is_enough = tasks >= wanted && tile_rows.saturating_mul(tile_cols) <= sums;
            // Each band of rows packs `b` again, while a strip of columns only reads `a` again.
            if !is_enough
                && tile_cols > CPU_PANEL
                && tile_cols > tile_rows / 2
                && cols.div_ceil(across) <= widest
            {
                across *= 2;
            } else if !is_enough && tile_rows > CPU_MEMORY_BOUND_ROWS {
                down *= 2;
            } else {
                return Self::new([tile_rows, inner, tile_cols]);
            }
        }
    }
}

fn floor_power_of_two(value: usize) -> usize {
    1 << value.max(1).ilog2()
}

/// The units that a product runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// The cube alone, with its own bias and ReLU.
    Cube,
    /// The cube, then the vector cores for the epilogue.
    Mixed,
    /// The inner length is 0, which leaves only the epilogue.
    Vector,
}

/// The plan of a [`Matmul`].
#[derive(Clone, Copy, Debug)]
pub struct MatmulPlan {
    pub(super) tiling: MatmulTiling,
    pub(super) route: Route,
    /// The rows that a vector core finishes at a time.
    pub(super) epilogue_rows: usize,
    /// Whether the schedule may narrow the tiles, to give every core some.
    is_elastic: bool,
}

impl MatmulPlan {
    pub(super) fn new<T: Float, W: Float>(
        kernel: &Matmul<T, W>,
        chip: &Chip,
        shapes: &Shapes,
    ) -> Result<Self> {
        let out = shapes.get("out")?;
        let [rows, cols] = out.matrix();
        let inner = swapped_if(kernel.transpose_a, shapes.get("a")?.matrix())[1];
        let panel = match kernel.layout {
            WeightLayout::Panels => Some(shapes.of::<3>("b")?[2].max(1)),
            _ => None,
        };
        let widest = panel.unwrap_or(usize::MAX);
        let tiling = kernel.tiling.unwrap_or_else(|| {
            let tiling = if chip.is_cpu() {
                let matrices = out.shape().iter().rev().skip(2).product();
                MatmulTiling::for_cpu(chip, matrices, [rows, inner, cols], widest)
            } else {
                MatmulTiling::for_cube(chip, T::DTYPE)
            };
            MatmulTiling {
                cols: tiling.cols.min(widest),
                ..tiling
            }
        });
        if let Some(width) = panel.filter(|width| !width.is_multiple_of(tiling.cols)) {
            let (option, value) = ("the panel width".into(), width.to_string());
            let allowed = format!("a multiple of the tile width, {}", tiling.cols);
            return Err(ArgumentError::Option {
                option,
                value,
                allowed,
            }
            .into());
        }
        let has_bias_table = chip.is_cpu()
            || T::DTYPE != DType::Bf16
                && tiling.cols <= chip.capacity(Memory::Bias) / size_of::<f32>();
        let suits_cube = matches!(kernel.activation, Activation::None | Activation::Relu)
            && shapes.find("residual").is_none()
            && (shapes.find("bias").is_none() || has_bias_table);
        Ok(Self {
            tiling,
            route: match inner {
                0 => Route::Vector,
                _ if suits_cube => Route::Cube,
                _ => Route::Mixed,
            },
            epilogue_rows: epilogue::rows(chip, [tiling.rows, tiling.cols]),
            is_elastic: kernel.tiling.is_none() && !chip.is_cpu(),
        })
    }

    /// The schedule: the blocks of `out`. A small output, such as one row, is cut into narrower
    /// blocks until that would leave more of them than cores.
    pub(super) fn blocks<B: Backend, T: Float, A>(
        &self,
        pipe: &Pipe<B>,
        out: &Global<B, T, A>,
    ) -> Blocks<B> {
        let MatmulTiling { rows, cols, .. } = self.tiling;
        let (matrices, shape) = (out.matrix_count(), out.matrix_shape());
        let mut width = Int::from(cols);
        if self.is_elastic {
            let bands = matrices * shape[0].div_ceil(rows);
            let halves = std::iter::successors(Some(cols), |&cols| {
                cols.is_multiple_of(4 * FRACTAL).then_some(cols / 2)
            });
            for narrower in halves.skip(1) {
                let tasks = bands * shape[1].div_ceil(narrower);
                width = tasks.le(pipe.chip().cube_cores()).select(narrower, width);
            }
            width = pipe.named("block_cols", width);
        }
        Blocks::new(matrices, shape, (rows, width))
    }
}
