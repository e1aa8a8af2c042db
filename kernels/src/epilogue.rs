//! What follows a product or a convolution on the vector cores: bias, activation and residual.

use tilepipe_tile::expr::Along;
use tilepipe_tile::position::InUb;
use tilepipe_tile::prelude::*;

use crate::Activation;

/// How many rows of a tile of sums a vector core finishes at a time.
pub fn rows(chip: &Chip, [rows, cols]: [usize; 2]) -> usize {
    if chip.is_cpu() {
        return rows;
    }
    // Sums, residual and output are double-buffered. That leaves half of UB for everything else.
    let fitting = chip.capacity(Memory::Ub) / 12 / size_of::<f32>() / cols.next_multiple_of(16);
    fitting.clamp(1, rows.div_ceil(chip.sub_cores()))
}

/// The queues of an epilogue whose bias is spread along `A`.
pub struct Epilogue<B: Backend, T, A> {
    activation: Activation,
    along: A,
    is_residual_first: bool,
    bias: Option<Queue<B, T, VecIn>>,
    residual: Option<Queue<B, T, VecIn>>,
    output: Queue<B, T, VecOut>,
}

impl<B: Backend, T: Float, A: Along> Epilogue<B, T, A> {
    /// Declares queues for tiles of up to `tile`, with a bias and a residual if they are wanted.
    pub fn new(
        pipe: &Pipe<B>,
        tile: [usize; 2],
        activation: Activation,
        along: A,
        [has_bias, has_residual]: [bool; 2],
    ) -> Self {
        Self {
            activation,
            along,
            is_residual_first: false,
            bias: has_bias.then(|| pipe.queue("bias", [1, tile[A::AXIS as usize]])),
            residual: has_residual.then(|| pipe.queue("residual", tile)),
            output: pipe.queue("output", tile),
        }
    }

    /// Says whether the residual is added before the activation.
    pub fn residual_first(self, is_residual_first: bool) -> Self {
        Self {
            is_residual_first,
            ..self
        }
    }

    /// `out = activation(sums + bias) + residual`, where the bias is one row.
    pub fn store(
        &self,
        vector: Core<B, Vector>,
        out: View<B, T, Gm, Write>,
        sums: View<B, f32, impl InUb>,
        bias: Option<View<B, T, Gm, Read>>,
        residual: Option<View<B, T, Gm, Read>>,
    ) {
        let fetch = |(queue, source)| vector.fetch(&queue, source);
        let (bias, residual) = (
            self.bias.zip(bias).map(fetch),
            self.residual.zip(residual).map(fetch),
        );
        let before = residual.as_ref().filter(|_| self.is_residual_first);
        let after = residual.as_ref().filter(|_| !self.is_residual_first);
        let biased = sums.plus_some(bias.as_ref().map(|bias| bias.spread(self.along)));
        vector.store(
            &self.output,
            out,
            biased
                .plus_some(before)
                .apply(self.activation)
                .plus_some(after),
        );
        for tile in [bias, residual].into_iter().flatten() {
            vector.free(tile);
        }
    }
}
