//! Rust's operators on expressions and tiles.

use std::ops;

use super::expression::Applied;
use super::leaf::{Constant, RuntimeInt};
use super::operation::{self as op, Apply};
use super::{Expr, IntoExpr, Matches, Node, RuntimeFloat};
use crate::position::InUb;
use crate::{Backend, Element, HasData, Int, QueueTile, Scratch, View};

type NodeOf<B, X> = <X as IntoExpr<B>>::Node;

/// What an expression of `V` can be divided by: any float, but only one integer for all lanes.
#[diagnostic::on_unimplemented(
    message = "an expression of `{V}` cannot be divided by `{Self}`",
    note = "integers are divided by an integer constant or an `Int`; for anything else, use `.to_float()`"
)]
pub trait Divisor<B: Backend, V> {
    type Node: Node<B::Int>;

    fn into_divisor(self) -> Self::Node;
}

impl<B: Backend, R: IntoExpr<B>> Divisor<B, f32> for R {
    type Node = R::Node;

    fn into_divisor(self) -> R::Node {
        self.into_node()
    }
}

#[diagnostic::do_not_recommend]
impl<B: Backend, R: Into<Int<B>>> Divisor<B, i32> for R {
    type Node = RuntimeInt<B::Int, true>;

    fn into_divisor(self) -> Self::Node {
        RuntimeInt(self.into().0)
    }
}

/// Operators whose right operand is a `$right`, which `$into` turns into a node.
macro_rules! binary {
    ([$($generics:tt)*] $left:ty: $value:ty, $right:path, $into:ident;) => {};
    ([$($generics:tt)*] $left:ty: $value:ty, $right:path, $into:ident; $operator:ident $method:ident $($rest:ident)*) => {
        impl<$($generics)*, R: $right> ops::$operator<R> for $left
        where
            $value: Matches<<R::Node as Node<B::Int>>::Value>,
        {
            type Output = Applied<B, op::$operator, (NodeOf<B, Self>, R::Node)>;

            fn $method(self, right: R) -> Self::Output {
                Expr::new(Apply(op::$operator, (self.into_node(), right.$into())))
            }
        }
        binary!([$($generics)*] $left: $value, $right, $into; $($rest)*);
    };
}

macro_rules! constant_on_the_left {
    ([$($generics:tt)*] $left:ty, $right:ty;) => {};
    ([$($generics:tt)*] $left:ty, $right:ty; $operator:ident $method:ident $($rest:ident)*) => {
        impl<$($generics)*> ops::$operator<$right> for $left
        where
            $left: Matches<<$right as IntoExpr<B>>::Value>,
        {
            type Output = Applied<B, op::$operator, (Constant<$left>, NodeOf<B, $right>)>;

            fn $method(self, right: $right) -> Self::Output {
                Expr::new(Apply(op::$operator, (Constant(self), right.into_node())))
            }
        }
        constant_on_the_left!([$($generics)*] $left, $right; $($rest)*);
    };
}

macro_rules! unary {
    ([$($generics:tt)*] $operand:ty; $operator:ident $method:ident) => {
        impl<$($generics)*> ops::$operator for $operand {
            type Output = Applied<B, op::$operator, (NodeOf<B, Self>,)>;

            fn $method(self) -> Self::Output {
                Expr::new(Apply(op::$operator, (self.into_node(),)))
            }
        }
    };
}

macro_rules! operators {
    ($($generics:tt $operand:ty: $value:ty;)*) => {$(
        binary!($generics $operand: $value, IntoExpr<B>, into_node;
            Add add Sub sub Mul mul BitAnd bitand BitOr bitor BitXor bitxor Shl shl Shr shr);
        binary!($generics $operand: $value, Divisor<B, $value>, into_divisor; Div div Rem rem);
        constant_on_the_left!($generics f32, $operand; Add add Sub sub Mul mul Div div);
        constant_on_the_left!($generics i32, $operand; Add add Sub sub Mul mul Shl shl Shr shr);
        unary!($generics $operand; Neg neg);
        unary!($generics $operand; Not not);
    )*};
}

operators! {
    [B: Backend, N: Node<B::Int>, Mark] Expr<B, N, Mark>: N::Value;
    [B: Backend] RuntimeFloat<B>: f32;
    ['a, B: Backend, T: Element, P: InUb, A] View<'a, B, T, P, A>: T::Value;
    ['a, B: Backend, T: Element, P: InUb, S: HasData] &'a QueueTile<B, T, P, S>: T::Value;
    ['a, B: Backend, T: Element, P: InUb] &'a Scratch<B, T, P>: T::Value;
}
