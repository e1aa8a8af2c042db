//! Memory for tiles and workspaces, which each thread keeps from one launch to the next.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;

use tilepipe_tile::DType;

use crate::multiply::Workspace;

pub const CACHE_LINE: usize = 64;

/// The most that a thread keeps between launches.
const RETAINED: usize = 32 << 20;

/// Initialised bytes, which start on a cache line and are only reached through raw pointers.
pub struct Block {
    allocation: NonNull<u8>,
    layout: Layout,
}

impl Block {
    fn new(bytes: usize) -> Option<Self> {
        // Aligning by hand keeps the allocator's lazily zeroed pages.
        let layout = Layout::from_size_align(bytes.checked_add(CACHE_LINE)?, 1).ok()?;
        // SAFETY: the layout is not empty.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        Some(Self { allocation, layout })
    }

    #[inline]
    pub fn pointer(&self) -> *mut u8 {
        let start = self.allocation.as_ptr();
        start.wrapping_add(start.addr().wrapping_neg() % CACHE_LINE)
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.layout.size() - CACHE_LINE
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}

/// One thread's blocks. A block is idle when only the pool refers to it.
#[derive(Default)]
pub struct Pool {
    /// From the smallest to the largest.
    blocks: Vec<Rc<Block>>,
    pub packing: Workspace,
}

thread_local!(static KEPT: Cell<Option<Box<Pool>>> = const { Cell::new(None) });

impl Pool {
    /// Takes this thread's pool. A nested launch finds none and starts its own.
    pub fn take() -> Box<Self> {
        KEPT.try_with(Cell::take).ok().flatten().unwrap_or_default()
    }

    pub fn give_back(mut self: Box<Self>) {
        while self.blocks.iter().map(|block| block.bytes()).sum::<usize>() > RETAINED {
            self.blocks.pop();
        }
        // While the thread is ending there is nowhere to keep it, and it is dropped.
        let _ = KEPT.try_with(|kept| kept.set(Some(self)));
    }

    /// Room for `elements` valid but arbitrary values of `dtype`.
    pub fn acquire(&mut self, dtype: DType, elements: usize) -> Option<Rc<Block>> {
        let bytes = elements.checked_mul(dtype.size())?;
        let first = self.blocks.partition_point(|block| block.bytes() < bytes);
        // Always the first that fits, so that a loop keeps reusing the blocks that are in cache.
        let fitting = self.blocks[first..]
            .iter()
            .take_while(|block| block.bytes() / 8 <= bytes.max(512));
        let block = match fitting
            .into_iter()
            .find(|block| Rc::strong_count(block) == 1)
        {
            Some(idle) => Rc::clone(idle),
            None => self.grow(bytes)?,
        };
        if dtype == DType::Bool {
            // SAFETY: the block has `bytes` bytes and no other user. Any other byte that was
            // copied to a caller's array would be an invalid `bool`.
            unsafe { block.pointer().write_bytes(0, bytes) };
        }
        Some(block)
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> Option<Rc<Block>> {
        let size = if bytes < RETAINED {
            bytes.max(1024).next_power_of_two()
        } else {
            bytes
        };
        let block = Rc::new(Block::new(size)?);
        let place = self.blocks.partition_point(|other| other.bytes() <= size);
        self.blocks.insert(place, Rc::clone(&block));
        Some(block)
    }
}

/// Whether a tile that holds `block` is the only one that does.
#[inline]
pub fn is_unshared(block: &Rc<Block>) -> bool {
    const POOL_AND_TILE: usize = 2;
    Rc::strong_count(block) == POOL_AND_TILE
}
