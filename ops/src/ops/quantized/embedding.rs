//! Rows of a quantised table, picked by index.

use tilepipe_tile::stages::CodeFormat;

use super::matmul::{CODES, code_layout};
use crate::QuantizedMatrix;
use crate::ops::prelude::*;

/// The embeddings at `indices`, `[..]`, as `[.., D]` in the float type `T`.
///
/// `table` is the `[D, V]` matrix that a `[V, D]` table becomes when it is packed
/// [`transposed`](crate::PackMatrix::transposed). So a model's last product can share it.
///
/// ```
/// use tilepipe::{Quantization, ndarray::Array2};
///
/// let table = Array2::from_shape_fn((3, 32), |(row, _)| row as f32);
/// let table = tilepipe::pack_matrix(&table).transposed(true).quantized(Quantization::int4()).run()?;
/// let rows: Array2<f32> = tilepipe::embedding_packed(&table, &[2, 0]).run()?;
/// assert_eq!(rows.column(7).to_vec(), [2.0, 0.0]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn embedding_packed<'a, T: Float, I: Index, D: Dimension>(
    table: &'a QuantizedMatrix,
    indices: impl Input<'a, I, Dim = D>,
) -> QuantizedEmbedding<'a, T, D::Larger> {
    let options = QuantizedEmbeddingOptions {
        bits: table.format().bits(),
        to: T::DTYPE,
        packed: Some((table.format(), table.shape())),
    };
    table.add_to(Call::of(options)).indices("indices", indices)
}

/// The op made by [`embedding_packed`].
pub type QuantizedEmbedding<'a, T, D> = Call<'a, QuantizedEmbeddingOptions, Array<T, D>>;

options! {
    /// The operator of [`embedding_packed`]. The command gives it codes in rows.
    QuantizedEmbeddingOptions {
        bits: usize = 8,
        to: DType = DType::F32,
    }
    private {
        /// The format and the shape of a packed table.
        packed: Option<(CodeFormat, [usize; 2])> = None,
    }
}

impl QuantizedEmbeddingOptions {
    fn layout(&self, inputs: &Inputs<'_>) -> Result<(CodeFormat, [usize; 2])> {
        self.packed
            .map_or_else(|| code_layout(inputs, self.bits), Ok)
    }
}

impl Operator for QuantizedEmbeddingOptions {
    recorded_options!();

    // A packed table has no axis as long as its count of embeddings, so `outputs` checks the indices.
    const INPUTS: &'static [Port] = &[
        CODES[0],
        CODES[1],
        CODES[2],
        Port::new("indices", PortKind::Pages("codes", 0)),
    ];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        check::option("to", self.to, self.to.is_float(), "f32, f16 or bf16")?;
        let (_, [width, count]) = self.layout(inputs)?;
        inputs["indices"].require_values_in(0..count)?;
        let shape = [inputs["indices"].shape(), &[width]].concat();
        Ok(vec![TensorInfo::output("out", self.to, &shape)])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        let (format, [_, count]) = self.layout(tensors.inputs())?;
        tensors.add(&["codes", "scales", "zeros", "indices"]);
        let rank = tensors["indices"].rank();
        tensors["indices"].flatten(0..rank);
        tensors["out"].flatten(0..rank);
        with_element!(self.to, T: Float => {
            to.launch(&kernels::QuantizedEmbedding::<T>::new(format, count), tensors)
        })
    }
}
