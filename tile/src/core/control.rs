//! Loops and branches on run-time values.

use std::cell::Cell;

use super::Core;
use crate::backend::Requirement;
use crate::error::ErrorKind;
use crate::expr::Comparison;
use crate::{Backend, Int, RuntimeBool, Sequence, Settled};

impl<B: Backend, S> Core<'_, B, S> {
    /// Shares `tiles` among the phase's cores, and runs `body` on each of this core's.
    ///
    /// Which core gets which is the device's choice, so two of them may not write one element,
    /// except atomically.
    #[track_caller]
    pub fn for_tiles<Q: Sequence<B>, R: Settled>(
        self,
        tiles: Q,
        body: impl Fn(Core<'_, B, S>, Q::Item) -> R + Sync,
    ) {
        self.attempt(|state, site| {
            if state.is_in_task.replace(true) {
                let nested = "`for_tiles` is inside another; use `for_each` for an inner loop";
                return Err(ErrorKind::Misplaced(nested).into());
            }
            let step = |index| state.balanced(|| drop(body(self, tiles.get(Int(index)))));
            state.backend.for_tasks(site, tiles.count().0, &step)?;
            state.is_in_task.set(false);
            Ok(())
        });
    }

    /// Runs `body` on each of `items`, in order, on this core.
    #[track_caller]
    pub fn for_each<Q: Sequence<B>, R: Settled>(
        self,
        items: Q,
        body: impl Fn(Core<'_, B, S>, Q::Item) -> R + Sync,
    ) {
        let [] = self.fold(items, [], |core, item, []| {
            body(core, item);
            []
        });
    }

    /// Like [`for_each`](Self::for_each), with integers carried from step to step.
    #[track_caller]
    pub fn fold<Q: Sequence<B>, const N: usize>(
        self,
        items: Q,
        initial: [Int<B>; N],
        body: impl Fn(Core<'_, B, S>, Q::Item, [Int<B>; N]) -> [Int<B>; N] + Sync,
    ) -> [Int<B>; N] {
        let mut carried = initial.map(|value| value.0);
        self.attempt(|state, site| {
            state
                .backend
                .repeat(site, items.count().0, &mut carried, &|index, carried| {
                    state.balanced(|| {
                        let before = std::array::from_fn(|position| Int(carried[position]));
                        let after = body(self, items.get(Int(index)), before);
                        carried.copy_from_slice(&after.map(|value| value.0));
                    })
                })
        });
        carried.map(Int)
    }

    /// Runs `body` if `condition` holds.
    #[track_caller]
    pub fn when<R: Settled>(
        self,
        condition: RuntimeBool<B>,
        body: impl Fn(Core<'_, B, S>) -> R + Sync,
    ) {
        self.branch(condition, body, |_| ());
    }

    /// Runs `then` if `condition` holds, else `otherwise`.
    #[track_caller]
    pub fn branch<R: Settled, Q: Settled>(
        self,
        condition: RuntimeBool<B>,
        then: impl Fn(Core<'_, B, S>) -> R + Sync,
        otherwise: impl Fn(Core<'_, B, S>) -> Q + Sync,
    ) {
        self.attempt(|state, site| {
            let then = || state.balanced(|| drop(then(self)));
            let otherwise = || state.balanced(|| drop(otherwise(self)));
            state.backend.branch(site, condition.0, &then, &otherwise)
        });
    }

    /// Stops the launch unless `found` compares so with `wanted`: an error on the CPU, and a trap on
    /// a chip. `what` names `found`.
    ///
    /// It is for values that the kernel has read. Shapes are refused earlier, and at no cost, by
    /// [`Pipe::require`](crate::Pipe::require).
    #[track_caller]
    pub fn require(
        self,
        what: &'static str,
        found: Int<B>,
        comparison: Comparison,
        wanted: impl Into<Int<B>>,
    ) {
        let wanted = wanted.into().0;
        self.attempt(|state, site| {
            state.backend.require(Requirement {
                site,
                what: what.into(),
                axis: None,
                found: found.0,
                comparison,
                wanted,
            })
        });
    }

    /// Runs `produce` and `consume` on each of `items`, with `produce` ahead by `lead` items.
    ///
    /// `produce` leaves tiles in queues, with [`prefetch`](Self::prefetch) or
    /// [`send`](Self::send), and `consume` takes them with [`receive`](Self::receive). Such a queue
    /// needs [`Buffers::leading_by`](crate::Buffers::leading_by).
    #[track_caller]
    pub fn pipeline<Q: Sequence<B>, R: Settled, U: Settled>(
        self,
        items: Q,
        lead: usize,
        produce: impl Fn(Core<'_, B, S>, Q::Item) -> R + Sync,
        consume: impl Fn(Core<'_, B, S>, Q::Item) -> U + Sync,
    ) {
        let produce = |index| drop(produce(self, items.get(Int(index))));
        let consume = |index| drop(consume(self, items.get(Int(index))));
        self.run_pipeline(items.count(), lead, &produce, &consume);
    }

    #[track_caller]
    fn run_pipeline(
        self,
        count: Int<B>,
        lead: usize,
        produce: &dyn Fn(B::Int),
        consume: &dyn Fn(B::Int),
    ) {
        self.attempt(|state, site| {
            let mark = state.ledger.borrow().mark();
            let carried = Cell::new(None);
            let stage = |body: &dyn Fn(B::Int), index, is_consuming| {
                if let Some(first) = carried.get() {
                    state.ledger.borrow_mut().switch_stage(first, is_consuming);
                }
                state.nested(|| body(index))?;
                if carried.get().is_none() {
                    carried.set(Some(state.ledger.borrow_mut().start_pipeline(mark, lead)?));
                }
                Ok(())
            };
            let outer = state.is_in_pipeline.replace(true);
            let produce = |index| stage(produce, index, false);
            let consume = |index| stage(consume, index, true);
            state
                .backend
                .pipeline(site, count.0, lead, &produce, &consume)?;
            state.is_in_pipeline.set(outer);
            let mut ledger = state.ledger.borrow_mut();
            if let Some(first) = carried.get() {
                ledger.end_pipeline(first);
            }
            ledger.settle(mark)
        });
    }
}
