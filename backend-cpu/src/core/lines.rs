//! Transposes, sorts and cumulative sums: checks the operands, and finds their memory.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{LineOperation, LineStatement, Operand};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::expr::Axis;
use tilepipe_tile::{DType, Result};

use super::CpuCore;
use super::tiles::{Part, Tiles};
use super::vector::refuse_overlap;
use crate::lines::{Scan, Sort};
use crate::matrix::{Matrix, copy};

impl CpuCore {
    /// A copy of `operand`'s transpose, which must have `shape`. It lasts until the next operation.
    #[inline(never)]
    pub(super) fn transposed(
        &self,
        tiles: &mut Tiles,
        operand: &Operand<i64>,
        [rows, cols]: [i64; 2],
    ) -> Result<Matrix> {
        let part = self.shaped(tiles, operand, [cols, rows])?;
        let source = self.readable(tiles, &part)?.transposed();
        self.in_rows(tiles, &part, source)
    }

    /// A copy of `source`, which shows `part`, in contiguous rows.
    fn in_rows(&self, tiles: &mut Tiles, part: &Part<'_>, source: Matrix) -> Result<Matrix> {
        let storage = tiles.fresh(part.info, [source.rows, source.cols])?;
        let matrix = storage.matrix;
        tiles.retired.push(storage);
        // SAFETY: the new block has the type and shape of `source`, and is no one else's.
        unsafe { copy(self.context().isa, matrix, source) };
        Ok(matrix)
    }

    pub(super) fn run_lines(&self, statement: &LineStatement<i64>) -> Result<()> {
        let (isa, axis, tiles) = (
            self.context().isa,
            statement.axis,
            &mut *self.tiles.borrow_mut(),
        );
        tiles.retired.clear();
        let part = self.part(tiles, statement.source.tile, &statement.source.region)?;
        let (results, [indices, carry]) = self.written_parts(tiles, statement, &part)?;
        let source = self.readable(tiles, &part)?;
        if let Some(carry) = &carry {
            self.readable(tiles, carry)?;
        }
        let mut writable = |part: &Part<'_>, keeps| self.writable(tiles, part, keeps);
        let results = writable(&results, false)?;
        let indices = indices.map(|part| writable(&part, false)).transpose()?;
        let carry = carry.map(|part| writable(&part, true)).transpose()?;

        let LineOperation::Sort { is_descending } = statement.operation else {
            let sums = results;
            // SAFETY: the shapes and overlaps are checked, and the language allows only floats.
            unsafe {
                Scan {
                    axis,
                    source,
                    sums,
                    carry,
                }
                .compute(isa)
            };
            return Ok(());
        };
        let mut matrices = [source, results, indices.expect("a sort has indices")];
        if axis == Axis::Col {
            matrices = matrices.map(Matrix::transposed);
            matrices[0] = self.in_rows(tiles, &part, matrices[0])?;
        }
        let [source, values, indices] = matrices;
        let sort = Sort {
            is_descending,
            source,
            values,
            indices,
        };
        let memory = tiles.pool.acquire(DType::I32, sort.words());
        let memory = memory.ok_or_else(|| ArgumentError::Allocation {
            name: part.info.name.to_string(),
            shape: vec![sort.words()],
            dtype: DType::I32,
        })?;
        // SAFETY: the shapes and overlaps are checked, the language sees to the types and the
        // length of a line, and the block is no one else's.
        unsafe { sort.compute(isa, memory.pointer()) };
        Ok(())
    }

    /// The results, and the indices and the carry.
    fn written_parts(
        &self,
        tiles: &Tiles,
        statement: &LineStatement<i64>,
        source: &Part<'_>,
    ) -> Result<(Part<'_>, [Option<Part<'_>>; 2])> {
        let [results, indices, carry] = statement.written().map(|written| {
            let part = written.map(|(operand, shape)| self.shaped(tiles, &operand, shape));
            part.transpose()
        });
        let results = results?.expect("every statement has results");
        let others = [indices?, carry?];
        let is_sum = statement.operation == LineOperation::CumulativeSum;
        if !(is_sum && results.rectangle == source.rectangle) {
            refuse_overlap(source, Some(&results))?;
        }
        for other in &others {
            refuse_overlap(source, other.as_ref())?;
            refuse_overlap(&results, other.as_ref())?;
        }
        Ok((results, others))
    }
}
