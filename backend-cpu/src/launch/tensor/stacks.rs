//! Checked access to a stack: the rows of many matrices of a tensor, one under another.
#![allow(unsafe_code)]

use std::ops::Range;

use tilepipe_tile::Result;
use tilepipe_tile::backend::{self, Region};

use super::Tensor;
use crate::Isa;
use crate::launch::claims::Claim;
use crate::launch::window::{Steps, Windows};
use crate::matrix::{Matrix, PickedRows, copy};
use crate::rectangle::{Outside, Rectangle};

/// A matrix of this many rows repays a copy of its own.
const TALL: usize = 32;

/// Some consecutive rows of a stack, which are not empty.
#[derive(Clone)]
pub struct StackRows {
    /// The matrix at coordinate 0.
    first: Matrix,
    /// Elements from one matrix to the next.
    pitch: isize,
    rows: Range<usize>,
    /// The coordinate of each matrix that has some of the rows, unless they are consecutive.
    indices: Option<Vec<usize>>,
}

impl Tensor {
    /// The rows of a stack's `region`, claimed as [`access`](Self::access) does, unless there are
    /// none. `indices` gives the coordinates of these matrices, for a stack that has indices.
    pub fn access_stack(
        &self,
        (base, region): (&backend::Matrix<i64>, &Region<i64>),
        claim: Claim,
        indices: impl FnOnce(Range<usize>) -> Result<Option<Vec<i64>>>,
    ) -> Result<Option<StackRows>> {
        let axis = usize::from(base.stack.expect("the view is of a stack").axis);
        let height = base.axes[0].map_or(1, |rows| self.shape[usize::from(rows)]);
        let bounds = [height.saturating_mul(usize::MAX), usize::MAX];
        let rectangle = Rectangle::check(region, bounds).map_err(|outside| {
            let along = base.axes[outside.side].map_or(axis, usize::from);
            outside.of(&self.name, along)
        })?;
        if rectangle.is_empty() {
            return Ok(None);
        }
        let [rows, _] = rectangle.0;
        let matrices = rows.start / height..rows.end.div_ceil(height);
        let indices = match indices(matrices.clone())? {
            Some(indices) => Some(self.check_indices(axis, indices)?),
            None => self
                .check_axis(axis, super::coordinates(0, &matrices, 1))
                .map(|()| None)?,
        };
        let mut whole_height = *region;
        (whole_height.start[0], whole_height.shape[0]) = (0, height as i64);
        whole_height.limit[0] = height as i64;
        let (first, corner) = self.locate(base, &whole_height)?;
        let stack = StackRows {
            first,
            pitch: self.strides[axis],
            rows,
            indices,
        };
        let Some(claim) = self.needed(claim) else {
            return Ok(Some(stack));
        };
        let (mut window, shared) = (Self::window(base, &corner, first), &mut *self.lock());
        for (matrices, rows) in stack.boxes() {
            if let Some(along) = base.axes[0] {
                window[usize::from(along)] = Steps::new(rows.start, rows.len(), 1);
            }
            let coordinates = stack.indices_of(&matrices).unwrap_or_else(|| {
                window[axis] = Steps::new(matrices.start, matrices.len(), 1);
                &[0]
            });
            let windows = Windows {
                window: &window,
                axis,
                shifts: coordinates,
            };
            self.claim(shared, windows, claim)?;
        }
        Ok(Some(stack))
    }

    fn check_indices(&self, axis: usize, indices: Vec<i64>) -> Result<Vec<usize>> {
        let limit = self.shape[axis] as i64;
        // Without an early exit the loop is vectorised. The sign is set if any index is outside.
        let signs =
            (indices.iter()).fold(0, |signs, &at| signs | at | (limit - 1).wrapping_sub(at));
        let suspects = if signs < 0 { &indices[..] } else { &[] };
        match suspects.iter().find(|index| !(0..limit).contains(index)) {
            Some(&start) => Err(Outside {
                side: 0,
                start,
                end: start.saturating_add(1),
                limit,
            }
            .of(&self.name, axis)),
            None => Ok(indices.into_iter().map(|index| index as usize).collect()),
        }
    }
}

