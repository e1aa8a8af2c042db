//! The largest values of each row, and where they are.

mod long_rows;

use std::marker::PhantomData;

use long_rows::LongRows;
use tilepipe_tile::expr::{Comparison, PerRow};
use tilepipe_tile::prelude::*;

/// The longest row that a chip sorts at once.
const LONGEST: usize = 4096;

/// The hardware sorts runs of this many.
const RUN: usize = 32;

/// The `k` largest values of each row of `x` `[.., N]`, largest first, in `out` `[.., k]`, and their
/// columns in `indices`, which holds `i32`.
///
/// NaN is the largest, -0 equals 0, and of equal values the lower index comes first.
#[derive(Clone, Copy, Debug, Default)]
pub struct TopK<T>(PhantomData<T>);

/// The plan of [`TopK`].
#[derive(Clone, Copy, Debug)]
pub enum TopKPlan {
    /// A tile holds whole rows, of which at most `kept` columns are wanted.
    WholeRows { tile: [usize; 2], kept: usize },
    /// A row is merged piece by piece into the best so far.
    LongRows(LongRows),
}

/// The kernel's tensors.
struct Tensors<B: Backend, T> {
    x: Global<B, T>,
    out: Global<B, T, Write>,
    indices: Global<B, i32, Write>,
}

impl<T: Float> TopK<T> {
    /// The kernel.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Float> Kernel for TopK<T> {
    type Plan = TopKPlan;

    fn name(&self) -> &str {
        "top_k"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<TopKPlan> {
        let ([rows, cols], [_, k]) = (shapes.get("x")?.matrix(), shapes.get("out")?.matrix());
        if chip.is_cpu() {
            let tile = [(2 * LONGEST / cols.max(1)).max(1), cols.max(1)];
            return Ok(TopKPlan::WholeRows {
                tile,
                kept: k.max(1),
            });
        }
        let [width, kept] =
            [cols, k].map(|length| length.clamp(RUN, 2 * LONGEST).next_power_of_two());
        if width > LONGEST {
            return Ok(TopKPlan::LongRows(LongRows::new(cols, kept)));
        }
        // Sorting is slow enough that even a few rows are worth a core.
        let share = 1 << (rows / chip.vector_cores()).max(1).ilog2();
        let tile = [(LONGEST / width).min(share), width];
        Ok(TopKPlan::WholeRows { tile, kept })
    }

    fn run<B: Backend>(&self, plan: &TopKPlan, pipe: &Pipe<'_, B>) -> Result<()> {
        let x = pipe.input::<T>("x")?.streamed(true);
        let (out, indices) = (pipe.output("out")?, pipe.output("indices")?);
        let ([_, length], [_, k]) = (x.matrix_shape(), out.matrix_shape());
        let shape = [&x.extents()[..x.extents().len().saturating_sub(1)], &[k]].concat();
        pipe.require_shape(&out, &shape)?;
        pipe.require_shape(&indices, &shape)?;
        pipe.require("k", k, Comparison::LessOrEqual, length)?;
        pipe.require(
            "the length of a row",
            length,
            Comparison::LessOrEqual,
            i32::MAX,
        )?;
        let tensors = Tensors { x, out, indices };
        match *plan {
            TopKPlan::WholeRows { tile, kept } => tensors.whole_rows(pipe, tile, kept),
            TopKPlan::LongRows(plan) => tensors.long_rows(pipe, plan),
        }
    }
}

impl<B: Backend, T: Float> Tensors<B, T> {
    fn whole_rows(&self, pipe: &Pipe<'_, B>, tile: [usize; 2], kept: usize) -> Result<()> {
        let Self { x, out, indices } = self;
        let ([_, length], [_, k]) = (x.matrix_shape(), out.matrix_shape());
        pipe.require(
            "the length of a row",
            length,
            Comparison::LessOrEqual,
            tile[1],
        )?;
        pipe.require("k", k, Comparison::LessOrEqual, kept)?;
        let x_queue = pipe.queue::<T, VecIn>("x_queue", tile);
        let out_queue = pipe.queue::<T, VecOut>("out_queue", [tile[0], kept]);
        let index_queue = pipe.queue::<i32, VecOut>("index_queue", [tile[0], kept]);

        let blocks = out.row_blocks(tile[0]);
        let cores = pipe.cores_for(
            blocks.count(),
            x.element_count() + out.element_count() * RUN,
        );
        pipe.vector_phase(cores, |core| {
            core.for_tiles(blocks, |core, block| {
                let x = core.fetch(&x_queue, x.matrix(block.matrix()).rows(block.rows()));
                core.store_with(&out_queue, out.tile(block), |values| {
                    core.store_with(&index_queue, indices.tile(block), |indices| {
                        core.top_k(PerRow, k, (values, indices), &x);
                    })
                });
                core.free(x)
            })
        })
    }
}
