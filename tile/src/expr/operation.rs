//! The inner nodes of an expression.

use std::marker::PhantomData;

use super::share::Names;
use super::{Comparison, Function, Lanes, Node, Number, Rounding, Value, integers};
use crate::backend::{Input, Operands};
use crate::sealed::Sealed;

/// An operation on values of the types in the tuple `Arguments`.
#[diagnostic::on_unimplemented(
    message = "this operator does not take `{Arguments}`",
    note = "`% << >>` take integers, and `& | ^ !` integers or masks; convert with `.to_int()` or `.to_float()`"
)]
pub trait Operation<Arguments: Values>: Copy {
    type Output: Value;

    fn apply<L: Lanes>(
        &self,
        lanes: L,
        arguments: Arguments::Of<L>,
    ) -> <Self::Output as Value>::Of<L>;
}

/// A tuple of [`Value`] types.
pub trait Values {
    type Of<L: Lanes>;
}

/// An operation and the tuple of its operands.
#[derive(Clone, Copy)]
pub struct Apply<O, Children>(pub(super) O, pub(super) Children);

impl<O, Children> Sealed for Apply<O, Children> {}

macro_rules! arity {
    ($($child:ident $position:tt)*) => {
        impl<$($child: Value),*> Values for ($($child,)*) {
            type Of<L: Lanes> = ($($child::Of<L>,)*);
        }

        impl<I, O: Operation<($($child::Value,)*)>, $($child: Node<I>),*> Node<I> for Apply<O, ($($child,)*)> {
            type Value = O::Output;
            const INPUTS: usize = 0 $(+ $child::INPUTS)*;
            const READS_PLACE: bool = false $(|| $child::READS_PLACE)*;

            fn visit(&self, visitor: &mut impl FnMut(Input<I>)) {
                $(self.1.$position.visit(visitor);)*
            }

            #[inline(always)]
            fn compute<L: Lanes>(
                &self,
                operands: &impl Operands<L>,
                names: &impl Names<L>,
                mut slot: usize,
            ) -> <O::Output as Value>::Of<L> {
                let arguments = ($({
                    slot += $child::INPUTS;
                    self.1.$position.compute(operands, names, slot - $child::INPUTS)
                },)*);
                self.0.apply(operands.lanes(), arguments)
            }
        }
    };
}

arity!(X 0);
arity!(X 0 Y 1);
arity!(X 0 Y 1 Z 2);

macro_rules! operations {
    ($($name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) -> $output:ty = |$lanes:ident| $body:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Operation<($($type,)*)> for $name {
            type Output = $output;

            #[inline(always)]
            fn apply<L: Lanes>(
                &self,
                $lanes: L,
                ($($argument,)*): ($(<$type as Value>::Of<L>,)*),
            ) -> <$output as Value>::Of<L> {
                $body
            }
        }
    )*};
}

/// Operations on two values of one type. See [`Value::convert`] for why `W` is left open.
macro_rules! pairs {
    ($($name:ident$(<$number:ident>)?($a:ident, $b:ident: $type:ty) -> $output:ty = |$lanes:ident| $body:expr;)*) => {
        operations! {$(
            $name[W: Value $(, $number: Number)?]($a: $type, $b: W) -> $output = |$lanes| {
                let $b = <$type>::convert::<L, W>($lanes, $b);
                $body
            };
        )*}
    };
}

macro_rules! names {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy)]
        pub struct $name;
    )*};
}

names! {
    Add Sub Mul Div Rem Max Min Select MulAdd Neg Abs Sqrt Exp Ln Recip Rsqrt Round Floor Ceil
    ToFloat ToInt ToBits WithBits BitAnd BitOr BitXor Not Shl Shr
    Less LessOrEqual Greater GreaterOrEqual Equal NotEqual
}

pairs! {
    Add<V>(a, b: V) -> V = |lanes| V::add_lanes(lanes, a, b);
    Sub<V>(a, b: V) -> V = |lanes| V::sub_lanes(lanes, a, b);
    Mul<V>(a, b: V) -> V = |lanes| V::mul_lanes(lanes, a, b);
    // The right operand is the likelier constant, and lanes want that one first.
    Max<V>(a, b: V) -> V = |lanes| V::max_lanes(lanes, b, a);
    Min<V>(a, b: V) -> V = |lanes| V::min_lanes(lanes, b, a);
    Div(a, b: f32) -> f32 = |lanes| lanes.div(a, b);
    Div(a, b: i32) -> i32 = |lanes| integers::divide(lanes, a, b);
    Rem(a, b: i32) -> i32 = |lanes| lanes.sub_int(a, lanes.mul_int(integers::divide(lanes, a, b), b));
    Shl(a, b: i32) -> i32 = |lanes| lanes.shift_left(a, integers::clamp(lanes, b, 0, 32));
    Shr(a, b: i32) -> i32 = |lanes| lanes.shift_right(a, integers::clamp(lanes, b, 0, 32));
    BitAnd(a, b: i32) -> i32 = |lanes| lanes.and_int(a, b);
    BitOr(a, b: i32) -> i32 = |lanes| lanes.or_int(a, b);
    BitXor(a, b: i32) -> i32 = |lanes| lanes.xor_int(a, b);
    BitAnd(a, b: bool) -> bool = |lanes| lanes.and(a, b);
    BitOr(a, b: bool) -> bool = |lanes| lanes.or(a, b);
    BitXor(a, b: bool) -> bool = |lanes| lanes.and(lanes.or(a, b), lanes.not(lanes.and(a, b)));
    Less<V>(a, b: V) -> bool = |lanes| V::compare_lanes(lanes, Comparison::Less, a, b);
    LessOrEqual<V>(a, b: V) -> bool = |lanes| V::compare_lanes(lanes, Comparison::LessOrEqual, a, b);
    Greater<V>(a, b: V) -> bool = |lanes| V::compare_lanes(lanes, Comparison::Greater, a, b);
    GreaterOrEqual<V>(a, b: V) -> bool = |lanes| V::compare_lanes(lanes, Comparison::GreaterOrEqual, a, b);
    Equal<V>(a, b: V) -> bool = |lanes| V::compare_lanes(lanes, Comparison::Equal, a, b);
    NotEqual<V>(a, b: V) -> bool = |lanes| V::compare_lanes(lanes, Comparison::NotEqual, a, b);
}

