//! Runs a kernel once, on symbols.

mod blocks;
mod bounds;
mod control;
mod gathers;
mod host;
mod lanes;
mod lines;
mod overlap;
mod scope;
mod stacks;
mod symbol;
mod units;
mod windows;

use std::cell::{Cell, RefCell};

pub(crate) use self::host::add_scratch_line;
use self::scope::{Scope, Scopes};
use self::symbol::{OpenProgram, Symbol};
use super::recorded::{Phase, Recording, Work};
use super::{Program, Scalars, Statement, Tile, Value, Variable};
use tilepipe_tile::backend::{self, KernelOn, TileId};
use tilepipe_tile::error::ErrorKind;
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Backend, Chip, Result, Shapes};

pub(super) fn record(
    kernel: &dyn KernelOn<Recorder>,
    chip: &Chip,
    shapes: &Shapes,
) -> Result<Recording> {
    let recorder = Recorder::new(kernel.kernel_name(), chip, shapes);
    backend::run(kernel, chip, shapes, &recorder)?;
    Ok(Recording {
        program: recorder.program.lock().clone(),
        stated_type: kernel.stated_type(),
        phases: recorder.phases.take(),
    })
}

/// Both the host and the one core of a recording.
pub(super) struct Recorder {
    program: OpenProgram,
    phases: RefCell<Vec<Phase>>,
    /// The phase being recorded.
    running: Cell<Option<Running>>,
    /// Whether that phase has asked for its block's number, or for the count of blocks.
    has_asked_for_block: Cell<bool>,
    scopes: RefCell<Scopes>,
}

#[derive(Clone, Copy)]
struct Running {
    phase: SideKind,
    /// The side of the current section, or of the phase outside any.
    side: SideKind,
    blocks: Value,
    /// The block's number, if that is not simply the core's.
    block: Option<Value>,
    sub_cores: usize,
}

impl Backend for Recorder {}

impl Recorder {
    fn new(name: &str, chip: &Chip, shapes: &Shapes) -> Self {
        Self {
            program: OpenProgram::new(host::empty_program(name, chip, shapes)),
            phases: RefCell::default(),
            running: Cell::default(),
            has_asked_for_block: Cell::default(),
            scopes: RefCell::default(),
        }
    }

    fn running(&self) -> Running {
        self.running.get().expect("cores exist only in a phase")
    }

    fn with_program<R>(&self, change: impl FnOnce(&mut Program) -> R) -> R {
        change(&mut self.program.lock())
    }

    fn with_scalars<R>(&self, change: impl FnOnce(&mut Scalars) -> R) -> R {
        change(&mut self.program.lock().scalars)
    }

    /// The value of `symbol`, which must be defined at this point of the kernel.
    fn value(&self, symbol: Symbol) -> Result<Value> {
        self.with_scalars(|scalars| {
            let value = symbol.to_value(scalars);
            if self.scopes.borrow_mut().defines(scalars, value) {
                return Ok(value);
            }
            let escaped = "an integer is used outside the loop, branch, vector section or phase \
                           that made it; carry it with `fold`";
            Err(ErrorKind::Misplaced(escaped).into())
        })
    }

    fn values<const N: usize>(&self, symbols: [Symbol; N]) -> Result<[Value; N]> {
        let mut values = [self.with_scalars(|scalars| scalars.constant(0)); N];
        for (value, symbol) in values.iter_mut().zip(symbols) {
            *value = self.value(symbol)?;
        }
        Ok(values)
    }

    /// Makes `variable` end with the innermost scope.
    fn define(&self, variable: Variable) -> Symbol {
        let value = self.with_scalars(|scalars| scalars.value_of(variable));
        self.scopes.borrow_mut().innermost().variables.push(value);
        self.program.symbol(value)
    }

    /// The variable that now stands for the tile `id`.
    fn tile(&self, id: TileId) -> Result<Tile> {
        let scratch = || self.with_program(|program| program.scratch_tile(id.buffer));
        let tile = self.scopes.borrow().tile(id).or_else(scratch);
        let escaped =
            "a tile is used outside the loop, branch or phase that allocated or dequeued it";
        tile.ok_or_else(|| ErrorKind::Misplaced(escaped).into())
    }

    fn push(&self, statement: Statement<Work>) {
        self.scopes
            .borrow_mut()
            .innermost()
            .statements
            .push(statement);
    }

    /// The statements that `body` records in `scope`.
    fn block(
        &self,
        scope: Scope,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Statement<Work>>> {
        let is_unreachable = scope.is_unreachable;
        self.scopes.borrow_mut().open(scope);
        let outcome = body();
        let statements = self.scopes.borrow_mut().close();
        outcome.map(|()| {
            if is_unreachable {
                Vec::new()
            } else {
                statements
            }
        })
    }
}
