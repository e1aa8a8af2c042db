//! The two operands of a product: their shapes, and how a kernel gets them without a copy.

use ndarray::{Dimension, IxDyn};
use tilepipe_kernels::WeightLayout;
use tilepipe_tile::Result;
use tilepipe_tile::error::ArgumentError;

use crate::call::{Inputs, Operand, Tensor, Tensors, check};

/// How the inputs `a` and `b` are to be read.
pub struct Factors {
    pub transposes: [bool; 2],
    /// The shape of the matrix whose panels `b` holds.
    pub packed_shape: Option<[usize; 2]>,
}

impl Factors {
    pub fn product_shape(&self, inputs: &Inputs<'_>) -> Result<IxDyn> {
        let (a, [transpose_a, transpose_b]) = (&inputs["a"], self.transposes);
        let is_packed = self.packed_shape.is_some();
        let b = if is_packed { a } else { &inputs["b"] };
        let is_allowed = !(is_packed && transpose_b);
        check::option("transpose_b", true, is_allowed, "false for packed weights")?;
        let [rows, inner] = match *a.shape() {
            [inner] if is_packed && !transpose_a => [1, inner],
            _ => matrix_shape(a, transpose_a)?,
        };
        let [b_rows, cols] =
            (self.packed_shape).map_or_else(|| matrix_shape(b, transpose_b), Ok)?;
        let leading = check::broadcast(a, b, 2)?;
        if inner != b_rows {
            let b = self.packed_shape.map_or(b.shape().to_vec(), Vec::from);
            let (shapes, lengths) = ([a.shape().to_vec(), b], [inner, b_rows]);
            return Err(ArgumentError::InnerLength { shapes, lengths }.into());
        }
        let matrix = &[rows, cols][usize::from(a.rank() == 1)..];
        let mut shape = IxDyn::zeros(leading.ndim() + matrix.len());
        let (front, back) = shape.slice_mut().split_at_mut(leading.ndim());
        front.copy_from_slice(leading.slice());
        back.copy_from_slice(matrix);
        Ok(shape)
    }

    /// Adds `a` and `b` to `tensors`, which all have the shape of the product. Returns whether the
    /// kernel must transpose `a`, and the layout of `b`.
    pub fn add_to(&self, tensors: &mut Tensors<'_>) -> (bool, WeightLayout) {
        let (a, b) = (&tensors.inputs()["a"], &tensors.inputs()["b"]);
        let transpose_a = self.transposes[0] ^ make_rows_contiguous(tensors.push(a.view()));
        let is_packed = self.packed_shape.is_some();
        let is_one_matrix = b.shape().iter().rev().skip(2).all(|&length| length == 1);
        if !transpose_a && (is_packed || is_one_matrix) {
            fold_batch_into_rows(tensors);
        }
        (transpose_a, self.add_b(tensors))
    }

    /// Adds `b` alone, and returns its layout.
    pub fn add_b(&self, tensors: &mut Tensors<'_>) -> WeightLayout {
        let b = tensors.push(tensors.inputs()["b"].view());
        match self.packed_shape {
            Some(_) => WeightLayout::Panels,
            None if self.transposes[1] ^ make_rows_contiguous(b) => WeightLayout::Transposed,
            None => WeightLayout::Plain,
        }
    }
}

fn matrix_shape(tensor: &Tensor<'_>, is_transposed: bool) -> Result<[usize; 2]> {
    match *tensor.shape() {
        [.., rows, cols] if is_transposed => Ok([cols, rows]),
        [.., rows, cols] => Ok([rows, cols]),
        _ => tensor.dims(),
    }
}

/// Swaps the last two axes if that spares the device a copy, and says whether it did.
pub fn make_rows_contiguous(operand: &mut Operand<'_>) -> bool {
    let is_by_columns = match (operand.strides(), operand.shape()) {
        ([.., 1, across], [.., _, cols]) => *across != 1 && *cols > 1,
        _ => false,
    };
    if is_by_columns {
        let last = operand.rank() - 1;
        operand.swap_axes(last - 1, last);
    }
    is_by_columns
}

/// With one `b` for the whole batch, the rows of several matrices can share a tile and a pass over
/// `b`. The ranks stay as they are, and so does emitted source.
fn fold_batch_into_rows(tensors: &mut Tensors<'_>) {
    let rank = tensors["out"].rank();
    tensors["a"].pad_rank(rank);
    for _ in 2..rank {
        if !tensors.iter().all(|operand| operand.can_merge(rank - 3)) {
            return;
        }
        tensors.each(|operand| operand.merge(rank - 3).insert_axis(0));
    }
}