impl StackRows {
    /// A stack of one matrix, which is not empty.
    pub fn of_matrix(first: Matrix) -> Self {
        Self {
            first,
            pitch: 0,
            rows: 0..first.rows,
            indices: None,
        }
    }

    /// A matrix with the type, length and stride of a row.
    pub fn first_row(&self) -> Matrix {
        self.first.block(0..1, 0..self.first.cols)
    }

    /// Where each row starts.
    pub fn addresses(&self) -> Vec<*const u8> {
        let mut addresses = Vec::with_capacity(self.rows.len());
        let step = self.first.row_bytes();
        for (matrices, rows) in self.boxes() {
            let indices = self.indices_of(&matrices);
            for (place, matrix) in matrices.enumerate() {
                let top = self
                    .matrix(indices.map_or(matrix, |all| all[place]))
                    .pointer;
                addresses.extend(
                    rows.clone()
                        .map(|row| top.wrapping_offset(row as isize * step)),
                );
            }
        }
        addresses
    }

    /// A stack of `rows` rows, which are not none, in which each row of `source` comes `times` times.
    pub fn repeating(source: Matrix, times: usize, rows: usize) -> Self {
        Self {
            first: Matrix {
                rows: times,
                row_stride: 0,
                ..source
            },
            pitch: source.row_stride,
            rows: 0..rows,
            ..Self::of_matrix(source)
        }
    }

    /// The first `cols` columns, of as many or more.
    pub fn with_cols(mut self, cols: usize) -> Self {
        self.first.cols = cols;
        self
    }

    /// The first matrix and the elements from one to the next, if the rows start with a matrix and
    /// no indices pick them.
    pub fn whole_matrices(&self) -> Option<(Matrix, isize)> {
        let (matrix, row) = (
            self.rows.start / self.first.rows,
            self.rows.start % self.first.rows,
        );
        (row == 0 && self.indices.is_none()).then(|| (self.matrix(matrix), self.pitch))
    }

