//! What each of a core's tiles holds. A tile is a copy-on-write view of an input or of a block.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;

use tilepipe_tile::backend::{BufferId, BufferInfo, Region, TileId};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Memory, Result};

use super::flat::MOST_COLS;
use super::predictor::StridePredictor;
use super::{Context, CpuCore};
use crate::Isa;
use crate::launch::{StackRows, Tensor};
use crate::matrix::{Matrix, copy};
use crate::pool::{Block, CACHE_LINE, Pool, is_unshared};
use crate::rectangle::Rectangle;

/// Elements of a tile, and what keeps them alive.
#[derive(Clone)]
pub struct Storage {
    pub matrix: Matrix,
    pub owner: Owner,
}

impl Storage {
    /// Part of `tensor`, as the source of a copy.
    #[inline(always)]
    pub fn in_tensor(tensor: &Tensor, matrix: Matrix) -> Self {
        let owner = match tensor.is_constant() {
            true => Owner::Constant,
            false => Owner::Tensor { is_streamed: false },
        };
        Self { matrix, owner }
    }
}

#[derive(Clone)]
pub enum Owner {
    /// An input, which nothing writes.
    Constant,
    /// A claimed part of a writable tensor, or part of a cross-core tile. Only a tile that is about
    /// to be stored there has it.
    Tensor { is_streamed: bool },
    /// Memory of this core, which other tiles may share.
    Block(Rc<Block>),
}

#[derive(Default)]
pub struct Slot {
    /// `None` for a scratch tile, which has its buffer's capacity.
    pub shape: Option<[usize; 2]>,
    /// Of the tile's whole shape; `None` until it is first used.
    pub storage: Option<Storage>,
    /// Rows of an input that the tile holds for as long as it has no storage.
    pub deferred: Option<StackRows>,
    /// In the emulator, for each element: 0, or 1 more than the vector core that wrote it.
    pub writers: Vec<u8>,
}

pub struct Tiles {
    pub slots: Vec<Slot>,
    pub pool: Box<Pool>,
    /// Storage that a write has replaced, kept alive because the same operation may still read it.
    pub retired: Vec<Storage>,
    /// `None` until the first multiply, since only multiplies prefetch by it.
    pub predictor: Option<StridePredictor>,
}

// Empty slots from the last phase. Allocating them takes a good part of a small launch.
thread_local!(static KEPT_SLOTS: Cell<Vec<Slot>> = const { Cell::new(Vec::new()) });

/// A checked part of a tile.
#[derive(Clone)]
pub struct Part<'a> {
    pub info: &'a BufferInfo,
    pub slot: usize,
    pub rectangle: Rectangle,
    /// The shape of the whole tile.
    pub whole: [usize; 2],
}

impl Part<'_> {
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        self.rectangle.shape() == self.whole
    }

    #[inline(always)]
    pub fn of(&self, matrix: Matrix) -> Matrix {
        let [rows, cols] = self.rectangle.0.clone();
        matrix.block(rows, cols)
    }
}

impl CpuCore {
    /// Each vector core has its own UB. The cube's memories and cross-core tiles are the block's.
    #[inline(always)]
    pub(super) fn slot(&self, tile: TileId) -> (&BufferInfo, usize) {
        let context = self.context();
        let info = &context.buffers[tile.buffer.index()];
        let sub_core = self
            .current
            .get()
            .sub_core
            .filter(|_| info.place.memory() == Some(Memory::Ub));
        (
            info,
            tile.slot as usize * context.sub_cores + sub_core.unwrap_or(0),
        )
    }

    #[inline(always)]
    pub(super) fn part(
        &self,
        tiles: &Tiles,
        tile: TileId,
        region: &Region<i64>,
    ) -> Result<Part<'_>> {
        let (info, slot) = self.slot(tile);
        let whole = tiles.slots[slot].shape.unwrap_or(info.capacity);
        let rectangle = Rectangle::check(region, whole).map_err(|outside| {
            let axis = outside.side;
            outside.of(&info.name, axis)
        })?;
        Ok(Part {
            info,
            slot,
            rectangle,
            whole,
        })
    }

    /// The part's elements, which stay readable until the next operation starts.
    #[inline(always)]
    pub(super) fn readable(&self, tiles: &mut Tiles, part: &Part<'_>) -> Result<Matrix> {
        if self.context().is_faithful {
            self.check_read(&tiles.slots[part.slot], part)?;
        }
        self.elements(tiles, part)
    }

    /// The same, whether or not they have been written.
    #[inline(always)]
    pub(super) fn elements(&self, tiles: &mut Tiles, part: &Part<'_>) -> Result<Matrix> {
        match &tiles.slots[part.slot].storage {
            Some(storage) => Ok(part.of(storage.matrix)),
            None => self.without_storage(tiles, part.clone()),
        }
    }

    /// The part's elements in rows that no other tile shares. They hold their old values if
    /// `keeps` is set, and matrices made `readable` before still do.
    #[inline(always)]
    pub(super) fn writable(
        &self,
        tiles: &mut Tiles,
        part: &Part<'_>,
        keeps: bool,
    ) -> Result<Matrix> {
        if self.context().is_faithful {
            self.note_write(&mut tiles.slots[part.slot], part)?;
        }
        tiles.make_writable(self.context().isa, part, keeps || !part.is_whole())
    }
}

