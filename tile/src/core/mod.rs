//! The handle through which a kernel body does everything.

mod control;
mod copies;
mod cube;
mod lines;
mod queues;
mod scale;
mod scoped;
mod sections;
mod vector;
mod windows;

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::Location;

pub use copies::Atomic;
pub use cube::Start;
pub use scale::{ColumnScales, Scale, Scaled};
pub use windows::Windows;

use smallvec::SmallVec;

use crate::backend::{BufferInfo, Input};
use crate::error::ErrorKind;
use crate::ledger::Ledger;
use crate::side::{Side, SideKind};
use crate::{Backend, Brand, Error, KernelType, Result, Site, always_copy};

/// One core of a running phase, on side `S`.
///
/// Its methods return no errors. The first fault is kept with the caller's line, everything after
/// it is skipped, and the phase returns it.
///
/// The closures that its loops and branches take are `Fn + Sync`, and are handed the core again.
/// So they cannot change Rust state, which would advance once per step on the CPU but once in all
/// when the kernel is emitted.
pub struct Core<'c, B: Backend, S> {
    state: &'c State<'c, B>,
    brand: Brand<S>,
}

always_copy!([B: Backend, S] Core<'_, B, S>);

struct State<'c, B: Backend> {
    backend: &'c B,
    buffers: &'c [BufferInfo],
    phase: SideKind,
    kernel_type: Option<KernelType>,
    ledger: RefCell<Ledger<'c>>,
    fault: RefCell<Option<Error>>,
    /// Stands for the line of every operation inside a reusable piece.
    caller: Cell<Option<Site>>,
    atomic: Cell<Option<Atomic>>,
    is_in_task: Cell<bool>,
    is_in_pipeline: Cell<bool>,
    /// Reused by every statement.
    inputs: RefCell<SmallVec<[Input<B::Int>; 8]>>,
}

impl<B: Backend, S: Side> Core<'_, B, S> {
    /// Runs a phase's body on one block.
    pub(crate) fn run(
        backend: &B,
        buffers: &[BufferInfo],
        site: Site,
        kernel_type: Option<KernelType>,
        body: &dyn Fn(Core<'_, B, S>),
    ) -> Result<()> {
        let state = State {
            backend,
            buffers,
            phase: S::KIND,
            kernel_type,
            ledger: RefCell::new(Ledger::new(buffers)),
            fault: RefCell::default(),
            caller: Cell::default(),
            atomic: Cell::default(),
            is_in_task: Cell::default(),
            is_in_pipeline: Cell::default(),
            inputs: RefCell::default(),
        };
        let core = Core {
            state: &state,
            brand: PhantomData,
        };
        let outcome = state
            .require_side(S::KIND)
            .and_then(|()| state.balanced(|| body(core)));
        outcome.map_err(|error| error.at(site))
    }
}

impl<'c, B: Backend, S> Core<'c, B, S> {
    /// Runs `body`, reporting all that it does at the caller's line.
    ///
    /// For a reusable piece marked `#[track_caller]`: that attribute does not reach into closures.
    #[track_caller]
    pub fn as_one_step<R>(self, body: impl FnOnce() -> R) -> R {
        self.attributed_to(Some(self.site()), body)
    }

    /// Gives every operation in `body` the line `site`, or with `None` its own line again.
    pub(crate) fn attributed_to<R>(self, site: Option<Site>, body: impl FnOnce() -> R) -> R {
        let outer = self.state.caller.replace(site);
        let result = body();
        self.state.caller.set(outer);
        result
    }

    #[track_caller]
    fn site(self) -> Site {
        self.state.caller.get().unwrap_or(Location::caller())
    }

    /// Runs one operation unless there has been a fault, and keeps its fault if it has one.
    #[track_caller]
    #[inline]
    fn attempt<R>(self, operation: impl FnOnce(&'c State<'c, B>, Site) -> Result<R>) -> Option<R> {
        if self.state.fault.borrow().is_some() {
            return None;
        }
        let site = self.site();
        operation(self.state, site)
            .map_err(|error| self.state.fail(error, site))
            .ok()
    }

    fn on<Other>(self) -> Core<'c, B, Other> {
        Core {
            state: self.state,
            brand: PhantomData,
        }
    }
}

impl<B: Backend> State<'_, B> {
    #[cold]
    fn fail(&self, error: Error, site: Site) {
        self.fault.borrow_mut().get_or_insert(error.at(site));
    }

    /// Runs kernel code, and hands over its fault so that the backend's loop stops.
    fn nested(&self, body: impl FnOnce()) -> Result<()> {
        body();
        self.fault.take().map_or(Ok(()), Err)
    }

    /// Runs kernel code that must leave the queues as it found them.
    fn balanced(&self, body: impl FnOnce()) -> Result<()> {
        let mark = self.ledger.borrow().mark();
        self.nested(body)?;
        self.ledger.borrow().settle(mark)
    }

    fn require_side(&self, side: SideKind) -> Result<()> {
        let missing = match (side, self.kernel_type) {
            (SideKind::Cube, Some(stated)) if !stated.has_cube() => {
                "the stated kernel type has no cube cores"
            }
            (SideKind::Vector, Some(stated)) if !stated.has_vector() => {
                "the stated kernel type has no vector cores"
            }
            _ => return Ok(()),
        };
        Err(ErrorKind::Misplaced(missing).into())
    }
}
