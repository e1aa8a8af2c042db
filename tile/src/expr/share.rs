//! Naming a value so that it is computed once.

use std::cell::Cell;

use super::{Lanes, Node, Value};
use crate::backend::{Input, Operands};
use crate::sealed::Sealed;

/// The named values that are in scope.
pub trait Names<L: Lanes> {
    const IS_EMPTY: bool;

    fn look_up(&self, lanes: L, name: Named) -> L::Float;
}

pub struct NoNames;

impl<L: Lanes> Names<L> for NoNames {
    const IS_EMPTY: bool = true;

    /// Reached only by a name that was smuggled out of its closure.
    #[inline(always)]
    fn look_up(&self, lanes: L, _: Named) -> L::Float {
        lanes.splat(f32::NAN)
    }
}

struct Scope<'a, L: Lanes, Outer> {
    name: Named,
    value: L::Float,
    outer: &'a Outer,
}

impl<L: Lanes, Outer: Names<L>> Names<L> for Scope<'_, L, Outer> {
    const IS_EMPTY: bool = false;

    /// With one name in scope, which is usual, nothing is left to decide at run time.
    #[inline(always)]
    fn look_up(&self, lanes: L, name: Named) -> L::Float {
        if Outer::IS_EMPTY || name == self.name {
            self.value
        } else {
            self.outer.look_up(lanes, name)
        }
    }
}

/// A use of a named value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Named(u32);

impl Named {
    /// A name that differs from those of the enclosing scopes, which were made just before it.
    pub(super) fn fresh() -> Self {
        thread_local!(static NEXT: Cell<u32> = const { Cell::new(0) });
        Self(NEXT.replace(NEXT.get().wrapping_add(1)))
    }
}

impl Sealed for Named {}

impl<I> Node<I> for Named {
    type Value = f32;
    const INPUTS: usize = 0;
    const READS_PLACE: bool = false;

    fn visit(&self, _: &mut impl FnMut(Input<I>)) {}

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        names: &impl Names<L>,
        _: usize,
    ) -> L::Float {
        names.look_up(operands.lanes(), *self)
    }
}

/// `let name = value in body`
#[derive(Clone, Copy)]
pub struct Share<V, Body> {
    pub(super) name: Named,
    pub(super) value: V,
    pub(super) body: Body,
}

impl<V, Body> Sealed for Share<V, Body> {}

impl<I, V: Node<I, Value = f32>, Body: Node<I>> Node<I> for Share<V, Body> {
    type Value = Body::Value;
    const INPUTS: usize = V::INPUTS + Body::INPUTS;
    const READS_PLACE: bool = V::READS_PLACE || Body::READS_PLACE;

    fn visit(&self, visitor: &mut impl FnMut(Input<I>)) {
        self.value.visit(visitor);
        self.body.visit(visitor);
    }

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        outer: &impl Names<L>,
        slot: usize,
    ) -> <Body::Value as Value>::Of<L> {
        let value = self.value.compute(operands, outer, slot);
        self.body.compute(
            operands,
            &Scope {
                name: self.name,
                value,
                outer,
            },
            slot + V::INPUTS,
        )
    }
}
