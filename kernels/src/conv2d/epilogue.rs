//! A convolution's epilogue, on patches of its output.

use tilepipe_tile::expr::PerRow;
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;

use super::Conv2d;
use crate::epilogue::{Addends, Epilogue};
use crate::window::{Output, Patch};

pub(super) struct PatchEpilogue<B: Backend, T> {
    out: Output<B, T>,
    epilogue: Epilogue<B, T, PerRow>,
}

impl<B: Backend, T: Float> PatchEpilogue<B, T> {
    /// For patches of up to `tile` channels and columns.
    pub fn declare(
        kernel: &Conv2d<T>,
        pipe: &Pipe<B>,
        tile: [usize; 2],
        out: Output<B, T>,
    ) -> Result<Self> {
        let addends = Addends::declare(pipe, out.channels(), out.tensor.extents())?;
        let epilogue = Epilogue::new(pipe, tile, kernel.activation, PerRow, &addends)
            .residual_first(kernel.is_residual_first);
        Ok(Self { out, epilogue })
    }

    /// Writes `patch` of the output, given its sums.
    pub fn store(&self, vector: Core<B, Vector>, patch: &Patch<B>, sums: View<B, f32, impl InUb>) {
        let out = self.out.part(&self.out.tensor, patch);
        let part = |residual: &Global<B, T>| self.out.part(residual, patch);
        self.epilogue.store(vector, out, sums, patch.channels, part);
    }
}
