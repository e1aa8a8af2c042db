//! Copies from and to stacks: batches of small matrices, and rows or pages picked by index.
#![allow(unsafe_code)]

use std::ops::Range;

use tilepipe_tile::backend::{self, Base, IndexList, RawView, Region};
use tilepipe_tile::{Element, Result, Site, with_element};

use super::CpuCore;
use crate::Isa;
use crate::launch::{Access, Claim, StackRows, Tensor};
use crate::matrix::{Matrix, copy};

/// The elements of a view of GM, checked and claimed.
pub enum InTensor {
    Matrix(Matrix),
    /// Rows that no two strides describe.
    Stack(StackRows),
}

impl CpuCore {
    #[inline(always)]
    pub(super) fn access(
        &self,
        site: Site,
        view: &RawView<i64>,
        access: Access,
    ) -> Result<(&Tensor, InTensor)> {
        let Base::Tensor(base) = &view.base else {
            unreachable!("the view is of GM")
        };
        let tensor = &self.context().tensors[base.tensor.0];
        let claim = self.current.get().claim(access, site);
        let elements = match base.stack {
            None => InTensor::Matrix(tensor.access((base, &view.region), claim)?),
            Some(stack) => self.access_stack(tensor, (base, view), stack.indices, claim)?,
        };
        Ok((tensor, elements))
    }

    fn access_stack(
        &self,
        tensor: &Tensor,
        (base, view): (&backend::Matrix<i64>, &RawView<i64>),
        indices: Option<IndexList<i64>>,
        mut claim: Claim,
    ) -> Result<InTensor> {
        if indices.is_some() && claim.access == Access::Write {
            claim.access = Access::Scatter;
        }
        let read = |range| {
            let read = |indices| self.read_indices(claim.site, indices, range);
            indices.map(read).transpose()
        };
        let Some(rows) = tensor.access_stack((base, &view.region), claim, read)? else {
            let [rows, cols] = view.region.shape.map(|len| len as usize);
            let empty = Matrix::row_major(
                std::ptr::dangling::<u64>().cast(),
                view.dtype,
                rows,
                cols,
                0,
            );
            return Ok(InTensor::Matrix(empty));
        };
        Ok(rows
            .as_matrix()
            .map_or(InTensor::Stack(rows), InTensor::Matrix))
    }

    fn read_indices(
        &self,
        site: Site,
        indices: IndexList<i64>,
        range: Range<usize>,
    ) -> Result<Vec<i64>> {
        let tensor = &self.context().tensors[indices.tensor.0];
        let base = indices.matrix(tensor.shape().len());
        let region = Region {
            start: [indices.row, range.start as i64],
            shape: [1, range.len() as i64],
            limit: [i64::MAX; 2],
        };
        let row = tensor.access(
            (&base, &region),
            self.current.get().claim(Access::Read, site),
        )?;
        let places = (0..row.cols).map(|col| row.at(0, col));
        Ok(with_element!(row.dtype, T => {
            // SAFETY: the row has been checked and claimed, and this is its type.
            places.map(|at| unsafe { at.cast::<T>().read() }.as_f64() as i64).collect()
        }))
    }
}

impl InTensor {
    /// Shows `visit` each part, and the same rows of `tile`, which has the same shape.
    #[inline(always)]
    pub fn for_each_part(&self, tile: Matrix, mut visit: impl FnMut(Matrix, Matrix)) {
        match self {
            Self::Matrix(matrix) => visit(*matrix, tile),
            Self::Stack(rows) => rows.for_each_part(tile, visit),
        }
    }
}

/// [`copy`], without its choice of a method where one row needs none.
///
/// # Safety
///
/// As for [`copy`].
#[inline(always)]
pub unsafe fn copy_part(isa: Isa, to: Matrix, from: Matrix) {
    let is_one_run = to.rows == 1 && to.has_contiguous_rows() && from.has_contiguous_rows();
    // SAFETY: the caller's promise.
    unsafe {
        if is_one_run && to.dtype == from.dtype && to.cols > 0 {
            let bytes = to.cols * to.dtype.size();
            from.pointer
                .copy_to_nonoverlapping(to.pointer.cast_mut(), bytes);
        } else {
            copy(isa, to, from);
        }
    }
}
