//! Running a statement on many short rows as one long row, so that it fills its registers.
//!
//! An input that is not one run of memory is first copied to one. The columns of a reduction then
//! get one value each, and are folded afterwards. Whether a reduction goes this way depends on its
//! shape alone, since that changes the order of a sum.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{BufferInfo, Input, Operand, Spread, Statement};
use tilepipe_tile::expr::Reduction;
use tilepipe_tile::{DType, Result};

use super::CpuCore;
use super::tiles::Tiles;
use crate::launch::StackRows;
use crate::matrix::{Matrix, copy};
use crate::statement::{Fold, Layout, Rows};

/// Fewer rows than this do not repay the copies.
const LEAST_ROWS: usize = 64;

/// Longer rows than this fill enough of their registers.
pub const MOST_COLS: usize = 15;

/// What is left to do once the flat statement has run.
#[derive(Default)]
pub struct Unflatten {
    /// A destination that is not one run of memory, and the run that stands in for it.
    stored: Option<[Matrix; 2]>,
    /// The results of a reduction, and the values of their matrices.
    reduced: Option<[Matrix; 2]>,
}

impl Layout {
    /// Whether it has many rows, which leave most lanes idle.
    #[inline(always)]
    pub(super) fn is_narrow(&self) -> bool {
        self.shape[0] >= LEAST_ROWS && (1..=MOST_COLS).contains(&self.shape[1])
    }
}

impl CpuCore {
    /// Makes one row of a [narrow](Layout::is_narrow) statement, if that pays. It must not read
    /// the place of an element, nor reduce rows.
    #[inline(never)]
    pub(super) fn flatten(
        &self,
        layout: &mut Layout,
        statement: &Statement<'_, i64>,
    ) -> Result<Option<Unflatten>> {
        if !self.gains_from_flattening(layout, statement) {
            return Ok(None);
        }
        let (tiles, shape) = (&mut *self.tiles.borrow_mut(), layout.shape);
        for (input, rows) in statement.inputs.iter().zip(&mut layout.inputs) {
            let Input::Tile(operand, spread) = input else {
                continue;
            };
            let own = rows.matrix(operand.dtype, shape);
            if *spread == Spread::Full && own.flattened().is_some() {
                continue;
            }
            let source = match spread {
                Spread::PerMatrix => StackRows::repeating(own, layout.matrix_rows, shape[0]),
                _ => StackRows::of_matrix(own),
            };
            let run = self.run_like(tiles, operand, operand.dtype, shape)?;
            // SAFETY: the source has the input's elements for the whole statement, and the run is new.
            unsafe { source.load(self.context().isa, run) };
            *rows = Rows::of(run.flattened().expect("it is one run"));
        }
        let mut rest = Unflatten::default();
        if let Some(operand) = &statement.destination {
            let own = layout.destination.matrix(operand.dtype, shape);
            if own.flattened().is_none() {
                let run = self.run_like(tiles, operand, operand.dtype, shape)?;
                (layout.destination, rest.stored) = (Rows::of(run), Some([own, run]));
            }
        }
        if let Some(operand) = &statement.reduced {
            let values = self.run_like(tiles, operand, DType::F32, shape)?;
            let results = Matrix {
                pointer: layout.reduced,
                rows: layout.matrices,
                row_stride: layout.reduced_pitch / size_of::<f32>() as isize,
                ..values
            };
            (layout.reduced, rest.reduced) = (values.pointer.cast_mut(), Some([results, values]));
        }
        layout.shape = [1, shape[0] * shape[1]];
        (layout.matrices, layout.matrix_rows) = (1, 1);
        Ok(Some(rest))
    }

    /// Brings the values of a flat statement, which has run, to where they belong.
    #[inline(never)]
    pub(super) fn unflatten(&self, rest: Unflatten, kind: Option<(Reduction, bool)>) {
        let isa = self.context().isa;
        // SAFETY: the statement's results are writable, and it has filled the runs, which last
        // until the next operation.
        unsafe {
            if let Some([destination, run]) = rest.stored {
                copy(isa, destination, run);
            }
            if let Some(([results, values], kind)) = rest.reduced.zip(kind) {
                Fold::compute(isa, kind, results, values);
            }
        }
    }

    fn gains_from_flattening(&self, layout: &Layout, statement: &Statement<'_, i64>) -> bool {
        // Folding, or a copy for each matrix, costs as much as a half-filled register does.
        let is_very_narrow = layout.shape[1] <= self.context().isa.width() / 2;
        let is_run = |rows: Rows, dtype| rows.matrix(dtype, layout.shape).flattened().is_some();
        let reduces = statement.reduced.is_some();
        let suits = |(input, &rows): (&Input<i64>, &Rows)| match input {
            Input::Tile(operand, Spread::Full) => {
                reduces || rows.is_one_row() || is_run(rows, operand.dtype)
            }
            Input::Tile(_, Spread::PerMatrix) => is_very_narrow,
            Input::Tile(_, Spread::PerCol) | Input::Scalar(_) | Input::Divisor(_) => true,
            other => matches!(other, Input::Absent),
        };
        let results_suit = match statement.destination {
            _ if reduces => is_very_narrow && layout.matrix_rows >= LEAST_ROWS,
            stored => stored.is_some_and(|it| is_run(layout.destination, it.dtype)),
        };
        results_suit
            && layout.run_rows == 0
            && statement.inputs.iter().zip(&layout.inputs).all(suits)
    }

    /// New rows of `dtype` with nothing between them, for `operand`. They last until the next
    /// operation.
    fn run_like(
        &self,
        tiles: &mut Tiles,
        operand: &Operand<i64>,
        dtype: DType,
        [rows, cols]: [usize; 2],
    ) -> Result<Matrix> {
        let info = BufferInfo {
            dtype,
            ..self.slot(operand.tile).0.clone()
        };
        let storage = tiles.fresh(&info, [1, rows.saturating_mul(cols)])?;
        let run = Matrix::row_major(storage.matrix.pointer, dtype, rows, cols, cols);
        tiles.retired.push(storage);
        Ok(run)
    }
}