    /// Copies the rows to `tile`.
    ///
    /// # Safety
    ///
    /// As for [`copy`], with these rows as the source.
    pub unsafe fn load(&self, isa: Isa, tile: Matrix) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.picked(tile) {
                Some(rows) => rows.copy(isa, false),
                None => self.for_each_part(tile, |from, to| copy(isa, to, from)),
            }
        }
    }

    /// Copies `tile` to the rows.
    ///
    /// # Safety
    ///
    /// As for [`copy`], with these rows as the destination.
    pub unsafe fn store(&self, isa: Isa, tile: Matrix) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.picked(tile) {
                Some(rows) => rows.copy(isa, true),
                None => self.for_each_part(tile, |to, from| copy(isa, to, from)),
            }
        }
    }

    /// The rows beside those of `tile`, if each has its own index, and is a run of the same bytes.
    fn picked(&self, tile: Matrix) -> Option<PickedRows<'_>> {
        let table = Matrix {
            row_stride: self.pitch,
            ..self.first
        };
        let are_runs = table.has_contiguous_rows() && tile.has_contiguous_rows();
        let is_plain = table.rows == 1 && table.dtype == tile.dtype && are_runs;
        let indices = self.indices.as_deref().filter(|_| is_plain)?;
        Some(PickedRows {
            tile,
            table,
            indices,
        })
    }

    /// Where the rows would lie if the matrix that they start in were tall enough for all of them.
    #[inline(always)]
    fn continuing_first(&self) -> Matrix {
        let height = self.first.rows;
        let (matrix, row) = (self.rows.start / height, self.rows.start % height);
        let coordinate = self.indices.as_ref().map_or(matrix, |indices| indices[0]);
        (self.matrix(coordinate)).block(row..row + self.rows.len(), 0..self.first.cols)
    }

    /// The same elements as one matrix, if the rows are evenly spaced.
    pub fn as_matrix(&self) -> Option<Matrix> {
        let (height, mut whole) = (self.first.rows, self.continuing_first());
        if self.rows.start % height + whole.rows <= height {
            return Some(whole);
        }
        if height == 1 {
            whole.row_stride = self.pitch;
        }
        let is_even = whole.row_stride.checked_mul(height as isize) == Some(self.pitch);
        (is_even && self.indices.is_none()).then_some(whole)
    }

    /// The same elements as one run of memory, if the indices pick neighbours, in order.
    pub fn as_run(&self) -> Option<Matrix> {
        let (indices, Matrix { rows, cols, .. }) = (self.indices.as_ref()?, self.first);
        let is_dense = [self.pitch, self.first.row_stride, self.first.col_stride]
            == [rows * cols, cols, 1].map(|it| it as isize);
        let is_run = is_dense && indices.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        is_run.then(|| self.continuing_first())
    }

    /// Some of the `rows`, if they lie in one matrix and no indices pick that.
    #[inline(always)]
    pub fn in_one_matrix(&self, rows: &Range<usize>) -> Option<Matrix> {
        let (height, start) = (self.first.rows, self.rows.start + rows.start);
        let rows = start % height..start % height + rows.len();
        let is_inside = rows.end <= height && self.indices.is_none();
        is_inside.then(|| self.matrix(start / height).block(rows, 0..self.first.cols))
    }

    /// Cuts the rows into matrices, and shows `visit` each with the same rows of `tile`, which has
    /// as many.
    #[inline(always)]
    pub fn for_each_part(&self, tile: Matrix, mut visit: impl FnMut(Matrix, Matrix)) {
        let (height, cols) = (self.first.rows, 0..self.first.cols);
        for (matrices, rows) in self.boxes() {
            let top = matrices.start * height + rows.start - self.rows.start;
            let mut of_tile = tile.block(top..top + rows.len(), cols.clone());
            let mut visit_matrix = |coordinate| {
                let part = self.matrix(coordinate).block(rows.clone(), cols.clone());
                visit(part, of_tile);
                of_tile.pointer = of_tile.at(height, 0);
            };
            match self.indices_of(&matrices) {
                Some(indices) => indices.iter().copied().for_each(visit_matrix),
                None if matrices.len() <= height || height >= TALL => {
                    matrices.for_each(&mut visit_matrix)
                }
                // With many small matrices, fewer parts each take one row of every matrix.
                None => (0..height).for_each(|row| {
                    let across = |part: Matrix, row_stride| Matrix {
                        pointer: part.at(row, 0),
                        rows: matrices.len(),
                        row_stride,
                        ..part
                    };
                    visit(
                        across(self.matrix(matrices.start), self.pitch),
                        across(of_tile, tile.row_stride * height as isize),
                    );
                }),
            }
        }
    }

    /// Ranges of matrices that each have the same rows in the stack: the end of the first matrix,
    /// the whole ones, and the start of the last.
    fn boxes(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> + use<> {
        let (height, Range { mut start, end }) = (self.first.rows, self.rows.clone());
        std::iter::from_fn(move || {
            let left = end.checked_sub(start).filter(|&left| left > 0)?;
            let (matrix, row) = (start / height, start % height);
            let rows = row..height.min(row + left);
            let count = if rows.len() == height {
                left / height
            } else {
                1
            };
            start += count * rows.len();
            Some((matrix..matrix + count, rows))
        })
    }

    fn indices_of(&self, matrices: &Range<usize>) -> Option<&[usize]> {
        let skipped = matrices.start - self.rows.start / self.first.rows;
        Some(&self.indices.as_ref()?[skipped..][..matrices.len()])
    }

    #[inline(always)]
    fn matrix(&self, coordinate: usize) -> Matrix {
        let bytes = coordinate as isize * self.pitch * self.first.dtype.size() as isize;
        Matrix {
            pointer: self.first.pointer.wrapping_offset(bytes),
            ..self.first
        }
    }
}