impl Tiles {
    pub fn new(context: &Context<'_>) -> Self {
        let count = context
            .buffers
            .last()
            .map_or(0, |last| last.first_slot + last.count);
        let mut slots = KEPT_SLOTS.try_with(Cell::take).unwrap_or_default();
        slots.resize_with(count * context.sub_cores, Slot::default);
        Self {
            slots,
            pool: Pool::take(),
            retired: Vec::new(),
            predictor: None,
        }
    }

    pub fn clear(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.reset(None));
    }

    /// Has the multiplies prefetch the tile of GM that `queue` will probably touch after `tile`.
    pub fn foresee(&mut self, queue: BufferId, tile: Matrix) {
        if let Some(next) = self.predictor.as_mut().and_then(|it| it.next(queue, tile)) {
            self.pool.packing.expect(tile, next);
        }
    }

    pub fn finish(mut self) {
        self.pool.packing.forget();
        self.pool.give_back();
        let _ = KEPT_SLOTS.try_with(|kept| kept.set(self.slots));
    }

    /// A new block for a tile, whose rows start on cache lines unless they are very short.
    #[inline(always)]
    pub fn fresh(&mut self, info: &BufferInfo, [rows, cols]: [usize; 2]) -> Result<Storage> {
        let (dtype, line) = (info.dtype, CACHE_LINE / info.dtype.size());
        let lines = cols.div_ceil(line);
        let pitch = match info.place.memory() {
            Some(Memory::Ub) if (1..=MOST_COLS).contains(&cols) => cols,
            // Rows a large power of two apart would crowd into a few sets of the cache.
            _ => (lines + usize::from(lines.is_multiple_of(16))).saturating_mul(line),
        };
        let block = self
            .pool
            .acquire(dtype, rows.saturating_mul(pitch))
            .ok_or_else(|| ArgumentError::Allocation {
                name: info.name.to_string(),
                shape: vec![rows, cols],
                dtype,
            })?;
        let matrix = Matrix::row_major(block.pointer(), dtype, rows, cols, pitch);
        Ok(Storage {
            matrix,
            owner: Owner::Block(block),
        })
    }

    /// A new block for a column-major tile, whose columns start on cache lines.
    pub fn fresh_columns(
        &mut self,
        info: &BufferInfo,
        [rows, cols]: [usize; 2],
    ) -> Result<Storage> {
        let mut storage = self.fresh(info, [cols, rows])?;
        storage.matrix = storage.matrix.transposed();
        Ok(storage)
    }

    /// An accumulator's part, if it lies in contiguous columns that no other tile shares. One that
    /// is still empty is laid out so if that `is_better`.
    #[inline(always)]
    pub fn in_columns(
        &mut self,
        part: &Part<'_>,
        is_better: impl FnOnce() -> bool,
    ) -> Result<Option<Matrix>> {
        if self.slots[part.slot].storage.is_none() && is_better() {
            self.slots[part.slot].storage = Some(self.fresh_columns(part.info, part.whole)?);
        }
        Ok(match &self.slots[part.slot].storage {
            Some(Storage {
                matrix,
                owner: Owner::Block(block),
            }) if matrix.col_stride != 1 && matrix.row_stride == 1 && is_unshared(block) => {
                Some(part.of(*matrix))
            }
            _ => None,
        })
    }

    #[inline(always)]
    pub fn make_writable(&mut self, isa: Isa, part: &Part<'_>, keeps: bool) -> Result<Matrix> {
        if let Some(Storage { matrix, owner }) = &self.slots[part.slot].storage {
            let is_ours = match owner {
                Owner::Constant => false,
                Owner::Tensor { .. } => true,
                Owner::Block(block) => is_unshared(block) && matrix.col_stride == 1,
            };
            if is_ours {
                return Ok(part.of(*matrix));
            }
        }
        self.reallocate(isa, part.info, part.slot, part.whole, keeps)?;
        let storage = self.slots[part.slot].storage.as_ref();
        Ok(part.of(storage.expect("it was just allocated").matrix))
    }

    /// Gives a slot a block of its own.
    #[inline(never)]
    fn reallocate(
        &mut self,
        isa: Isa,
        info: &BufferInfo,
        slot: usize,
        shape: [usize; 2],
        keeps: bool,
    ) -> Result<()> {
        let fresh = self.fresh(info, shape)?;
        let matrix = fresh.matrix;
        if let Some(old) = self.slots[slot].storage.replace(fresh) {
            if keeps {
                // SAFETY: both have the tile's shape and type, and the new block is no one else's.
                unsafe { copy(isa, matrix, old.matrix) };
            }
            self.retired.push(old);
        } else if let Some(rows) = self.slots[slot].deferred.take().filter(|_| keeps) {
            // SAFETY: as above, and an input's rows are readable throughout the launch.
            unsafe { rows.load(isa, matrix) };
        }
        Ok(())
    }
}

impl Slot {
    #[inline(always)]
    pub fn reset(&mut self, shape: Option<[usize; 2]>) {
        self.shape = shape;
        self.storage = None;
        self.deferred = None;
        self.writers.clear();
    }
}
