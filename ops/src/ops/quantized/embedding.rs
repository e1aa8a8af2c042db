//! Rows of a packed or quantised table, picked by index.

use tilepipe_tile::stages::CodeFormat;

use super::matmul::{PACKED_CODES, code_layout};
use crate::ops::prelude::*;
use crate::{PackedMatrix, Weight};

/// The embeddings at `indices`, `[..]`, as `[.., D]` in the float type `T`.
///
/// `table` is the `[D, V]` matrix that a `[V, D]` table becomes when it is packed
/// [`transposed`](crate::PackMatrix::transposed). So a model's last product can share it. It
/// may hold floats or codes.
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
    table: &'a PackedMatrix<impl Weight>,
    indices: impl Input<'a, I, Dim = D>,
) -> QuantizedEmbedding<'a, T, D::Larger> {
    let options = QuantizedEmbeddingOptions {
        to: T::DTYPE,
        packed: Some((table.format, table.shape())),
        ..QuantizedEmbeddingOptions::DEFAULT
    };
    table.add_to(Call::of(options)).indices("indices", indices)
}

/// The op made by [`embedding_packed`].
pub type QuantizedEmbedding<'a, T, D> = Call<'a, QuantizedEmbeddingOptions, Array<T, D>>;

/// The format of the codes, unless the table holds floats, and its `[D, V]`.
type Layout = (Option<CodeFormat>, [usize; 2]);

options! {
    /// The operator of [`embedding_packed`]. The command gives it codes in rows.
    QuantizedEmbeddingOptions {
        bits: usize = 8,
        to: DType = DType::F32,
    }
    private {
        /// That of a packed table.
        packed: Option<Layout> = None,
    }
}

impl QuantizedEmbeddingOptions {
    fn layout(&self, inputs: &Inputs<'_>) -> Result<Layout> {
        if let Some(layout) = self.packed {
            return Ok(layout);
        }
        inputs.require("codes").and(inputs.require("scales"))?;
        code_layout(inputs, self.bits).map(|(format, shape)| (Some(format), shape))
    }
}

impl Operator for QuantizedEmbeddingOptions {
    recorded_options!();

    // A packed table has no axis as long as its count of embeddings, so `outputs` checks the indices.
    const INPUTS: &'static [Port] = &[
        PACKED_CODES[0],
        PACKED_CODES[1],
        PACKED_CODES[2],
        Port::new("b", PortKind::AnyFloat).optional(),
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
        tensors.add(&["codes", "scales", "zeros", "b", "indices"]);
        let rank = tensors["indices"].rank();
        tensors["indices"].flatten(0..rank);
        tensors["out"].flatten(0..rank);
        let Some(format) = format else {
            return with_element!(tensors.inputs()["b"].dtype(), W: Float => {
                to.launch(&kernels::PanelEmbedding::<W>::new(count), tensors)
            });
        };
        with_element!(self.to, T: Float => {
            to.launch(&kernels::QuantizedEmbedding::<T>::new(format, count), tensors)
        })
    }
}
