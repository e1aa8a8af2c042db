//! Rust's operators on expressions and tiles.

use std::ops;

use super::expression::Applied;
use super::leaf::Constant;
use super::operation::{self as op, Apply};
use super::{Expr, IntoExpr, Node, RuntimeFloat};
use crate::position::InUb;
use crate::{Backend, Element, HasData, QueueTile, Scratch, View};

type NodeOf<B, X> = <X as IntoExpr<B>>::Node;

macro_rules! binary {
    ([$($generics:tt)*] $left:ty: $value:ty;) => {};
    ([$($generics:tt)*] $left:ty: $value:ty; $operator:ident $method:ident $($rest:ident)*) => {
        impl<$($generics)*, R: IntoExpr<B, Value = $value>> ops::$operator<R> for $left {
            type Output = Applied<B, op::$operator, (NodeOf<B, Self>, R::Node)>;

            fn $method(self, right: R) -> Self::Output {
                Expr::new(Apply(op::$operator, (self.into_node(), right.into_node())))
            }
        }
        binary!([$($generics)*] $left: $value; $($rest)*);
    };
}

macro_rules! constant_on_the_left {
    ([$($generics:tt)*] $right:ty;) => {};
    ([$($generics:tt)*] $right:ty; $operator:ident $method:ident $($rest:ident)*) => {
        impl<$($generics)*> ops::$operator<$right> for f32 {
            type Output = Applied<B, op::$operator, (Constant<f32>, NodeOf<B, $right>)>;

            fn $method(self, right: $right) -> Self::Output {
                Expr::new(Apply(op::$operator, (Constant(self), right.into_node())))
            }
        }
        constant_on_the_left!([$($generics)*] $right; $($rest)*);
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
        binary!($generics $operand: $value; Add add Sub sub Mul mul Div div BitAnd bitand BitOr bitor);
        constant_on_the_left!($generics $operand; Add add Sub sub Mul mul Div div);
        unary!($generics $operand; Neg neg);
        unary!($generics $operand; Not not);
    )*};
}

operators! {
    [B: Backend, N: Node<B::Int>] Expr<B, N>: N::Value;
    [B: Backend] RuntimeFloat<B>: f32;
    ['a, B: Backend, T: Element, P: InUb, A] View<'a, B, T, P, A>: T::Value;
    ['a, B: Backend, T: Element, P: InUb, S: HasData] &'a QueueTile<B, T, P, S>: T::Value;
    ['a, B: Backend, T: Element, P: InUb] &'a Scratch<B, T, P>: T::Value;
}
