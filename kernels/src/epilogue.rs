//! What follows a product or a convolution on the vector cores: bias, activation and residual.

use tilepipe_tile::expr::{Along, PerCol};
use tilepipe_tile::prelude::*;

use crate::Activation;

/// How many rows of a tile of sums a vector core finishes at a time.
pub fn rows(chip: &Chip, [rows, cols]: [usize; 2]) -> usize {
    let Some(ub) = chip.limit(Memory::Ub) else {
        return rows;
    };
    // Sums, residual and output are double-buffered. That leaves half of UB for everything else.
    let fitting = ub / 12 / size_of::<f32>() / cols.next_multiple_of(chip.fractal_side());
    fitting.clamp(1, rows.div_ceil(chip.sub_cores()))
}

/// The optional tensors `bias` and `residual`.
pub struct Addends<B: Backend, T, Bias = T> {
    pub bias: Option<Global<B, Bias>>,
    pub residual: Option<Global<B, T>>,
}

impl<B: Backend, T: Float, Bias: Float> Addends<B, T, Bias> {
    /// Refuses the launch unless the bias has `len` elements, and the residual the `shape` of the output.
    pub fn declare(pipe: &Pipe<B>, len: Int<B>, shape: &[Int<B>]) -> Result<Self> {
        let bias = pipe.optional_input("bias")?;
        let residual = pipe.optional_input("residual")?;
        bias.map_or(Ok(()), |bias| pipe.require_shape(&bias, &[len]))?;
        residual.map_or(Ok(()), |residual| pipe.require_shape(&residual, shape))?;
        Ok(Self { bias, residual })
    }
}

/// The queues of an epilogue whose bias is spread along `A`.
pub struct Epilogue<B: Backend, T, A, Bias = T> {
    activation: Activation,
    along: A,
    is_residual_first: bool,
    bias: Option<Loaded<B, Bias>>,
    residual: Option<Loaded<B, T>>,
    output: Queue<B, T, VecOut>,
}

/// A tensor, and the queue that its tiles come through.
type Loaded<B, T> = (Global<B, T>, Queue<B, T, VecIn>);

impl<B: Backend, T: Float, A: Along, Bias: Float> Epilogue<B, T, A, Bias> {
    /// Declares queues for tiles of up to `tile`.
    pub fn new(
        pipe: &Pipe<B>,
        tile: [usize; 2],
        activation: Activation,
        along: A,
        addends: &Addends<B, T, Bias>,
    ) -> Self {
        Self::with_buffers(pipe, (2, tile), activation, along, addends)
    }

    /// The same, with `count` buffers for each addend. Each takes one of a vector core's event ids.
    pub fn with_buffers(
        pipe: &Pipe<B>,
        (count, tile): (usize, [usize; 2]),
        activation: Activation,
        along: A,
        addends: &Addends<B, T, Bias>,
    ) -> Self {
        let buffers = |shape| Buffers::new(count, shape);
        Self {
            activation,
            along,
            is_residual_first: false,
            bias: addends
                .bias
                .map(|it| (it, pipe.queue("bias", buffers([1, tile[A::AXIS as usize]])))),
            residual: addends
                .residual
                .map(|it| (it, pipe.queue("residual", buffers(tile)))),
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

    /// `out = activation(sums + bias) + residual`, with this span of the bias, and the part of the
    /// residual that `residual_part` picks.
    pub fn store(
        &self,
        vector: Core<B, Vector>,
        out: View<B, T, Gm, Write>,
        sums: impl FloatExpr<B>,
        bias_span: Span<B>,
        residual_part: impl FnOnce(&Global<B, T>) -> View<'static, B, T, Gm, Read>,
    ) {
        self.store_with_bias(vector, out, sums, (0.into(), bias_span), residual_part);
    }

    /// The same, for a bias that may have several matrices of one row.
    fn store_with_bias(
        &self,
        vector: Core<B, Vector>,
        out: View<B, T, Gm, Write>,
        sums: impl FloatExpr<B>,
        (matrix, span): (Int<B>, Span<B>),
        residual_part: impl FnOnce(&Global<B, T>) -> View<'static, B, T, Gm, Read>,
    ) {
        let bias = self
            .bias
            .map(|(bias, queue)| vector.fetch(&queue, bias.matrix(matrix).cols(span)));
        let residual = self
            .residual
            .map(|(tensor, queue)| vector.fetch(&queue, residual_part(&tensor)));
        let before = residual.as_ref().filter(|_| self.is_residual_first);
        let after = residual.as_ref().filter(|_| !self.is_residual_first);
        if let (Activation::Relu, Some(bias), None) = (self.activation, &bias, after) {
            // This is so little work that choosing an activation at every step would show.
            let biased = sums.expr() + bias.spread(self.along);
            vector.store(&self.output, out, biased.plus_some(before).max(0.0));
        } else {
            let biased = sums.plus_some(bias.as_ref().map(|bias| bias.spread(self.along)));
            let value = biased.plus_some(before).apply(self.activation);
            vector.store(&self.output, out, value.plus_some(after));
        }
        vector.free((bias, residual));
    }
}

impl<B: Backend, T: Float, Bias: Float> Epilogue<B, T, PerCol, Bias> {
    /// Writes `block` of a matrix product.
    pub fn store_block(
        &self,
        vector: Core<B, Vector>,
        out: &Global<B, T, Write>,
        block: Block<B>,
        sums: impl FloatExpr<B>,
    ) {
        let part = |residual: &Global<B, T>| residual.tile(block);
        self.store_with_bias(
            vector,
            out.tile(block),
            sums,
            (block.matrix(), block.cols()),
            part,
        );
    }
}
