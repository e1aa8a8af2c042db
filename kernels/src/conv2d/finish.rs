//! The tensors that a convolution's epilogue reads and writes.

use tilepipe_tile::expr::PerRow;
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;

use super::Conv2d;
use crate::epilogue::Epilogue;
use crate::window::{Output, Patch};

pub(super) struct Finish<B: Backend, T> {
    bias: Option<Global<B, T>>,
    residual: Option<Global<B, T>>,
    out: Output<B, T>,
    epilogue: Epilogue<B, T, PerRow>,
}

impl<B: Backend, T: Float> Finish<B, T> {
    /// For patches of up to `tile` channels and columns.
    pub fn declare(
        kernel: &Conv2d<T>,
        pipe: &Pipe<B>,
        tile: [usize; 2],
        out: Output<B, T>,
    ) -> Result<Self> {
        let (bias, residual) = (
            pipe.optional_input("bias")?,
            pipe.optional_input("residual")?,
        );
        bias.map_or(Ok(()), |bias| pipe.require_shape(&bias, &[out.channels()]))?;
        residual.map_or(Ok(()), |residual| {
            pipe.require_shape(&residual, out.tensor.extents())
        })?;
        let terms = [bias.is_some(), residual.is_some()];
        let epilogue = Epilogue::new(pipe, tile, kernel.activation, PerRow, terms)
            .residual_first(kernel.is_residual_first);
        Ok(Self {
            bias,
            residual,
            out,
            epilogue,
        })
    }

    /// Writes `patch` of the output, given its sums.
    pub fn store(&self, vector: Core<B, Vector>, patch: &Patch<B>, sums: View<B, f32, impl InUb>) {
        let bias = self.bias.map(|bias| bias.matrix(0).cols(patch.channels));
        let residual = self
            .residual
            .map(|residual| self.out.part(&residual, patch));
        self.epilogue.store(
            vector,
            self.out.part(&self.out.tensor, patch),
            sums,
            bias,
            residual,
        );
    }
}
