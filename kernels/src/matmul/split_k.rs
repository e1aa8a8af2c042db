//! A product whose inner axis is shared among cores.

use std::marker::PhantomData;

use tilepipe_tile::prelude::*;

use super::factors::{Factors, swapped_if};
use super::{MatmulTiling, WeightLayout};

/// `out = a · b` for a small output and a long inner axis, which would leave most cores idle.
///
/// Each core multiplies a part of the inner axis, and adds its sums to `out` atomically. Their
/// order is not fixed, so the last bits vary between runs. `a` and `b` are as for
/// [`Matmul`](super::Matmul); `out` is always `f32`, so that no partial sum is rounded.
#[derive(Clone, Copy, Debug, Default)]
pub struct SplitKMatmul<T> {
    parts: usize,
    transpose_a: bool,
    transpose_b: bool,
    tiling: Option<MatmulTiling>,
    element: PhantomData<T>,
}

impl<T: Float> SplitKMatmul<T> {
    /// Cuts the inner axis into at most `parts` parts, which counts as at least 1.
    pub fn new(parts: usize) -> Self {
        Self {
            parts,
            ..Self::default()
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

    /// Says whether `b` is stored as `[.., N, K]`.
    #[must_use]
    pub fn transpose_b(self, transpose_b: bool) -> Self {
        Self {
            transpose_b,
            ..self
        }
    }

    /// Uses exactly these tiles, instead of choosing them.
    #[must_use]
    pub fn tiling(self, tiling: MatmulTiling) -> Self {
        Self {
            tiling: Some(tiling),
            ..self
        }
    }

    fn layout(&self) -> WeightLayout {
        if self.transpose_b {
            WeightLayout::Transposed
        } else {
            WeightLayout::Plain
        }
    }
}

impl<T: Float> Kernel for SplitKMatmul<T> {
    type Plan = MatmulTiling;

    fn name(&self) -> &str {
        match (self.transpose_a, self.transpose_b) {
            (false, false) => "split_k_matmul",
            (false, true) => "split_k_matmul_nt",
            (true, false) => "split_k_matmul_tn",
            (true, true) => "split_k_matmul_tt",
        }
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<MatmulTiling> {
        let [rows, cols] = shapes.get("out")?.matrix();
        let inner = swapped_if(self.transpose_a, shapes.get("a")?.matrix())[1];
        let (parts, shape) = (self.parts.max(1), [rows, inner, cols]);
        let choose =
            || MatmulTiling::choose(chip, T::DTYPE, parts, shape, self.layout(), usize::MAX);
        Ok(self.tiling.unwrap_or_else(choose))
    }

    fn run<B: Backend>(&self, &tiling: &MatmulTiling, pipe: &Pipe<B>) -> Result<()> {
        let (a, b) = (pipe.input::<T>("a")?, pipe.input::<T>("b")?);
        let out = pipe.output::<f32>("out")?;
        let factors = Factors::new(pipe, (a, self.transpose_a), (b, self.layout()), &out)?;
        let [rows, _, cols] = tiling.shape();

        let band = pipe.chip().elementwise_tile(cols, 2 * size_of::<f32>());
        let zeros = pipe.queue::<f32, VecOut>("zeros", band);
        pipe.for_tiles(out.blocks(band), |vector, band| {
            vector.store(&zeros, out.tile(band), 0.0)
        })?;

        let k_loop = factors.k_loop(pipe, tiling);
        let blocks = out.blocks([rows, cols]);
        let parts = factors
            .inner()
            .tiles(factors.inner().div_ceil(self.parts.max(1)));
        let tasks = blocks.count() * parts.count();
        pipe.cube_phase(tasks, |cube| {
            cube.for_tiles(tasks, |cube, task| {
                let (block, part) = (
                    blocks.get(task / parts.count()),
                    parts.get(task % parts.count()),
                );
                let (a, b) = factors.operands(block, part);
                let sums = k_loop.product(cube, a, b, Start::zero());
                cube.atomically(Atomic::Add, |cube| cube.copy(out.tile(block), &sums));
                cube.free(sums)
            })
        })
    }
}
