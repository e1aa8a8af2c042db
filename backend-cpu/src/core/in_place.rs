//! Computing a tile in the output that it is about to be stored to.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{Base, RawView, TileId};
use tilepipe_tile::position::Place;
use tilepipe_tile::{Memory, Result, Site};

use super::CpuCore;
use super::stacks::InTensor;
use super::tiles::{Owner, Storage, Tiles};
use crate::launch::Access;
use crate::matrix::copy;

/// An output of this many bytes is evicted from the caches before anyone reads it, so its stores
/// bypass them, unless all of the launch's tensors fit a cache that is near the cores.
const STREAMED_OUTPUT: usize = 8 << 20;

impl CpuCore {
    /// Makes `destination` the storage of `tile`, unless the kernel could observe the difference.
    pub(super) fn place(
        &self,
        site: Site,
        tile: TileId,
        destination: &RawView<i64>,
        is_one_statement: bool,
    ) -> Result<()> {
        let (info, slot) = self.slot(tile);
        let (Base::Tensor(base), Place::Gm) = (&destination.base, destination.place) else {
            return self.place_in_tile(tile, destination, is_one_statement);
        };
        // Between several steps, a kernel could read what the tensor held before.
        let is_unobservable =
            is_one_statement || self.context().tensors[base.tensor.0].is_write_only();
        if self.context().is_faithful
            || !is_unobservable
            || base.stack.is_some_and(|stack| stack.indices.is_some())
            || destination.dtype != info.dtype
            || info.place.memory() != Some(Memory::Ub)
        {
            return Ok(());
        }
        let tiles = &mut *self.tiles.borrow_mut();
        self.displace(tiles)?;
        let (tensor, InTensor::Matrix(matrix)) = self.access(site, destination, Access::Write)?
        else {
            return Ok(());
        };
        tiles.foresee(tile.buffer, matrix);
        let slot = &mut tiles.slots[slot];
        if matrix.has_contiguous_rows() && slot.shape == Some([matrix.rows, matrix.cols]) {
            let is_large = tensor.bytes() >= STREAMED_OUTPUT >> u32::from(base.is_streamed);
            let is_streamed = is_one_statement && is_large && !self.lookahead.borrow().is_idle();
            slot.storage = Some(Storage {
                matrix,
                owner: Owner::Tensor { is_streamed },
            });
            self.filled_in_place.set(Some(tile));
        }
        Ok(())
    }

    /// The same for part of a tile on its way to the cube. No statement can read that, and it keeps
    /// its block for as long as one statement runs.
    fn place_in_tile(
        &self,
        tile: TileId,
        view: &RawView<i64>,
        is_one_statement: bool,
    ) -> Result<()> {
        let (Base::Tile(target), Place::VectorToCube) = (view.base, view.place) else {
            return Ok(());
        };
        let (info, slot) = self.slot(tile);
        if self.context().is_faithful || !is_one_statement || view.dtype != info.dtype {
            return Ok(());
        }
        let tiles = &mut *self.tiles.borrow_mut();
        let part = self.part(tiles, target, &view.region)?;
        if tiles.slots[slot].shape == Some(part.rectangle.shape()) {
            tiles.slots[slot].storage = Some(Storage {
                matrix: self.writable(tiles, &part, false)?,
                owner: Owner::Tensor { is_streamed: false },
            });
        }
        Ok(())
    }

    /// Moves the tile that is being filled in place to a block, before another store can reach it.
    #[inline]
    pub(super) fn displace(&self, tiles: &mut Tiles) -> Result<()> {
        let Some(tile) = self.filled_in_place.take() else {
            return Ok(());
        };
        let (info, slot) = self.slot(tile);
        if let Some(Storage {
            matrix,
            owner: Owner::Tensor { .. },
        }) = tiles.slots[slot].storage
        {
            let block = tiles.fresh(info, [matrix.rows, matrix.cols])?;
            // SAFETY: both have the tile's shape and type. One is claimed, and the other is new.
            unsafe { copy(self.context().isa, block.matrix, matrix) };
            tiles.slots[slot].storage = Some(block);
        }
        Ok(())
    }

    /// Whether `view` is of a tile that lies in a tensor.
    pub(super) fn is_in_place(&self, tiles: &Tiles, view: &RawView<i64>) -> bool {
        let Base::Tile(tile) = view.base else {
            return false;
        };
        let storage = &tiles.slots[self.slot(tile).1].storage;
        matches!(
            storage,
            Some(Storage {
                owner: Owner::Tensor { .. },
                ..
            })
        )
    }
}
