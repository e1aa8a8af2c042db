//! The vector unit: checks a statement, and finds its operands' memory.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{
    BufferInfo, Input, LineStatement, Operand, Sink, SmallProducts, Spread, Statement, VectorUnit,
    WindowStatement,
};
use tilepipe_tile::error::AccessError;
use tilepipe_tile::expr::{Axis, Node, Value};
use tilepipe_tile::{DType, Error, Result};

use super::CpuCore;
use super::queues::same_shape;
use super::tiles::{Owner, Part, Storage, Tiles};
use crate::matrix::{Matrix, Products, copy};
use crate::statement::{self, Layout, MAX_INPUTS, Rows};

impl VectorUnit for CpuCore {
    fn evaluate<N: Node<i64>, K: Sink>(
        &self,
        statement: &Statement<'_, i64>,
        expression: &N,
    ) -> Result<()> {
        const {
            assert!(
                N::INPUTS <= MAX_INPUTS,
                "a statement reads at most 24 tiles and run-time integers"
            )
        };
        let layout = &mut *self.layout.borrow_mut();
        self.lay_out(layout, statement, K::REDUCE.map(|(_, axis)| axis))?;
        let may_flatten = const { !N::READS_PLACE && !matches!(K::REDUCE, Some((_, Axis::Row))) };
        let rest = match may_flatten && layout.is_narrow() {
            true => self.flatten(layout, statement)?,
            false => None,
        };
        // SAFETY: `lay_out` has checked the statement that the language made for `N` and `K`.
        let bad_gather = unsafe { statement::run::<N, K>(self.context().isa, layout, expression) };
        if let Some(rest) = rest {
            self.unflatten(rest, K::REDUCE.map(|(it, _)| (it, N::Value::IS_INTEGER)));
        }
        match bad_gather {
            None if layout.partial_tables.is_empty() => Ok(()),
            None => self.check_partial_tables(layout, statement),
            Some(slot) => Err(self.bad_gather(&statement.inputs[slot]).into()),
        }
    }

    fn along_lines(&self, statement: &LineStatement<i64>) -> Result<()> {
        self.run_lines(statement)
    }

    fn on_windows(&self, statement: &WindowStatement<i64>) -> Result<()> {
        self.run_windows(statement)
    }

    fn multiply_matrices(&self, statement: &SmallProducts<i64>) -> Result<()> {
        let tiles = &mut *self.tiles.borrow_mut();
        tiles.retired.clear();
        let [left, right, products] = statement.operands();
        let left = self.shaped(tiles, &left.0, left.1)?;
        let right = self.shaped(tiles, &right.0, right.1)?;
        let products = self.shaped(tiles, &products.0, products.1)?;
        let height = rows_per_matrix(statement.left.region.shape[0], statement.count)?;
        refuse_overlap(&left, Some(&products))?;
        refuse_overlap(&right, Some(&products))?;
        let products = Products {
            count: statement.count as usize,
            height,
            left: self.widened(tiles, &left)?,
            right: self.widened(tiles, &right)?,
            products: self.writable(tiles, &products, false)?,
        };
        // SAFETY: the shapes and overlaps are checked, and the language makes the products `f32`.
        unsafe { products.compute(self.context().isa) };
        Ok(())
    }
}

