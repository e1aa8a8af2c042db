//! Weights of whichever type was chosen at load. Activations are always f32.

use tilepipe::ndarray::{ArrayRef1, ArrayRef2, Ix2};
use tilepipe::{
    AnyDevice, Matmul, PackedMatrix, QuantizedMatrix, Result, bf16, embedding_packed, f16,
    grouped_matmul_packed, matmul_packed,
};

/// The type to keep matrices in.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Weights {
    F32,
    F16,
    Bf16,
    Int8,
    Int4,
}

/// `[inputs, outputs]`, packed.
pub enum Matrix {
    F32(PackedMatrix<f32>),
    F16(PackedMatrix<f16>),
    Bf16(PackedMatrix<bf16>),
    Quantized(QuantizedMatrix),
}

macro_rules! with_packed {
    ($matrix:expr, $packed:ident => $body:expr) => {
        match $matrix {
            Matrix::F32($packed) => $body,
            Matrix::F16($packed) => $body,
            Matrix::Bf16($packed) => $body,
            Matrix::Quantized($packed) => $body,
        }
    };
}

/// Where the ops run, and how exactly.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub device: &'a AnyDevice,
    pub rounds_activations: bool,
}

impl Matrix {
    /// The product, so that the caller can fuse a bias, an activation or a residual into it.
    pub fn of<'a>(&'a self, on: Target<'_>, x: &'a ArrayRef2<f32>) -> Matmul<'a, f32, Ix2> {
        with_packed!(self, packed => matmul_packed(x, packed))
            .round_activations(on.rounds_activations)
    }

    /// Multiplies each group of rows by its own expert's columns.
    pub fn of_groups(
        &self,
        on: Target<'_>,
        x: &ArrayRef2<f32>,
        starts: &ArrayRef1<i32>,
        out: &mut ArrayRef2<f32>,
    ) -> Result<()> {
        let product = with_packed!(self, packed => grouped_matmul_packed(x, packed, starts));
        (product.round_activations(on.rounds_activations)).run_into(on.device, out)
    }

    /// The embeddings of `tokens`, from a matrix of `[hidden, vocabulary]`.
    pub fn look_up(&self, on: Target<'_>, tokens: &[i32], out: &mut ArrayRef2<f32>) -> Result<()> {
        with_packed!(self, packed => embedding_packed::<f32, _, _>(packed, tokens))
            .run_into(on.device, out)
    }
}
