//! The leaves of an expression.

use std::marker::PhantomData;

use super::operation::{Apply, BitAnd};
use super::reduction::Spreading;
use super::share::Names;
use super::{Along, Expr, Lanes, Node, Number, Value};
use crate::backend::{Input, Operand, Operands, RawView, Scalar, Spread};
use crate::sealed::Sealed;
use crate::{Backend, Brand, DType, Element, Float, always_copy};

/// Part of a tile, which it keeps borrowed.
pub struct Leaf<'a, B: Backend, T, S> {
    operand: Operand<B::Int>,
    brand: Brand<(&'a (), T, S)>,
}

always_copy!([B: Backend, T, S] Leaf<'_, B, T, S>);

impl<B: Backend, T, S> Leaf<'_, B, T, S> {
    pub(crate) fn of(view: &RawView<B::Int>) -> Expr<B, Self> {
        Expr::new(Self {
            operand: view.operand(),
            brand: PhantomData,
        })
    }
}

impl<B: Backend, T, S> Sealed for Leaf<'_, B, T, S> {}

impl<B: Backend, T: Element, S: Spreading> Node<B::Int> for Leaf<'_, B, T, S> {
    type Value = T::Value;
    const INPUTS: usize = 1;
    const READS_PLACE: bool = false;

    fn visit(&self, visitor: &mut impl FnMut(Input<B::Int>)) {
        visitor(Input::Tile(self.operand, S::SPREAD));
    }

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        _: &impl Names<L>,
        slot: usize,
    ) -> <T::Value as Value>::Of<L> {
        T::Value::load(operands, slot, T::DTYPE, S::SPREAD)
    }
}

/// The bytes of each row, as elements of `U`.
pub struct Reinterpreted<U>(Brand<U>);

impl<U: Element> Spreading for Reinterpreted<U> {
    const SPREAD: Spread = Spread::Reinterpreted(U::DTYPE);
}

/// The bytes of each row, as signed 4-bit integers.
pub struct Nibbles;

impl Spreading for Nibbles {
    const SPREAD: Spread = Spread::Nibbles;
}

/// The low four bits of each of those.
pub type UnsignedNibbles<'a, B> = Apply<BitAnd, (Leaf<'a, B, i8, Nibbles>, Constant<i32>)>;

/// An element of 16 or 32 bits, which is what the chip can gather.
#[diagnostic::on_unimplemented(
    message = "a tile of `{Self}` cannot be gathered from",
    note = "the chip gathers f32, f16, bf16 and i32; `core.set` a tile of i32 from this one first"
)]
pub trait Word: Element {}

#[diagnostic::do_not_recommend]
impl<T: Float> Word for T {}
#[diagnostic::do_not_recommend]
impl Word for i32 {}

/// A tile read at computed columns.
pub struct Gather<'a, B: Backend, T, C> {
    table: Leaf<'a, B, T, ()>,
    columns: C,
}

always_copy!([B: Backend, T, C: Copy] Gather<'_, B, T, C>);

impl<B: Backend, T, C> Gather<'_, B, T, C> {
    pub(crate) fn of(view: &RawView<B::Int>, columns: C) -> Expr<B, Self> {
        Expr::new(Self {
            table: Leaf::of(view).node,
            columns,
        })
    }
}

impl<B: Backend, T, C> Sealed for Gather<'_, B, T, C> {}

impl<B: Backend, T: Word, C: Node<B::Int, Value = i32>> Node<B::Int> for Gather<'_, B, T, C> {
    type Value = T::Value;
    const INPUTS: usize = 1 + C::INPUTS;

    fn visit(&self, visitor: &mut impl FnMut(Input<B::Int>)) {
        visitor(Input::Tile(self.table.operand, Spread::Gathered));
        self.columns.visit(visitor);
    }

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        names: &impl Names<L>,
        slot: usize,
    ) -> <T::Value as Value>::Of<L> {
        let (lanes, columns) = (
            operands.lanes(),
            self.columns.compute(operands, names, slot + 1),
        );
        if T::Value::IS_INTEGER {
            let bits = lanes.to_bits(operands.gather(slot, DType::F32, columns));
            return T::Value::convert::<L, i32>(lanes, bits);
        }
        T::Value::convert::<L, f32>(lanes, operands.gather(slot, T::DTYPE, columns))
    }
}

/// A number known when the kernel is planned.
#[derive(Clone, Copy)]
pub struct Constant<V>(pub(super) V);

impl<V> Sealed for Constant<V> {}

impl<I, V: Number> Node<I> for Constant<V> {
    type Value = V;
    const INPUTS: usize = 0;
    const READS_PLACE: bool = false;

    fn visit(&self, _: &mut impl FnMut(Input<I>)) {}

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        _: &impl Names<L>,
        _: usize,
    ) -> V::Of<L> {
        V::splat_lanes(operands.lanes(), self.0)
    }
}

/// A run-time integer. One that divides is checked not to be 0.
#[derive(Clone, Copy)]
pub struct RuntimeInt<I, const DIVIDES: bool = false>(pub(super) I);

impl<I, const DIVIDES: bool> Sealed for RuntimeInt<I, DIVIDES> {}

impl<I: Scalar, const DIVIDES: bool> Node<I> for RuntimeInt<I, DIVIDES> {
    type Value = i32;
    const INPUTS: usize = 1;
    const READS_PLACE: bool = false;

    fn visit(&self, visitor: &mut impl FnMut(Input<I>)) {
        visitor(match DIVIDES {
            true => Input::Divisor(self.0),
            false => Input::Scalar(self.0),
        });
    }

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        _: &impl Names<L>,
        slot: usize,
    ) -> L::Int {
        // Knowing a divisor lets a recorder prepare the division.
        match self.0.known() {
            Some(divisor) if DIVIDES => {
                let saturated = divisor.clamp(i32::MIN.into(), i32::MAX.into());
                operands.lanes().splat_int(saturated as i32)
            }
            _ => operands.scalar(slot),
        }
    }
}

/// A run-time float, by its bits.
#[derive(Clone, Copy)]
pub struct FloatBits<I>(pub(super) I);

impl<I> Sealed for FloatBits<I> {}

impl<I: Scalar> Node<I> for FloatBits<I> {
    type Value = f32;
    const INPUTS: usize = 1;
    const READS_PLACE: bool = false;

    fn visit(&self, visitor: &mut impl FnMut(Input<I>)) {
        visitor(Input::Scalar(self.0));
    }

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        _: &impl Names<L>,
        slot: usize,
    ) -> L::Float {
        match self.0.known() {
            Some(bits) => operands.lanes().splat(f32::from_bits(bits as u32)),
            None => operands.float(slot, DType::F32, Spread::Full),
        }
    }
}

/// The row or column within the statement.
#[derive(Clone, Copy)]
pub struct Index<A>(pub(super) A);

impl<A> Sealed for Index<A> {}

impl<I, A: Along> Node<I> for Index<A> {
    type Value = i32;
    const INPUTS: usize = 0;

    fn visit(&self, _: &mut impl FnMut(Input<I>)) {}

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        _: &impl Names<L>,
        _: usize,
    ) -> L::Int {
        operands.index(A::AXIS)
    }
}
