//! One AI Core on one thread: the backend that both CPU devices run kernels on.
#![allow(unsafe_code)]

mod atomic;
mod control;
mod copies;
mod cube;
mod deferred;
mod faithful;
mod fixpipe;
mod flat;
mod gathered;
mod in_place;
mod lines;
mod predictor;
mod print;
mod queues;
mod stacks;
mod tiles;
mod vector;
mod windows;

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::Mutex;

use tilepipe_tile::backend::{BufferInfo, TileId};
use tilepipe_tile::{Backend, Result};
use tiles::Tiles;

use crate::Isa;
use crate::launch::{Claimant, Reads, Tensor};
use crate::statement::{Layout, Lookahead};

/// What all cores of a phase share.
pub struct Context<'a> {
    pub isa: Isa,
    pub is_faithful: bool,
    pub tensors: &'a [Tensor],
    /// Where the cores note the numbers that they read, if they must.
    pub reads: Option<Mutex<Reads>>,
    pub buffers: &'a [BufferInfo],
    pub blocks: usize,
    /// The vector cores that run each vector section.
    pub sub_cores: usize,
}

/// Runs one block after another.
///
/// It has no lifetime because a kernel names its backend once, before any phase exists.
pub struct CpuCore {
    context: NonNull<Context<'static>>,
    /// The block, section and task that is running.
    current: Cell<Claimant>,
    tiles: RefCell<Tiles>,
    /// The tile that is being computed directly in its destination, until it is enqueued.
    filled_in_place: Cell<Option<TileId>>,
    /// Reused by every statement, as it is too large to clear each time.
    layout: RefCell<Layout>,
    lookahead: RefCell<Lookahead>,
}

impl Backend for CpuCore {}

impl CpuCore {
    /// Runs `body` on this thread for each block that `next` gives.
    pub fn run_blocks(
        context: &Context<'_>,
        next: &mut dyn FnMut() -> Option<usize>,
        body: &dyn Fn(&Self) -> Result<()>,
    ) -> Result<()> {
        let core = Self {
            context: NonNull::from(context).cast(),
            current: Cell::default(),
            tiles: RefCell::new(Tiles::new(context)),
            filled_in_place: Cell::new(None),
            layout: RefCell::new(Layout::EMPTY),
            lookahead: RefCell::new(Lookahead::new(context.tensors.iter().map(Tensor::bytes))),
        };
        let outcome = std::iter::from_fn(next).try_for_each(|block| {
            core.current.set(Claimant {
                block,
                ..Claimant::default()
            });
            let outcome = body(&core);
            core.tiles.borrow_mut().clear();
            outcome.map_err(|error| error.on(core.current.get().core()))
        });
        core.tiles.into_inner().finish();
        outcome
    }

    #[inline]
    fn context(&self) -> &Context<'_> {
        // SAFETY: a core exists only inside `run_blocks`, which borrows the context throughout.
        unsafe { self.context.cast().as_ref() }
    }
}
