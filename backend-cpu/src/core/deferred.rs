//! Loads that wait until the tile is used, since a statement can often read the input where it lies.
//!
//! These are the broadcasts that two strides cannot describe to a statement: one element for a
//! whole row, and a stack whose matrices are not evenly spaced. A multiply does the
//! same for [gathered](super::gathered) rows. Any other use makes the copy.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{RawView, TileId};
use tilepipe_tile::position::Place;
use tilepipe_tile::{DType, Memory, Result};

use super::CpuCore;
use super::flat::MOST_COLS;
use super::stacks::InTensor;
use super::tiles::{Owner, Part, Storage, Tiles};
use crate::launch::StackRows;
use crate::matrix::Matrix;
use crate::statement::Rows;

/// A statement starts its loops again for each matrix, so smaller ones are cheaper to copy.
const LEAST_MATRIX: usize = 48;

impl CpuCore {
    /// Notes that `view`, of `tile`, is to hold `source`, which is `dtype` and part of an input.
    /// Returns whether it did, or else the copy must be made now.
    pub(super) fn defer(
        &self,
        tiles: &mut Tiles,
        (tile, view): (TileId, &RawView<i64>),
        (source, dtype): (&InTensor, DType),
    ) -> Result<bool> {
        let part = self.part(tiles, tile, &view.region)?;
        let slot = &mut tiles.slots[part.slot];
        let is_right_factor = view.place == Place::B1 && matches!(source, InTensor::Stack(_));
        let is_possible = !self.context().is_faithful
            && (view.place.memory() == Some(Memory::Ub) || is_right_factor)
            && !view.is_transposed
            && dtype == view.dtype
            && dtype.is_float()
            && slot.storage.is_none()
            && part.is_whole()
            && !part.rectangle.is_empty();
        let rows = match source {
            _ if !is_possible => return Ok(false),
            InTensor::Matrix(matrix) => StackRows::of_matrix(*matrix),
            InTensor::Stack(rows) if is_right_factor || rows.whole_matrices().is_some() => {
                rows.clone()
            }
            InTensor::Stack(_) => return Ok(false),
        };
        slot.deferred = Some(rows);
        Ok(true)
    }

    /// The elements of a tile that has no storage. A deferred stack is read where it lies if its pages
    /// follow each other, as a new prompt's do, or if the part is within one matrix.
    #[inline(never)]
    pub(super) fn without_storage(&self, tiles: &mut Tiles, part: Part<'_>) -> Result<Matrix> {
        let ([rows, cols], slot) = (&part.rectangle.0, &mut tiles.slots[part.slot]);
        if let Some(matrix) = slot.deferred.as_ref().and_then(StackRows::as_run) {
            let owner = Owner::Constant;
            (slot.storage, slot.deferred) = (Some(Storage { matrix, owner }), None);
            return Ok(part.of(matrix));
        }
        match (slot.deferred.as_ref()).and_then(|stack| stack.in_one_matrix(rows)) {
            Some(matrix) if matrix.col_stride == 1 => Ok(matrix.block(0..rows.len(), cols.clone())),
            _ => tiles.make_writable(self.context().isa, &part, true),
        }
    }

    /// How a statement reads `part` without the copy, if its load was deferred and that is possible.
    ///
    /// `run` has the rows after which the statement's inputs jump, or 0 until one needs to. A
    /// statement that cannot jump has none.
    #[inline(never)]
    pub(super) fn read_deferred(
        &self,
        tiles: &mut Tiles,
        part: &Part<'_>,
        run: Option<&mut usize>,
    ) -> Result<Option<Rows>> {
        let slot = &tiles.slots[part.slot];
        let stack = (slot.deferred.clone()).filter(|_| slot.storage.is_none() && part.is_whole());
        let Some(((first, pitch), stack)) = stack.and_then(|it| Some((it.whole_matrices()?, it)))
        else {
            return Ok(None);
        };
        let (isa, step) = (self.context().isa, 2 * self.context().isa.width());
        if first.col_stride == 0 && first.cols > step.max(MOST_COLS) {
            let storage = tiles.fresh(part.info, [part.whole[0], step])?;
            let rows = Rows::of(storage.matrix).along_whole_rows();
            // SAFETY: an input's rows are readable, and the new block has as many of that type.
            unsafe { stack.with_cols(step).load(isa, storage.matrix) };
            tiles.retired.push(storage);
            return Ok(Some(rows));
        }
        let can_jump = first.has_contiguous_rows() && first.rows * first.cols >= LEAST_MATRIX;
        let run = run.filter(|run| can_jump && [0, first.rows].contains(run));
        Ok(run.map(|run| {
            *run = first.rows;
            Rows::of(first).jumping(first.rows, pitch * first.dtype.size() as isize)
        }))
    }
}
