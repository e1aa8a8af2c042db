//! Finding elements that need no claim: a flat view of an input, and what is only prefetched.

use tilepipe_tile::Result;
use tilepipe_tile::backend::{self, Region};
use tilepipe_tile::error::ErrorKind;

use super::Tensor;
use crate::matrix::Matrix;

impl Tensor {
    pub fn stride(&self, axis: usize) -> isize {
        self.strides[axis]
    }

    /// Where the elements of a view are, if it is a matrix with any. They are not claimed, so may
    /// only be prefetched.
    pub fn peek(&self, base: &backend::Matrix<i64>, region: &Region<i64>) -> Option<Matrix> {
        let matrix = match (base.stack, base.is_flat) {
            (Some(_), _) => return None,
            (None, true) => self.locate_flat(base, region).ok()?,
            (None, false) => self.locate(base, region).ok()?.0,
        };
        (matrix.rows > 0 && matrix.cols > 0).then_some(matrix)
    }

    /// The elements of a [flat](backend::Matrix::is_flat) view. An input needs no claim.
    pub(super) fn locate_flat(
        &self,
        base: &backend::Matrix<i64>,
        region: &Region<i64>,
    ) -> Result<Matrix> {
        let (mut shape, mut strides, mut run) = (self.shape, self.strides, 1);
        let mut is_contiguous = true;
        for axis in (base.first_flat_axis()..self.rank).rev() {
            is_contiguous &= shape[axis] == 1 || strides[axis] == run as isize;
            run *= std::mem::replace(&mut shape[axis], 1);
        }
        if !(self.is_constant() && (is_contiguous || run == 0)) {
            let joined = "only the contiguous last axes of an input can be flattened";
            return Err(ErrorKind::Misplaced(joined).into());
        }
        (shape[self.rank - 1], strides[self.rank - 1]) = (run, 1);
        let (name, rank) = (self.name.clone(), self.rank);
        let joined = Self::new(
            name,
            self.pointer,
            self.dtype,
            &shape[..rank],
            &strides[..rank],
        );
        Ok(joined.locate(base, region)?.0)
    }
}
