//! Copies, most of which the fast device turns into a shared view.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{Base, Copies, RawView, TileId, Transfer};
use tilepipe_tile::expr::ScalarValue;
use tilepipe_tile::{DType, Element, Memory, Result, Site, with_element};

use super::queues::same_shape;
use super::stacks::InTensor;
use super::tiles::{Owner, Storage, Tiles};
use super::{CpuCore, atomic, print};
use crate::launch::{Access, Claimant};
use crate::matrix::{Matrix, copy};

impl Copies for CpuCore {
    fn copy(&self, transfer: &Transfer<'_, i64>) -> Result<()> {
        let Transfer {
            site,
            destination,
            source,
            ..
        } = *transfer;
        same_shape(
            self.name_of(destination),
            "the copy",
            destination.shape(),
            source.shape(),
        )?;
        let tiles = &mut *self.tiles.borrow_mut();
        if let Base::Tensor(_) = destination.base {
            self.displace(tiles)?;
            if self.is_in_place(tiles, source) {
                return Ok(());
            }
        }
        if let (Base::Tile(tile), Base::Tensor(_)) = (destination.base, &source.base) {
            return self.load(tiles, tile, transfer);
        }
        let mut from = self.source(tiles, site, source)?;
        if transfer.relu || transfer.scaling.is_some() {
            from = self.fixpipe(tiles, transfer, from.matrix)?;
        }
        match destination.base {
            Base::Tile(tile) => self.copy_to_tile(tiles, tile, destination, from),
            Base::Tensor(_) => self.copy_to_tensor(transfer, from.matrix),
        }
    }

    fn read(&self, site: Site, element: &RawView<i64>) -> Result<i64> {
        let tiles = &mut self.tiles.borrow_mut();
        let matrix = match element.base {
            Base::Tile(tile) if self.context().is_faithful => {
                let part = self.part(tiles, tile, &element.region)?;
                Self::check_written(&tiles.slots[part.slot], &part)?;
                self.elements(tiles, &part)?
            }
            _ => self.source(tiles, site, element)?.matrix,
        };
        let (pointer, dtype) = (matrix.pointer, element.dtype);
        // SAFETY: the language passes one element of this type, and it has been checked and claimed.
        let number = unsafe { raw_scalar(pointer, dtype) };
        if let Some(reads) = &self.context().reads {
            let Claimant {
                block, sub_core, ..
            } = self.current.get();
            let core = sub_core.map_or(block, |it| block * self.context().sub_cores + it);
            (reads.lock().expect("no core has panicked")).push((element.base, core, number));
        }
        Ok(number)
    }

    fn print(&self, site: Site, label: &str, view: &RawView<i64>) -> Result<()> {
        let source = self.source(&mut self.tiles.borrow_mut(), site, view)?;
        // SAFETY: `source` keeps its elements readable.
        let rows = unsafe { print::rows(source.matrix) };
        let ([height, width], core) = (view.shape(), self.current.get().core());
        println!(
            "{label} ({core}, {height} x {width} {}):\n{rows}",
            view.dtype
        );
        Ok(())
    }

    fn anticipate(&self, view: &RawView<i64>) {
        if let Base::Tensor(base) = &view.base
            && let Some(matrix) = self.context().tensors[base.tensor.0].peek(base, &view.region)
        {
            // This also takes the place of an earlier guess of the same elements.
            self.tiles.borrow_mut().pool.packing.expect(matrix, matrix);
        }
    }

    fn will_store(
        &self,
        site: Site,
        tile: TileId,
        destination: &RawView<i64>,
        is_one_statement: bool,
    ) -> Result<()> {
        self.place(site, tile, destination, is_one_statement)
    }
}

impl CpuCore {
    pub(super) fn name_of(&self, view: &RawView<i64>) -> &str {
        match &view.base {
            Base::Tile(tile) => &self.slot(*tile).0.name,
            Base::Tensor(base) => self.context().tensors[base.tensor.0].name(),
        }
    }

    /// The elements of `view`, as the kernel sees them.
    #[inline(always)]
    pub(super) fn source(
        &self,
        tiles: &mut Tiles,
        site: Site,
        view: &RawView<i64>,
    ) -> Result<Storage> {
        tiles.retired.clear();
        let Base::Tile(tile) = view.base else {
            let (tensor, InTensor::Matrix(matrix)) = self.access(site, view, Access::Read)? else {
                unreachable!("only a load reads more than one row of GM")
            };
            return Ok(Storage::in_tensor(tensor, matrix));
        };
        let part = self.part(tiles, tile, &view.region)?;
        let matrix = self.readable(tiles, &part)?;
        let owner = tiles.slots[part.slot]
            .storage
            .as_ref()
            .map_or(Owner::Constant, |whole| whole.owner.clone());
        Ok(Storage {
            matrix: matrix.transposed_if(view.is_transposed),
            owner,
        })
    }

