//! Tensors seen with the rows of many matrices on one axis, so that one tile can span them.

use super::Global;
use crate::backend::{IndexList, Matrix, Misfit, Scalar, Stack, TensorId};
use crate::error::{ArgumentError, ErrorKind};
use crate::sealed::Sealed;
use crate::{Backend, Element, Indices, Int, Readable, Result};

/// How the axes that a kernel sees map to the tensor's own.
#[derive(Clone, Copy)]
pub(super) struct Stacking {
    /// The tensor's axis that counts the matrices.
    axis: u8,
    /// Whether the kernel no longer sees that axis.
    is_hidden: bool,
    /// The axis that has the rows of them all, as the kernel counts axes.
    rows: u8,
    indices: Option<TensorId>,
}

/// A tensor of integers that the kernel can read: [`Indices`], or a [`Global`].
pub trait IndexTensor<B: Backend>: Sealed {
    /// The tensor, whatever its real type. Backends know that.
    #[doc(hidden)]
    fn untyped(&self) -> Global<B, i32>;
}

impl<B: Backend, T, A> Sealed for Global<B, T, A> {}
impl<B: Backend> Sealed for Indices<B> {}

impl<B: Backend, T: Element<Value = i32>, A: Readable> IndexTensor<B> for Global<B, T, A> {
    fn untyped(&self) -> Global<B, i32> {
        self.retyped()
    }
}

impl<B: Backend> IndexTensor<B> for Indices<B> {
    fn untyped(&self) -> Global<B, i32> {
        match self {
            Self::I32(tensor) => *tensor,
            Self::I64(tensor) => tensor.retyped(),
        }
    }
}

impl<B: Backend, T: Element, A> Global<B, T, A> {
    /// The same tensor with its matrices one under another: `[.., N, R, C]` as `[.., N·R, C]`,
    /// whatever its strides. One tile can then hold many small matrices. A tensor of fewer than
    /// three axes stays as it is.
    ///
    /// Statements take such a tile like any other, and [`per_matrix`](crate::Tile::per_matrix) and
    /// [`reduce_matrices`](crate::Core::reduce_matrices) tell its matrices apart.
    pub fn stacked(self) -> Result<Self> {
        match self.rank.checked_sub(3) {
            Some(axis) => self.stacked_along(axis),
            None => Ok(self),
        }
    }

    /// Like [`stacked`](Self::stacked), for the matrices along any leading `axis`: with 0,
    /// `[N, H, R, C]` is seen as `[H, N·R, C]`.
    pub fn stacked_along(self, axis: usize) -> Result<Self> {
        self.require_rank(axis.saturating_add(3))?;
        self.restacked(axis, self.rank - 2, self.extents[axis], None, true)
    }

    /// The rows that `indices` `[N]` pick from this table: `[V, .., C]` as `[N, .., C]`. A copy from
    /// it gathers, and a copy to it scatters.
    ///
    /// An index outside the table is a fault where it is used. Scattering to one element twice in a
    /// phase is a race, unless that is [atomic](crate::Core::atomically).
    pub fn indexed(self, indices: &impl IndexTensor<B>) -> Result<Self> {
        let indices = &indices.untyped();
        let [count] = indices.shape()?;
        self.require_rank(2)?;
        self.restacked(0, 0, count, Some(self.index_tensor(indices)?), false)
    }

    /// The pages that `table` picks from the first axis, joined along `axis`, which has the rows of
    /// a page. With `axis` 1, `[P, R, .., C]` is seen as `[N·R, .., C]` through a table `[N]`, and
    /// as `[S, N·R, .., C]` through a table `[S, N]`, which has a row for each sequence.
    ///
    /// A tile may start and end within a page. Only the entries for the pages that it touches are
    /// read, and they follow the rules of [`indexed`](Self::indexed).
    pub fn paged(mut self, table: &impl IndexTensor<B>, axis: usize) -> Result<Self> {
        let table = &table.untyped();
        if axis == 0 {
            let first = "the first axis counts pages, so the rows of a page are on a later one";
            return Err(ErrorKind::Misplaced(first).into());
        }
        self.require_rank(axis.saturating_add(1).max(3))?;
        let is_one_sequence = table.rank == 1;
        let [sequences, pages] = match is_one_sequence {
            true => table.matrix_shape(),
            false => table.shape()?,
        };
        self.extents[0] = sequences;
        let table = self.index_tensor(table)?;
        self.restacked(0, axis, pages, Some(table), is_one_sequence)
    }

    /// Puts the rows of `count` matrices, which `axis` tells apart, on the axis `rows`.
    fn restacked(
        mut self,
        axis: usize,
        rows: usize,
        count: Int<B>,
        indices: Option<TensorId>,
        is_hidden: bool,
    ) -> Result<Self> {
        if self.stacking.is_some() {
            let twice = "a tensor can be stacked, indexed or paged only once";
            return Err(ErrorKind::Misplaced(twice).into());
        }
        self.extents[rows] = match rows == axis {
            true => count,
            false => count * self.extents[rows],
        };
        if is_hidden {
            self.extents[axis..].rotate_left(1);
            self.rank -= 1;
        }
        self.stacking = Some(Stacking {
            axis: axis as u8,
            is_hidden,
            rows: rows as u8 - u8::from(is_hidden),
            indices,
        });
        Ok(self)
    }

    fn index_tensor(&self, indices: &Global<B, i32>) -> Result<TensorId> {
        if indices.stacking.is_some() || indices.id == self.id {
            let plain = "indices must be a tensor of their own, neither stacked, indexed nor paged";
            return Err(ErrorKind::Misplaced(plain).into());
        }
        Ok(indices.id)
    }

    fn require_rank(&self, least: usize) -> Result<()> {
        if self.rank >= least {
            return Ok(());
        }
        Err(ArgumentError::Rank {
            tensor: self.name.into(),
            found: self.rank,
            expected: least,
        }
        .into())
    }
}

impl Stacking {
    /// Turns a matrix on the axes that the kernel sees into a stack on the tensor's own.
    pub(super) fn apply<I: Scalar>(self, matrix: &mut Matrix<I>) {
        let Self { axis, rows, .. } = self;
        if matrix.axes[0] != Some(rows) || !self.is_hidden && matrix.axes[1] == Some(axis) {
            matrix.misfit.get_or_insert(Misfit::Stack);
            return;
        }
        if self.is_hidden {
            matrix.origin[usize::from(axis)..].rotate_right(1);
            for side in matrix.axes.iter_mut().flatten() {
                *side += u8::from(*side >= axis);
            }
        } else if rows == axis {
            matrix.axes[0] = None;
        }
        let row = std::mem::replace(&mut matrix.origin[usize::from(axis)], I::constant(0));
        let indices = self.indices.map(|tensor| IndexList { tensor, row });
        matrix.stack = Some(Stack { axis, indices });
    }
}