impl CpuCore {
    fn lay_out(
        &self,
        layout: &mut Layout,
        statement: &Statement<'_, i64>,
        axis: Option<Axis>,
    ) -> Result<()> {
        let tiles = &mut *self.tiles.borrow_mut();
        tiles.retired.clear();
        let (shape, matrices) = (statement.shape, statement.matrices.unwrap_or(1));
        let stored = statement
            .destination
            .map(|operand| self.shaped(tiles, &operand, shape))
            .transpose()?;
        let reduced = statement.reduced.zip(axis);
        let reduced = reduced
            .map(|(operand, axis)| self.shaped(tiles, &operand, [matrices, shape[axis as usize]]))
            .transpose()?;
        if let Some(stored) = &stored {
            refuse_overlap(stored, reduced.as_ref())?;
        }
        layout.matrices = matrices as usize;
        layout.matrix_rows = match statement.matrices {
            Some(matrices) => rows_per_matrix(shape[0], matrices)?,
            None => shape[0] as usize,
        };
        layout.partial_tables.clear();
        layout.run_rows = 0;
        for (slot, (input, rows)) in statement.inputs.iter().zip(&mut layout.inputs).enumerate() {
            match input {
                Input::Tile(operand, spread @ (Spread::Reinterpreted(_) | Spread::Nibbles)) => {
                    let part = self.part(tiles, operand.tile, &operand.region)?;
                    let [seen, own] = spread.ratio(operand.dtype).map(|count| count as i64);
                    let widened = |[rows, cols]: [i64; 2], by| [rows, cols.saturating_mul(by)];
                    let found = widened(operand.region.shape, seen);
                    same_shape(&part.info.name, "the statement", found, widened(shape, own))?;
                    refuse_overlap(&part, stored.as_ref())?;
                    refuse_overlap(&part, reduced.as_ref())?;
                    *rows = Rows::of(self.readable(tiles, &part)?);
                }
                Input::Tile(operand, spread) => {
                    let part =
                        self.shaped(tiles, operand, needed(*spread, shape, matrices, operand))?;
                    let is_in_place = |stored: &&Part<'_>| {
                        *spread == Spread::Full && stored.rectangle == part.rectangle
                    };
                    refuse_overlap(&part, stored.as_ref().filter(|stored| !is_in_place(stored)))?;
                    refuse_overlap(&part, reduced.as_ref())?;
                    if *spread == Spread::Full && tiles.slots[part.slot].deferred.is_some() {
                        let run = axis.is_none().then_some(&mut layout.run_rows);
                        if let Some(in_input) = self.read_deferred(tiles, &part, run)? {
                            *rows = in_input;
                            continue;
                        }
                    }
                    *rows = Rows::of(
                        if self.context().is_faithful && *spread == Spread::Gathered {
                            let table = self.partial_table(&tiles.slots[part.slot], &part, slot)?;
                            layout.partial_tables.extend(table);
                            self.elements(tiles, &part)?
                        } else {
                            self.readable(tiles, &part)?
                        },
                    );
                    match spread {
                        Spread::PerMatrix => *rows = rows.repeated(layout.matrix_rows),
                        Spread::PerRow => *rows = rows.per_row(operand.dtype),
                        _ => {}
                    }
                }
                Input::Transposed(operand) => {
                    *rows = Rows::of(self.transposed(tiles, operand, shape)?);
                }
                Input::Divisor(0) => return Err(AccessError::DivisionByZero.into()),
                Input::Scalar(value) | Input::Divisor(value) => *rows = Rows::scalar(*value),
                Input::Absent => *rows = Rows::NONE,
            }
        }
        if let Some(part) = &stored {
            layout.destination = Rows::of(self.writable(tiles, part, false)?);
            let storage = &tiles.slots[part.slot].storage;
            layout.is_streamed = matches!(
                storage,
                Some(Storage {
                    owner: Owner::Tensor { is_streamed: true },
                    ..
                })
            );
        }
        if let Some(part) = &reduced {
            let results = self.writable(tiles, part, false)?;
            (layout.reduced, layout.reduced_pitch) =
                (results.pointer.cast_mut(), results.row_bytes());
        }
        // Each length equals that of a checked operand, or is the language's 1.
        layout.shape = shape.map(|len| len as usize);
        layout.prefetch = self
            .lookahead
            .borrow_mut()
            .advance(layout.shape, self.context().isa.width());
        Ok(())
    }

    #[inline(always)]
    pub(super) fn shaped(
        &self,
        tiles: &Tiles,
        operand: &Operand<i64>,
        expected: [i64; 2],
    ) -> Result<Part<'_>> {
        let part = self.part(tiles, operand.tile, &operand.region)?;
        same_shape(
            &part.info.name,
            "the statement",
            operand.region.shape,
            expected,
        )?;
        Ok(part)
    }

    /// The floats of `part` as `f32`. A copy lasts until the next operation.
    pub(super) fn widened(&self, tiles: &mut Tiles, part: &Part<'_>) -> Result<Matrix> {
        let matrix = self.readable(tiles, part)?;
        if matrix.dtype == DType::F32 {
            return Ok(matrix);
        }
        let info = BufferInfo {
            dtype: DType::F32,
            ..part.info.clone()
        };
        let storage = tiles.fresh(&info, [matrix.rows, matrix.cols])?;
        let wide = storage.matrix;
        tiles.retired.push(storage);
        // SAFETY: both are floats of one shape, and the new block is no one else's.
        unsafe { copy(self.context().isa, wide, matrix) };
        Ok(wide)
    }

    #[cold]
    fn check_partial_tables(&self, layout: &Layout, statement: &Statement<'_, i64>) -> Result<()> {
        for table in &layout.partial_tables {
            if let Some(index) = table.unwritten_read.get()
                && let Input::Tile(operand, _) = statement.inputs[table.slot]
            {
                let name = self.slot(operand.tile).0.name.to_string();
                let index = [0, 1].map(|axis| operand.region.start[axis] as usize + index[axis]);
                return Err(AccessError::Unwritten {
                    name,
                    index: index.into(),
                }
                .into());
            }
        }
        Ok(())
    }

    #[cold]
    fn bad_gather(&self, input: &Input<i64>) -> AccessError {
        let Input::Tile(table, _) = input else {
            unreachable!("only a tile is gathered from")
        };
        let name = self.slot(table.tile).0.name.to_string();
        AccessError::GatherIndex {
            name,
            columns: table.region.shape[1] as usize,
        }
    }
}

/// The shape that an operand must have in a statement of `rows × cols`.
#[inline(always)]
fn needed(
    spread: Spread,
    [rows, cols]: [i64; 2],
    matrices: i64,
    operand: &Operand<i64>,
) -> [i64; 2] {
    let [own_rows, own_cols] = operand.region.shape;
    match spread {
        Spread::PerRow => [1, rows],
        Spread::PerCol => [1, cols],
        Spread::PerMatrix => [matrices, cols],
        Spread::Gathered => [if own_rows == 1 { 1 } else { rows }, own_cols],
        _ => [rows, cols],
    }
}

/// `rows / matrices`, which must leave nothing over.
fn rows_per_matrix(rows: i64, matrices: i64) -> Result<usize> {
    let height = rows / matrices.max(1);
    if height.checked_mul(matrices) != Some(rows) {
        return Err(AccessError::UnevenMatrices { rows, matrices }.into());
    }
    Ok(height as usize)
}

/// The result would depend on the order of the lanes, which differs between devices.
#[inline(always)]
pub(super) fn refuse_overlap(read: &Part<'_>, written: Option<&Part<'_>>) -> Result<()> {
    match written {
        Some(written)
            if written.slot == read.slot && written.rectangle.overlaps(&read.rectangle) =>
        {
            Err(overlap(&read.info.name))
        }
        _ => Ok(()),
    }
}

#[cold]
fn overlap(name: &str) -> Error {
    AccessError::Overlap { name: name.into() }.into()
}