    /// Copies from GM to `tile`.
    #[inline(always)]
    fn load(&self, tiles: &mut Tiles, tile: TileId, transfer: &Transfer<'_, i64>) -> Result<()> {
        let view = transfer.destination;
        tiles.retired.clear();
        let (tensor, source) = self.access(transfer.site, transfer.source, Access::Read)?;
        let is_plain = matches!(&source, InTensor::Matrix(it) if it.col_stride != 0 || it.cols < 2);
        let typed = (&source, transfer.source.dtype);
        if !is_plain && tensor.is_constant() && self.defer(tiles, (tile, view), typed)? {
            return Ok(());
        }
        let rows = match source {
            InTensor::Matrix(matrix) => {
                return self.copy_to_tile(tiles, tile, view, Storage::in_tensor(tensor, matrix));
            }
            InTensor::Stack(rows) => rows,
        };
        let to = self.writable(tiles, &self.part(tiles, tile, &view.region)?, false)?;
        let (to, isa) = (to.transposed_if(view.is_transposed), self.context().isa);
        // SAFETY: the shapes and types agree, and the rows are claimed. A tile that is filled by
        // copies lies in GM only if that is an output, which cannot be their source.
        unsafe { rows.load(isa, to) };
        Ok(())
    }

    #[inline(always)]
    fn copy_to_tile(
        &self,
        tiles: &mut Tiles,
        tile: TileId,
        view: &RawView<i64>,
        from: Storage,
    ) -> Result<()> {
        let part = self.part(tiles, tile, &view.region)?;
        let memory = view.place.memory();
        // The multiply takes any strides, but a statement and a bias need plain rows.
        let suits = from.matrix.has_contiguous_rows()
            || matches!(memory, Some(Memory::L1 | Memory::L0A | Memory::L0B));
        let can_share = suits
            && !self.context().is_faithful
            && !view.is_transposed
            && !matches!(from.owner, Owner::Tensor { .. })
            && from.matrix.dtype == part.info.dtype
            && part.is_whole();
        if can_share {
            match (memory, &from.owner) {
                (Some(Memory::Ub), Owner::Constant) => {
                    let mut lookahead = self.lookahead.borrow_mut();
                    lookahead.observe(tile.buffer, from.matrix);
                }
                (Some(Memory::L1), Owner::Constant) => tiles.foresee(tile.buffer, from.matrix),
                _ => {}
            }
            tiles.slots[part.slot].storage = Some(from);
            return Ok(());
        }
        let to = (self.writable(tiles, &part, false)?).transposed_if(view.is_transposed);
        if to == from.matrix {
            // It was computed in place.
            return Ok(());
        }
        // SAFETY: the shapes agree and the language allows the two types. `from` holds its block,
        // so `writable` has not handed out that one.
        unsafe { copy(self.context().isa, to, from.matrix) };
        Ok(())
    }

    fn copy_to_tensor(&self, transfer: &Transfer<'_, i64>, from: Matrix) -> Result<()> {
        let access = transfer.atomic.map_or(Access::Write, Access::Atomic);
        let (tensor, to) = self.access(transfer.site, transfer.destination, access)?;
        let _alone = transfer.atomic.map(|_| tensor.atomic_section());
        // SAFETY: the shapes agree and `to` is claimed. A tile never shows writable GM, apart from
        // one that `will_store` placed, which does not get here. Other atomic stores to these
        // elements wait for the lock.
        unsafe {
            match (transfer.atomic, to) {
                (None, InTensor::Matrix(to)) => copy(self.context().isa, to, from),
                (None, InTensor::Stack(rows)) => rows.store(self.context().isa, from),
                (Some(mode), InTensor::Matrix(to)) => atomic::combine(mode, to, from),
                (Some(mode), InTensor::Stack(rows)) => {
                    rows.for_each_part(from, |to, from| atomic::combine(mode, to, from))
                }
            }
        }
        Ok(())
    }
}

/// An integer, or the bits of a float as an `f32`.
///
/// # Safety
///
/// `pointer` is a readable element of `dtype`.
unsafe fn raw_scalar(pointer: *const u8, dtype: DType) -> i64 {
    if dtype == DType::I64 {
        // SAFETY: by the terms above. An `f64` would lose some of these bits.
        return unsafe { pointer.cast::<i64>().read() };
    }
    // SAFETY: by the terms above.
    let value = with_element!(dtype, T => unsafe { pointer.cast::<T>().read() }.as_f64());
    match dtype.is_float() {
        true => (value as f32).to_raw(),
        false => value as i64,
    }
}
