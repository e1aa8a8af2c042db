//! The two operands of a product: their shapes, and how a kernel gets them without a copy.

use ndarray::{Dimension, IxDyn};
use tilepipe_kernels::WeightLayout;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Error, Result};

use crate::call::{Operand, Tensors, check};

#[derive(Clone, Copy, Debug)]
pub enum Stored {
    Matrices,
    /// The panels of one matrix of this shape.
    Panels([usize; 2]),
}

#[derive(Debug)]
pub struct Factors<'a> {
    pub a: Operand<'a>,
    pub b: Operand<'a>,
    pub stored: Stored,
    pub transposes: [bool; 2],
}

impl<'op> Factors<'op> {
    pub fn new(a: Operand<'op>, b: Operand<'op>) -> Self {
        Self {
            a,
            b,
            stored: Stored::Matrices,
            transposes: [false; 2],
        }
    }

    pub fn product_shape(&self) -> Result<IxDyn> {
        let [transpose_a, transpose_b] = self.transposes;
        let (left, [b_rows, cols], leading) = match self.stored {
            Stored::Matrices => (
                matrix_shape(&self.a, transpose_a)?,
                matrix_shape(&self.b, transpose_b)?,
                check::broadcast(&self.a, &self.b, 2)?,
            ),
            Stored::Panels(shape) => {
                check::option(
                    "transpose_b",
                    transpose_b,
                    !transpose_b,
                    "false for packed weights",
                )?;
                if let (&[inner], false) = (self.a.shape(), transpose_a) {
                    return self
                        .require_inner(inner, shape[0])
                        .map(|()| IxDyn(&shape[1..]));
                }
                (
                    matrix_shape(&self.a, transpose_a)?,
                    shape,
                    IxDyn(&self.a.shape()[..self.a.rank() - 2]),
                )
            }
        };
        self.require_inner(left[1], b_rows)?;
        let rank = leading.ndim();
        let mut shape = IxDyn::zeros(rank + 2);
        shape.slice_mut()[..rank].copy_from_slice(leading.slice());
        shape.slice_mut()[rank..].copy_from_slice(&[left[0], cols]);
        Ok(shape)
    }

    fn require_inner(&self, of_a: usize, of_b: usize) -> Result<()> {
        if of_a == of_b {
            return Ok(());
        }
        let b = match &self.stored {
            Stored::Matrices => self.b.shape(),
            Stored::Panels(shape) => shape,
        };
        Err(Error::from(ArgumentError::InnerLength {
            shapes: [self.a.shape().to_vec(), b.to_vec()],
            lengths: [of_a, of_b],
        }))
    }

    /// Adds `a` and `b` to `tensors`, which all have the shape of the product. Returns whether the
    /// kernel must transpose `a`, and the layout of `b`.
    pub fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> (bool, WeightLayout) {
        let transpose_a = self.transposes[0] ^ make_rows_contiguous(tensors.push(self.a.view()));
        let leading = &self.b.shape()[..self.b.rank() - 2];
        let is_panels = matches!(self.stored, Stored::Panels(_));
        if !transpose_a && (is_panels || leading.iter().all(|&length| length == 1)) {
            fold_batch_into_rows(tensors);
        }
        let b = tensors.push(self.b.view());
        let layout = match is_panels {
            true => WeightLayout::Panels,
            false if self.transposes[1] ^ make_rows_contiguous(b) => WeightLayout::Transposed,
            false => WeightLayout::Plain,
        };
        (transpose_a, layout)
    }
}

fn matrix_shape(operand: &Operand<'_>, is_transposed: bool) -> Result<[usize; 2]> {
    match *operand.shape() {
        [.., rows, cols] if is_transposed => Ok([cols, rows]),
        [.., rows, cols] => Ok([rows, cols]),
        _ => Err(Error::from(ArgumentError::Rank {
            tensor: operand.name().into(),
            found: operand.rank(),
            expected: 2,
        })),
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
        for operand in tensors.iter_mut() {
            operand.merge(rank - 3).insert_axis(0);
        }
    }
}
