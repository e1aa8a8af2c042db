//! The cube unit.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{CubeUnit, Operand, Product, QuantizedProduct};
use tilepipe_tile::error::{ChipError, ErrorKind};
use tilepipe_tile::{DType, Error, Result};

use super::CpuCore;
use super::queues::same_shape;
use super::tiles::Owner;
use crate::matrix::Matrix;
use crate::multiply::{self, Start, quantized};

impl CubeUnit for CpuCore {
    fn multiply(&self, product: &Product<i64>) -> Result<()> {
        let [turns_left, turns_right] = product.is_transposed;
        let [m, n] = product.accumulator.region.shape;
        let k = product.left.region.shape[usize::from(!turns_left)];
        let restarts = product.restart != 0;
        if self.context().is_faithful && restarts && k == 0 && m > 0 && n > 0 {
            let nothing =
                "Mmad does nothing when the inner length is 0, so it cannot start an accumulator";
            return Err(ErrorKind::Misplaced(nothing).into());
        }
        let tiles = &mut *self.tiles.borrow_mut();
        tiles.retired.clear();
        if self.multiply_deferred(tiles, product)? {
            return Ok(());
        }
        let mut read = |operand: &Operand<i64>, expected, is_turned: bool| {
            let part = self.part(tiles, operand.tile, &operand.region)?;
            let found = [is_turned, !is_turned].map(|axis| operand.region.shape[usize::from(axis)]);
            same_shape(&part.info.name, "the multiply", found, expected)?;
            Ok::<_, Error>(self.readable(tiles, &part)?.transposed_if(is_turned))
        };
        let left = read(&product.left, [m, k], turns_left)?;
        let right = read(&product.right, [k, n], turns_right)?;
        let addend = match &product.bias {
            _ if !restarts => Some(read(&product.accumulator, [m, n], false)?),
            Some(bias) => Some(Matrix {
                rows: m as usize,
                row_stride: 0,
                ..read(bias, [1, n], false)?
            }),
            None => None,
        };
        let start = match addend {
            _ if !restarts => Start::Keep,
            Some(bias) => Start::Bias(bias.pointer.cast()),
            None => Start::Zero,
        };
        let part = self.part(tiles, product.accumulator.tile, &product.accumulator.region)?;
        let may_turn = !self.context().is_faithful && !matches!(start, Start::Bias(_));
        let is_better = || multiply::prefers_transpose(self.context().isa, left, right);
        let turned = if may_turn {
            tiles.in_columns(&part, is_better)?
        } else {
            None
        };
        let (sums, left, right) = match turned {
            Some(sums) => (sums.transposed(), right.transposed(), left.transposed()),
            None => (self.writable(tiles, &part, !restarts)?, left, right),
        };
        let c = multiply::Product {
            pointer: sums.pointer.cast_mut().cast(),
            pitch: sums.row_stride as usize,
        };
        let b = if turned.is_some() {
            product.left
        } else {
            product.right
        };
        let (_, slot) = self.slot(b.tile);
        let owner = tiles.slots[slot].storage.as_ref().map(|it| &it.owner);
        let is_input = matches!(owner, Some(Owner::Constant));
        // SAFETY: an input outlasts the phase unchanged, and `Tiles::finish` forgets it.
        unsafe { tiles.pool.packing.set_b_constant(is_input) };
        tiles.predictor.get_or_insert_default();
        let is_checked = self.context().is_faithful && left.dtype == DType::I8;
        // SAFETY: the shapes agree, the language allows these types, a bias has contiguous rows,
        // and no other tile shares the accumulator's block.
        unsafe {
            let before = addend.filter(|_| is_checked).map(|addend| integers(addend));
            let (isa, workspace) = (self.context().isa, &mut tiles.pool.packing);
            multiply::multiply(isa, workspace, c, left, right, start);
            before.map_or(Ok(()), |before| {
                check_overflow(&part.info.name, &before, sums)
            })
        }
    }

    #[inline]
    fn multiplies_in_l1(&self) -> bool {
        !self.context().is_faithful
    }

    fn multiply_quantized(&self, product: &QuantizedProduct<i64>) -> Result<()> {
        let tiles = &mut *self.tiles.borrow_mut();
        let mut stored = |view| Ok::<_, Error>(self.source(tiles, product.site, view)?.matrix);
        let weights = quantized::Weights {
            format: product.format,
            codes: stored(&product.codes)?,
            scales: stored(&product.scales)?,
            zeros: product.zeros.as_ref().map(stored).transpose()?,
            skipped: product.skipped as usize,
        };
        let part = self.part(tiles, product.left.tile, &product.left.region)?;
        let owner = tiles.slots[part.slot].storage.as_ref().map(|it| &it.owner);
        let left = quantized::Left {
            is_constant: matches!(owner, Some(Owner::Constant)),
            may_round: product.may_round,
            matrix: self.readable(tiles, &part)?,
        };
        let part = self.part(tiles, product.accumulator.tile, &product.accumulator.region)?;
        let sums = self.writable(tiles, &part, false)?;
        if sums.rows != left.matrix.rows || !weights.cover([left.matrix.cols, sums.cols]) {
            return Err(ErrorKind::Misplaced("the codes do not match the product's shape").into());
        }
        let (isa, workspace) = (self.context().isa, &mut tiles.pool.packing);
        // SAFETY: the shapes were just checked, and no other tile shares the accumulator's block.
        // An input outlasts the phase unchanged, and `Tiles::finish` forgets it.
        unsafe { quantized::multiply(isa, workspace, sums, left, weights) };
        Ok(())
    }
}

/// The elements of a readable matrix of `i32`, row by row.
unsafe fn integers(matrix: Matrix) -> Vec<i32> {
    let pointers =
        (0..matrix.rows * matrix.cols).map(|at| matrix.at(at / matrix.cols, at % matrix.cols));
    // SAFETY: the caller's promise.
    pointers.map(|pointer| unsafe { *pointer.cast() }).collect()
}

/// Reports the first of the readable `sums` that has wrapped since it held `before`. What fits L0
/// is too short to wrap all the way round.
unsafe fn check_overflow(name: &str, before: &[i32], sums: Matrix) -> Result<()> {
    // SAFETY: the caller's promise.
    for (at, (&old, new)) in before.iter().zip(unsafe { integers(sums) }).enumerate() {
        let exact = i64::from(old) + i64::from(new.wrapping_sub(old));
        if exact != i64::from(new) {
            let index = [at / sums.cols, at % sums.cols];
            let fault = format!("the sum at {index:?} of `{name}` reaches {exact}, beyond i32");
            return Err(ChipError::Unsupported(fault).into());
        }
    }
    Ok(())
}
