//! The integer that a kernel sees while it is recorded.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Program, Scalars, Value};
use tilepipe_tile::backend::{Operation, Scalar};

/// The programs being recorded. Arithmetic on a [`Scalar`] has no context and may happen on any
/// thread, so a symbol finds its program here.
static OPEN: Mutex<Vec<(u64, Arc<Mutex<Program>>)>> = Mutex::new(Vec::new());

/// A number, or a value of a program that is being recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Symbol {
    Constant(i64),
    Value { program: u64, value: Value },
}

/// A program that symbols can reach for as long as this lives.
pub(super) struct OpenProgram {
    id: u64,
    program: Arc<Mutex<Program>>,
}

impl OpenProgram {
    pub(super) fn new(program: Program) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        let program = Arc::new(Mutex::new(program));
        lock(&OPEN).push((id, Arc::clone(&program)));
        Self { id, program }
    }

    /// Kernel code must not run while this is held.
    pub(super) fn lock(&self) -> MutexGuard<'_, Program> {
        lock(&self.program)
    }

    pub(super) fn symbol(&self, value: Value) -> Symbol {
        Symbol::Value {
            program: self.id,
            value,
        }
    }
}

impl Drop for OpenProgram {
    fn drop(&mut self) {
        lock(&OPEN).retain(|(id, _)| *id != self.id);
    }
}

impl Symbol {
    pub(super) fn to_value(self, scalars: &mut Scalars) -> Value {
        match self {
            Self::Constant(number) => scalars.constant(number),
            Self::Value { value, .. } => scalars.value(value),
        }
    }

    /// Makes a value in the program of `operands`, unless they are all constants.
    fn derive<const N: usize>(
        operands: [Self; N],
        make: impl FnOnce(&mut Scalars, [Value; N]) -> Value,
    ) -> Option<Self> {
        let id = operands.iter().find_map(|operand| match operand {
            Self::Constant(_) => None,
            Self::Value { program, .. } => Some(*program),
        })?;
        let open = lock(&OPEN).iter().find(|(open, _)| *open == id).cloned();
        let (_, program) = open.expect("a kernel is generic, so it cannot keep a symbol");
        let scalars = &mut lock(&program).scalars;
        let values = operands.map(|operand| operand.to_value(scalars));
        let value = make(scalars, values);
        Some(Self::Value { program: id, value })
    }
}

impl Scalar for Symbol {
    fn constant(value: i64) -> Self {
        Self::Constant(value)
    }

    fn known(self) -> Option<i64> {
        match self {
            Self::Constant(value) => Some(value),
            Self::Value { .. } => None,
        }
    }

    fn apply(operation: Operation, a: Self, b: Self) -> Self {
        if let (Self::Constant(a), Self::Constant(b)) = (a, b) {
            return Self::Constant(i64::apply(operation, a, b));
        }
        Self::derive([a, b], |scalars, [a, b]| scalars.apply(operation, a, b)).unwrap_or(a)
    }

    fn called(self, name: &'static str) -> Self {
        Self::derive([self], |scalars, [value]| scalars.label(value, name)).unwrap_or(self)
    }

    fn select(condition: Self, then: Self, otherwise: Self) -> Self {
        match condition {
            Self::Constant(0) => otherwise,
            Self::Constant(_) => then,
            Self::Value { .. } => {
                Self::derive([condition, then, otherwise], |scalars, [c, a, b]| {
                    scalars.select(c, a, b)
                })
                .unwrap_or(then)
            }
        }
    }
}

/// A kernel that panics spoils only its own recording, which is then dropped.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
