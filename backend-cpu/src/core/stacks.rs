//! Copies from and to stacks: batches of small matrices, and rows or pages picked by index.
#![allow(unsafe_code)]

use std::ops::Range;

use tilepipe_tile::backend::{self, Base, IndexList, RawView, Region};
use tilepipe_tile::{DType, Result, Site};

use super::CpuCore;
use crate::launch::{Access, Claim, StackRows, Tensor};
use crate::matrix::Matrix;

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
        // SAFETY: the row has been checked and claimed, and each arm has its type.
        Ok(unsafe {
            match row.dtype {
                DType::I64 => places.map(|at| at.cast::<i64>().read()).collect(),
                DType::I32 => places.map(|at| at.cast::<i32>().read().into()).collect(),
                DType::I8 => places.map(|at| at.cast::<i8>().read().into()).collect(),
                _ => places.map(|at| at.read().into()).collect(),
            }
        })
    }
}
