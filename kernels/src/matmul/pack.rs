//! Rearranging weights once, so that every later product reads them in order.

use std::marker::PhantomData;

use tilepipe_tile::expr::Comparison;
use tilepipe_tile::prelude::*;

use super::factors::swapped_if;

/// Copies `weights`, `[K, N]` or `[N, K]`, to `out` as [panels](super::WeightLayout::Panels) of any
/// width, with zeros beyond column `N`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PackPanels<T> {
    is_transposed: bool,
    element: PhantomData<T>,
}

impl<T: Float> PackPanels<T> {
    /// The kernel for weights of `[K, N]`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether the weights are stored as `[N, K]`.
    #[must_use]
    pub fn transposed(self, is_transposed: bool) -> Self {
        Self {
            is_transposed,
            ..self
        }
    }
}

impl<T: Float> Kernel for PackPanels<T> {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "pack_panels"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        Fit::Elements("out").plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let (weights, out) = (pipe.input::<T>("weights")?, pipe.output::<T>("out")?);
        let [inner, cols] = swapped_if(self.is_transposed, weights.shape()?);
        let [_, _, width] = out.shape()?;
        pipe.require("the panel width", width, Comparison::Greater, 0)?;
        pipe.require_shape(&out, &[cols.div_ceil(width), inner, width])?;
        let source = weights.across(swapped_if(self.is_transposed, [0, 1]), []);
        let passing = pipe.queue::<T, InPlace>("passing", tile);
        let padding = pipe.queue::<T, VecOut>("padding", tile);

        pipe.for_tiles(out.blocks(tile), |core, block| {
            let first = block.matrix() * width + block.cols().start();
            let filled = (cols - first).clamp(0, block.cols().len());
            let part = source.rows(block.rows()).cols(Span::new(first, filled));
            let (part, out) = (core.fetch(&passing, part), out.tile(block));
            core.copy(out.cols(Span::new(0, filled)), &part);
            core.store(&padding, out.cols(filled..block.cols().len()), 0.0);
            core.free(part)
        })
    }
}
