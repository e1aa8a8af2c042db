//! A queue tile's life. One thread runs a block in order, so there is nothing to wait for.

use tilepipe_tile::backend::{BufferInfo, Queues, TileId};
use tilepipe_tile::error::AccessError;
use tilepipe_tile::position::Place;
use tilepipe_tile::{Error, Result, Site};

use super::CpuCore;

impl Queues for CpuCore {
    #[inline(always)]
    fn alloc(&self, _: Site, tile: TileId, shape: [i64; 2]) -> Result<()> {
        let (info, slot) = self.slot(tile);
        let size = shape.map(|len| usize::try_from(len).unwrap_or(usize::MAX));
        if size[0] > info.capacity[0] || size[1] > info.capacity[1] {
            return Err(too_large(info, shape));
        }
        // The vector cores allocate one cross-core tile between them.
        if info.place == Place::VectorToCube && self.current.get().sub_core > Some(0) {
            return self.expect_shape(tile, "the other vector core's alloc", shape);
        }
        self.tiles.borrow_mut().slots[slot].reset(Some(size));
        Ok(())
    }

    #[inline(always)]
    fn enque(&self, _: Site, tile: TileId, _: Option<[Place; 2]>) -> Result<()> {
        self.filled_in_place
            .update(|filled| filled.filter(|&other| other != tile));
        Ok(())
    }

    #[inline(always)]
    fn deque(&self, _: Site, tile: TileId, shape: [i64; 2], _: Option<[Place; 2]>) -> Result<()> {
        self.expect_shape(tile, "the deque", shape)
    }

    #[inline(always)]
    fn free(&self, _: Site, tile: TileId) -> Result<()> {
        let (info, slot) = self.slot(tile);
        let has_more_readers = info.place == Place::CubeToVector
            && self
                .current
                .get()
                .sub_core
                .is_some_and(|pass| pass + 1 < self.context().sub_cores);
        if !has_more_readers {
            self.tiles.borrow_mut().slots[slot].reset(Some([0; 2]));
        }
        Ok(())
    }
}

impl CpuCore {
    #[inline(always)]
    fn expect_shape(
        &self,
        tile: TileId,
        operation: &'static str,
        expected: [i64; 2],
    ) -> Result<()> {
        let (info, slot) = self.slot(tile);
        let found = self.tiles.borrow().slots[slot]
            .shape
            .unwrap_or(info.capacity);
        same_shape(&info.name, operation, found.map(|len| len as i64), expected)
    }
}

#[inline(always)]
pub(super) fn same_shape(
    name: &str,
    operation: &'static str,
    found: [i64; 2],
    expected: [i64; 2],
) -> Result<()> {
    // One by one: a wide load of two integers that were just stored would stall.
    if found[0] == expected[0] && found[1] == expected[1] {
        return Ok(());
    }
    Err(shape_mismatch(name, operation, found, expected))
}

#[cold]
fn too_large(info: &BufferInfo, shape: [i64; 2]) -> Error {
    let (queue, capacity) = (info.name.to_string(), info.capacity);
    AccessError::TooLarge {
        queue,
        shape,
        capacity,
    }
    .into()
}

#[cold]
fn shape_mismatch(
    name: &str,
    operation: &'static str,
    found: [i64; 2],
    expected: [i64; 2],
) -> Error {
    let name = name.into();
    AccessError::ShapeMismatch {
        name,
        operation,
        found,
        expected,
    }
    .into()
}
