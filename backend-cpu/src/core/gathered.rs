//! Right factors whose rows are picked by index. A multiply with few rows reads them where they lie,
//! so their loads into L1 are [deferred](super::deferred).
#![allow(unsafe_code)]

use tilepipe_tile::Result;
use tilepipe_tile::backend::Product;

use super::CpuCore;
use super::tiles::{Part, Tiles};
use crate::launch::StackRows;
use crate::multiply::{self, Gathered};

impl CpuCore {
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
        let [turns_left, are_columns] = product.is_transposed;
        let ([m, k], [_, n]) = (left.rectangle.shape(), sums.rectangle.shape());
        let stored = if are_columns { [n, k] } else { [k, n] };
        let agrees = !turns_left && right.whole == stored && sums.rectangle.shape() == [m, n];
        let isa = self.context().isa;
        let Some((lines, line)) = deferred(tiles, &right)
            .filter(|rows| agrees && Gathered::suits(isa, m, rows.first_row()))
            .map(|rows| (rows.addresses(), rows.first_row()))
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