operations! {
    Select[V: Number, W: Value](mask: bool, a: V, b: W) -> V =
        |lanes| V::select_lanes(lanes, mask, a, V::convert::<L, W>(lanes, b));
    MulAdd[](a: f32, b: f32, c: f32) -> f32 = |lanes| lanes.mul_add(a, b, c);
    Neg[](a: f32) -> f32 = |lanes| lanes.neg(a);
    Neg[](a: i32) -> i32 = |lanes| integers::negate(lanes, a);
    Abs[](a: f32) -> f32 = |lanes| lanes.abs(a);
    Abs[](a: i32) -> i32 = |lanes| lanes.max_int(a, integers::negate(lanes, a));
    Sqrt[](a: f32) -> f32 = |lanes| lanes.sqrt(a);
    Exp[](a: f32) -> f32 = |lanes| lanes.exp(a);
    Ln[](a: f32) -> f32 = |lanes| lanes.ln(a);
    Recip[](a: f32) -> f32 = |lanes| lanes.div(lanes.splat(1.0), a);
    Rsqrt[](a: f32) -> f32 = |lanes| lanes.div(lanes.splat(1.0), lanes.sqrt(a));
    Round[](a: f32) -> f32 = |lanes| lanes.round(Rounding::Nearest, a);
    Floor[](a: f32) -> f32 = |lanes| lanes.round(Rounding::Down, a);
    Ceil[](a: f32) -> f32 = |lanes| lanes.round(Rounding::Up, a);
    ToFloat[](a: i32) -> f32 = |lanes| lanes.int_to_float(a);
    ToInt[](a: f32) -> i32 = |lanes| lanes.float_to_int(a);
    ToBits[](a: f32) -> i32 = |lanes| lanes.to_bits(a);
    WithBits[](a: i32) -> f32 = |lanes| lanes.with_bits(a);
    Not[](a: bool) -> bool = |lanes| lanes.not(a);
    Not[](a: i32) -> i32 = |lanes| lanes.sub_int(lanes.splat_int(-1), a);
}

/// The last step before a store into a tile that takes `V`.
#[derive(Clone, Copy)]
pub struct Stored<V>(PhantomData<V>);

impl<V: Value> Stored<V> {
    pub(crate) fn of<N>(node: N) -> Apply<Self, (N,)> {
        Apply(Self(PhantomData), (node,))
    }
}

impl<V: Value, W: Value> Operation<(W,)> for Stored<V> {
    type Output = V;

    #[inline(always)]
    fn apply<L: Lanes>(&self, lanes: L, (value,): (W::Of<L>,)) -> V::Of<L> {
        V::convert::<L, W>(lanes, value)
    }
}

/// A [`Function`].
#[derive(Clone, Copy)]
pub struct Call<F>(pub(super) F);

macro_rules! call {
    ($count:literal: $($argument:ident: $type:ty),*) => {
        impl<F: Function<$count>> Operation<($($type,)*)> for Call<F> {
            type Output = f32;

            #[inline(always)]
            fn apply<L: Lanes>(&self, lanes: L, ($($argument,)*): <($($type,)*) as Values>::Of<L>) -> L::Float {
                lanes.call(&self.0, [$($argument),*])
            }
        }
    };
}

call!(1: a: f32);
call!(2: a: f32, b: f32);
call!(3: a: f32, b: f32, c: f32);

/// An operation whose right operand may be absent, which leaves the left one as it is.
#[derive(Clone, Copy)]
pub struct Optional<O, X, Y>(pub(super) O, pub(super) X, pub(super) Option<Y>);

impl<O, X, Y> Sealed for Optional<O, X, Y> {}

impl<I, O, X: Node<I>, Y: Node<I>> Node<I> for Optional<O, X, Y>
where
    O: Operation<(X::Value, Y::Value), Output = X::Value>,
{
    type Value = X::Value;
    const INPUTS: usize = X::INPUTS + Y::INPUTS;
    const READS_PLACE: bool = X::READS_PLACE || Y::READS_PLACE;

    fn visit(&self, visitor: &mut impl FnMut(Input<I>)) {
        self.1.visit(visitor);
        match &self.2 {
            Some(right) => right.visit(visitor),
            None => (0..Y::INPUTS).for_each(|_| visitor(Input::Absent)),
        }
    }

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        names: &impl Names<L>,
        slot: usize,
    ) -> <X::Value as Value>::Of<L> {
        let left = self.1.compute(operands, names, slot);
        match &self.2 {
            Some(right) => {
                let right = right.compute(operands, names, slot + X::INPUTS);
                self.0.apply(operands.lanes(), (left, right))
            }
            None => left,
        }
    }
}
