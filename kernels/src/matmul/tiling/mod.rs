//! Tile sizes of a product, and which units compute it.

mod cpu;
mod cube;
mod quantized;
mod stagger;

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::prelude::*;

use self::cube::Narrowing;
pub(super) use self::cube::Strips;
pub(super) use self::stagger::Stagger;
use super::factors::swapped_if;
use super::small::SmallMatrices;
use super::{Matmul, WeightLayout};
use crate::{Activation, epilogue};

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
            cpu::NARROWEST.next_multiple_of(chip.multiply_block()[1])
        } else {
            Self::for_cube(chip, DType::F16).cols
        }
    }

    /// Tiles of at most `widest` columns, for `matrices` products of `shape` with operands of `dtype`.
    pub(super) fn choose(
        chip: &Chip,
        dtype: DType,
        matrices: usize,
        shape: [usize; 3],
        layout: WeightLayout,
        widest: usize,
    ) -> Self {
        let tiling = if chip.is_cpu() {
            Self::for_cpu(chip, matrices, shape, layout, widest)
        } else {
            Self::for_cube(chip, dtype)
        };
        Self::new([tiling.rows, tiling.inner, tiling.cols.min(widest)])
    }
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
    epilogue_rows: usize,
    narrowing: Narrowing,
    is_packed: bool,
    /// The width of a panel, if a tile spans several.
    pub(super) spanned_panel: Option<usize>,
    /// What the cube multiplies.
    dtype: DType,
    /// Replaces the rest for a batch of small matrices.
    pub(super) small: Option<SmallMatrices>,
}

impl MatmulPlan {
    /// What a vector core finishes at a time.
    pub(super) fn band_tile(&self) -> [usize; 2] {
        [self.epilogue_rows, self.tiling.cols]
    }

    /// Refuses a launch whose `inner` length is 0 if the plan's was not, or the reverse.
    pub(super) fn require_route<B: Backend>(&self, pipe: &Pipe<B>, inner: Int<B>) -> Result<()> {
        let comparison = match self.route {
            Route::Vector => Comparison::Equal,
            Route::Cube | Route::Mixed => Comparison::Greater,
        };
        pipe.require("the inner length", inner, comparison, 0)
    }

    /// For `kernel`, if the cube multiplies `dtype` for it.
    pub(super) fn new<T: Float, W: Float, A: Float>(
        kernel: &Matmul<T, W, A>,
        dtype: DType,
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
        let may_span = chip.is_cpu() && !kernel.transpose_a;
        let choose = |matrices, rows| {
            let shape = [rows, inner, cols];
            if let Some(width) = panel.filter(|_| may_span && rows <= cpu::SPANNING_ROWS) {
                return MatmulTiling::for_panels(chip, matrices, shape, width);
            }
            let widest = panel.unwrap_or(usize::MAX);
            MatmulTiling::choose(chip, dtype, matrices, shape, kernel.layout, widest)
        };
        let tiling = match kernel.tiling {
            Some(tiling) => tiling,
            None if kernel.is_grouped => {
                let [starts] = shapes.of("starts")?;
                let busy = starts.saturating_sub(1).min(rows).max(1);
                choose(busy, rows.div_ceil(busy)).for_groups(chip, rows)
            }
            None => choose(out.shape().iter().rev().skip(2).product(), rows),
        };
        let spanned_panel = panel.filter(|&width| kernel.tiling.is_none() && tiling.cols > width);
        let straddles =
            |width: &usize| spanned_panel.is_none() && !width.is_multiple_of(tiling.cols);
        if let Some(width) = panel.filter(straddles) {
            let (option, value) = ("the panel width".into(), width.to_string());
            let allowed = format!("a multiple of the tile width, {}", tiling.cols);
            return Err(ArgumentError::Option {
                option,
                value,
                allowed,
            }
            .into());
        }
        let suits_cube = matches!(kernel.activation, Activation::None | Activation::Relu)
            && shapes.find("residual").is_none()
            && (shapes.find("bias").is_none() || chip.takes_bias(T::DTYPE, tiling.cols));
        Ok(Self {
            tiling,
            dtype,
            is_packed: panel.is_some(),
            spanned_panel,
            small: None,
            route: match inner {
                0 => Route::Vector,
                _ if suits_cube => Route::Cube,
                _ => Route::Mixed,
            },
            epilogue_rows: epilogue::rows(chip, [tiling.rows, tiling.cols]),
            narrowing: match panel {
                _ if kernel.tiling.is_some() || chip.steals_tasks() => Narrowing::Never,
                Some(_) => Narrowing::ByHalves,
                None => Narrowing::Freely,
            },
        })
    }
}
