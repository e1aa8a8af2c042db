//! The cube unit.
#![allow(unsafe_code)]

use tilepipe_tile::Result;
use tilepipe_tile::backend::{CubeUnit, Operand, Product};
use tilepipe_tile::error::ErrorKind;

use super::CpuCore;
use super::queues::same_shape;
use super::tiles::Owner;
use crate::multiply::{self, Start};

impl CubeUnit for CpuCore {
    fn multiply(&self, product: &Product<i64>) -> Result<()> {
        let ([m, n], k) = (
            product.accumulator.region.shape,
            product.left.region.shape[1],
        );
        let restarts = product.restart != 0;
        if self.context().is_faithful && restarts && k == 0 && m > 0 && n > 0 {
            let nothing =
                "Mmad does nothing when the inner length is 0, so it cannot start an accumulator";
            return Err(ErrorKind::Misplaced(nothing).into());
        }
        let tiles = &mut *self.tiles.borrow_mut();
        tiles.retired.clear();
        let mut read = |operand: &Operand<i64>, expected| {
            let part = self.part(tiles, operand.tile, &operand.region)?;
            same_shape(
                &part.info.name,
                "the multiply",
                operand.region.shape,
                expected,
            )?;
            self.readable(tiles, &part)
        };
        let (left, right) = (read(&product.left, [m, k])?, read(&product.right, [k, n])?);
        let start = match &product.bias {
            _ if !restarts => read(&product.accumulator, [m, n]).map(|_| Start::Keep)?,
            Some(bias) => Start::Bias(read(bias, [1, n])?.pointer.cast()),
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
        let sums = multiply::Product {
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
        // SAFETY: the shapes agree, the operands are floats and the rest `f32` by type, a bias has
        // contiguous rows, and no other tile shares the accumulator's block.
        unsafe {
            multiply::multiply(
                self.context().isa,
                &mut tiles.pool.packing,
                sums,
                left,
                right,
                start,
            )
        };
        Ok(())
    }
}
