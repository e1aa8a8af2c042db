//! Right factors whose rows are picked by index. A multiply with few rows reads them where they lie,
//! so their loads are [deferred](super::deferred) all the way to L0B.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{Base, Product, RawView};
use tilepipe_tile::{Memory, Result};

use super::CpuCore;
use super::tiles::{Part, Tiles};
use crate::launch::StackRows;
use crate::multiply::{self, Gathered};

impl CpuCore {
    /// Hands a deferred load on from L1 to L0B. Returns whether it did.
    #[inline(always)]
    pub(super) fn pass_deferred(
        &self,
        tiles: &mut Tiles,
        to: &RawView<i64>,
        from: &RawView<i64>,
    ) -> Result<bool> {
        let (Base::Tile(to_tile), Base::Tile(from_tile)) = (to.base, from.base) else {
            return Ok(false);
        };
        if to.place.memory() != Some(Memory::L0B)
            || tiles.slots[self.slot(from_tile).1].deferred.is_none()
        {
            return Ok(false);
        }
        let source = self.part(tiles, from_tile, &from.region)?;
        let destination = self.part(tiles, to_tile, &to.region)?;
        let Some(rows) = deferred(tiles, &source).filter(|_| destination.is_whole()) else {
            return Ok(false);
        };
        let rows = rows.clone().transposed_if(from.is_transposed);
        let slot = &mut tiles.slots[destination.slot];
        (slot.storage, slot.deferred) = (None, Some(rows));
        Ok(true)
    }

    /// Multiplies by a right factor that has not been loaded, if that pays. Returns whether it did.
    #[inline(always)]
    pub(super) fn multiply_deferred(
        &self,
        tiles: &mut Tiles,
        product: &Product<i64>,
    ) -> Result<bool> {
        let is_plain = product.restart != 0 && product.bias.is_none();
        if !is_plain
            || tiles.slots[self.slot(product.right.tile).1]
                .deferred
                .is_none()
        {
            return Ok(false);
        }
        let [left, right, sums] = [&product.left, &product.right, &product.accumulator]
            .map(|operand| self.part(tiles, operand.tile, &operand.region));
        let (left, right, sums) = (left?, right?, sums?);
        let ([m, k], [_, n]) = (left.rectangle.shape(), right.whole);
        let agrees = right.whole == [k, n] && sums.rectangle.shape() == [m, n];
        let isa = self.context().isa;
        let Some((lines, line, are_columns)) = deferred(tiles, &right)
            .filter(|rows| agrees && Gathered::suits(isa, m, rows.first_row()))
            .map(|rows| (rows.addresses(), rows.first_row(), rows.is_transposed()))
        else {
            return Ok(false);
        };
        let (a, c) = (
            self.readable(tiles, &left)?,
            self.writable(tiles, &sums, false)?,
        );
        let c = multiply::Product {
            pointer: c.pointer.cast_mut().cast(),
            pitch: c.row_stride as usize,
        };
        let (length, dtype) = (line.cols, line.dtype);
        let b = Gathered {
            lines: &lines,
            length,
            dtype,
            are_columns,
        };
        // SAFETY: the shapes agree, an input's rows are readable throughout the launch, and no other
        // tile shares the accumulator's block.
        unsafe { b.multiply(isa, &mut tiles.pool.packing, c, a) };
        Ok(true)
    }
}

/// The rows that `part` is to hold, if it is a whole tile that has not been loaded.
fn deferred<'a>(tiles: &'a Tiles, part: &Part<'_>) -> Option<&'a StackRows> {
    let slot = &tiles.slots[part.slot];
    (slot.deferred.as_ref()).filter(|_| slot.storage.is_none() && part.is_whole())
}
