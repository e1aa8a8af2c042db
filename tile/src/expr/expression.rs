//! What can stand in an expression, and the methods that build one.

use std::marker::PhantomData;

use super::leaf::{Constant, FloatBits, Index, RuntimeInt};
use super::operation::{self as op, Apply, Call, Optional};
use super::reduction::Full;
use super::share::{Named, Share};
use super::{
    Function, Leaf, Matches, Node, Number, PerCol, PerRow, RuntimeFloat, StoresAs, Value, Whole,
    math,
};
use crate::position::InUb;
use crate::{Backend, Brand, Element, HasData, Int, QueueTile, Scratch, Tile, View, always_copy};

/// An expression: the tree `N`, with operators. `Mark` is [`Whole`] if it has just been rounded.
#[must_use = "an expression does nothing until a statement such as `core.set` uses it"]
pub struct Expr<B, N, Mark = ()> {
    pub(super) node: N,
    brand: Brand<(B, Mark)>,
}

always_copy!([B, N: Copy, Mark] Expr<B, N, Mark>);

impl<B, N, Mark> Expr<B, N, Mark> {
    pub(super) fn new(node: N) -> Self {
        Self {
            node,
            brand: PhantomData,
        }
    }
}

/// Anything that can stand in an expression: an [`Expr`], a tile in UB, an `f32`, an `i32`, an
/// [`Int`] or a [`RuntimeFloat`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand in a vector expression",
    note = "use a reference to a tile in UB, a view of one, an f32, an i32 or a run-time Int"
)]
pub trait IntoExpr<B: Backend>: Copy {
    /// What it computes.
    type Value: Value;
    /// Its tree.
    type Node: Node<B::Int, Value = Self::Value>;
    #[doc(hidden)]
    type Mark;

    #[doc(hidden)]
    fn into_node(self) -> Self::Node;

    /// It as an [`Expr`], for operators on a generic or scalar left operand.
    fn expr(self) -> Expr<B, Self::Node> {
        Expr::new(self.into_node())
    }
}

/// What a statement can store into a tile that expressions see as `V`: an expression of `V`, or for
/// integers also a float that has just been rounded.
pub trait Storable<B: Backend, V>: IntoExpr<B> {}

impl<B: Backend, V, X: IntoExpr<B, Value: StoresAs<V, X::Mark>>> Storable<B, V> for X {}

/// An [`Expression`] of `f32`, for the signatures of functions over expressions.
pub trait FloatExpr<B: Backend>: Expression<B, Value = f32> {}

impl<B: Backend, X: Expression<B, Value = f32>> FloatExpr<B> for X {}

impl<B: Backend, N: Node<B::Int>, Mark> IntoExpr<B> for Expr<B, N, Mark> {
    type Value = N::Value;
    type Node = N;
    type Mark = Mark;

    fn into_node(self) -> N {
        self.node
    }
}

impl<B: Backend, N: Node<B::Int>, Mark> Expression<B> for Expr<B, N, Mark> {}

macro_rules! scalars {
    ($($scalar:ty: $value:ty, $node:ty = $make:expr;)*) => {$(
        impl<B: Backend> IntoExpr<B> for $scalar {
            type Value = $value;
            type Node = $node;
            type Mark = ();

            fn into_node(self) -> $node {
                $make(self)
            }
        }
    )*};
}

scalars! {
    f32: f32, Constant<f32> = Constant;
    i32: i32, Constant<i32> = Constant;
    Int<B>: i32, RuntimeInt<B::Int> = |value: Self| RuntimeInt(value.0);
    RuntimeFloat<B>: f32, FloatBits<B::Int> = |value: Self| FloatBits(value.0);
}

impl<B: Backend> Int<B> {
    /// This value as an `f32` in an expression.
    pub fn to_float(self) -> Applied<B, op::ToFloat, (RuntimeInt<B::Int>,)> {
        self.expr().to_float()
    }
}

macro_rules! tiles {
    ($([$($generics:tt)*] $tile:ty;)*) => {$(
        impl<'a, B: Backend, T: Element, P: InUb, $($generics)*> IntoExpr<B> for $tile {
            type Value = T::Value;
            type Node = Leaf<'a, B, T, Full>;
            type Mark = ();

            fn into_node(self) -> Self::Node {
                Leaf::of(&self.view().raw).node
            }
        }

        impl<'a, B: Backend, T: Element, P: InUb, $($generics)*> Expression<B> for $tile {}
    )*};
}

tiles! {
    [A] View<'a, B, T, P, A>;
    [S: HasData] &'a QueueTile<B, T, P, S>;
    [] &'a Scratch<B, T, P>;
}

pub(super) type Applied<B, O, Children> = Expr<B, Apply<O, Children>>;

macro_rules! unary {
    ($($method:ident $operation:ident $value:ty $(as $mark:ty)?, $doc:literal)*) => {$(
        #[doc = $doc]
        fn $method(self) -> Expr<B, Apply<op::$operation, (Self::Node,)> $(, $mark)?>
        where
            Self: IntoExpr<B, Value = $value>,
        {
            Expr::new(Apply(op::$operation, (self.into_node(),)))
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $operation:ident $doc:literal)*) => {$(
        #[doc = $doc]
        fn $method<R>(self, other: R) -> Applied<B, op::$operation, (Self::Node, R::Node)>
        where
            R: IntoExpr<B>,
            Self::Value: Number + Matches<R::Value>,
        {
            Expr::new(Apply(op::$operation, (self.into_node(), other.into_node())))
        }
    )*};
}

/// The methods of expressions and of tiles in UB.
///
/// | Values | Operators |
/// |---|---|
/// | floats | `+ - * /` and unary `-` |
/// | integers | `+ - *` and unary `-`, which wrap; `& \| ^ !`; `<<` and `>>`; `/` and `%` by a scalar |
/// | masks | `& \| ^ !` |
///
/// `>>` keeps the sign, and a shift's count is clamped to between 0 and 32. Integer division is
/// exact and rounds towards zero, and a divisor of 0 is a fault.
pub trait Expression<B: Backend>: IntoExpr<B> {
    unary! {
        sqrt Sqrt f32, "The square root."
        rsqrt Rsqrt f32, "One over the square root, by true division."
        recip Recip f32, "The reciprocal, by true division."
        exp Exp f32, "`e` to this power."
        ln Ln f32, "The natural logarithm."
        to_float ToFloat i32, "The nearest `f32`."
        to_int ToInt f32, "Rounds towards zero, saturating."
        round Round f32 as Whole, "The nearest whole number, ties to even. A tile of integers can take it, saturating, with 0 for NaN."
        floor Floor f32 as Whole, "Like [`round`](Self::round), but downwards."
        ceil Ceil f32 as Whole, "Like [`round`](Self::round), but upwards."
        to_bits ToBits f32, "The bits of this `f32`, as an `i32`."
        bits_to_float WithBits i32, "The `f32` that has these bits."
    }

    /// The absolute value. That of `i32::MIN` wraps to itself.
    fn abs(self) -> Applied<B, op::Abs, (Self::Node,)>
    where
        Self::Value: Number,
    {
        Expr::new(Apply(op::Abs, (self.into_node(),)))
    }

    /// At least `low`, then at most `high`. A NaN stays a NaN.
    #[allow(clippy::type_complexity, reason = "the tree is the type")]
    fn clamp<X: IntoExpr<B>, Y: IntoExpr<B>>(
        self,
        low: X,
        high: Y,
    ) -> Applied<B, op::Min, (Apply<op::Max, (Self::Node, X::Node)>, Y::Node)>
    where
        Self::Value: Number + Matches<X::Value> + Matches<Y::Value>,
    {
        let raised = Apply(op::Max, (self.into_node(), low.into_node()));
        Expr::new(Apply(op::Min, (raised, high.into_node())))
    }

    binary! {
        max Max "The larger value, or NaN if either is NaN."
        min Min "The smaller value, or NaN if either is NaN."
        lt Less "The mask of `self < other`."
        le LessOrEqual "The mask of `self <= other`."
        gt Greater "The mask of `self > other`."
        ge GreaterOrEqual "The mask of `self >= other`."
        equals Equal "The mask of `self == other`."
        differs NotEqual "The mask of `self != other`."
    }

    /// `self * factor + addend`, in one instruction where there is one.
    #[allow(clippy::type_complexity, reason = "the tree is the type")]
    fn mul_add<F, A>(
        self,
        factor: F,
        addend: A,
    ) -> Applied<B, op::MulAdd, (Self::Node, F::Node, A::Node)>
    where
        Self: IntoExpr<B, Value = f32>,
        F: IntoExpr<B, Value = f32>,
        A: IntoExpr<B, Value = f32>,
    {
        Expr::new(Apply(
            op::MulAdd,
            (self.into_node(), factor.into_node(), addend.into_node()),
        ))
    }

    /// Adds `term` if there is one, such as an optional bias.
    fn plus_some<R>(self, term: Option<R>) -> Expr<B, Optional<op::Add, Self::Node, R::Node>>
    where
        R: IntoExpr<B, Value = Self::Value>,
    {
        Expr::new(Optional(op::Add, self.into_node(), term.map(R::into_node)))
    }

    /// Multiplies by `factor` if there is one.
    fn times_some<R>(self, factor: Option<R>) -> Expr<B, Optional<op::Mul, Self::Node, R::Node>>
    where
        R: IntoExpr<B, Value = Self::Value>,
    {
        Expr::new(Optional(
            op::Mul,
            self.into_node(),
            factor.map(R::into_node),
        ))
    }

    /// Applies a function of one value, such as those in [`math`].
    fn apply<F: Function<1>>(self, function: F) -> Applied<B, Call<F>, (Self::Node,)>
    where
        Self: IntoExpr<B, Value = f32>,
    {
        Expr::new(Apply(Call(function), (self.into_node(),)))
    }

    /// The hyperbolic tangent.
    fn tanh(self) -> Applied<B, Call<math::Tanh>, (Self::Node,)>
    where
        Self: IntoExpr<B, Value = f32>,
    {
        self.apply(math::Tanh)
    }

    /// Computes this value once, and lets `body` use it any number of times.
    fn share<R: IntoExpr<B>>(
        self,
        body: impl Fn(Expr<B, Named>) -> R + Sync,
    ) -> Expr<B, Share<Self::Node, R::Node>>
    where
        Self: IntoExpr<B, Value = f32>,
    {
        let name = Named::fresh();
        Expr::new(Share {
            name,
            value: self.into_node(),
            body: body(Expr::new(name)).into_node(),
        })
    }
}

/// `then` where `mask` is set, else `otherwise`. Both are computed.
#[allow(clippy::type_complexity, reason = "the tree is the type")]
pub fn select<B: Backend, M, X, Y>(
    mask: M,
    then: X,
    otherwise: Y,
) -> Applied<B, op::Select, (M::Node, X::Node, Y::Node)>
where
    M: IntoExpr<B, Value = bool>,
    X: IntoExpr<B, Value: Number + Matches<Y::Value>>,
    Y: IntoExpr<B>,
{
    Expr::new(Apply(
        op::Select,
        (mask.into_node(), then.into_node(), otherwise.into_node()),
    ))
}

/// Each element's row within the statement, from 0.
pub fn row_index<B: Backend>() -> Expr<B, Index<PerRow>> {
    Expr::new(Index(PerRow))
}

/// Each element's column within the statement, from 0.
pub fn col_index<B: Backend>() -> Expr<B, Index<PerCol>> {
    Expr::new(Index(PerCol))
}

/// Applies a [`Function`] to a tuple of two or three expressions.
pub fn call<B: Backend, F, A: Tuple<B>>(
    function: F,
    arguments: A,
) -> Applied<B, Call<F>, A::Nodes> {
    Expr::new(Apply(Call(function), arguments.into_nodes()))
}

/// The arguments of [`call`].
pub trait Tuple<B> {
    type Nodes;

    fn into_nodes(self) -> Self::Nodes;
}

macro_rules! tuple {
    ($($argument:ident $position:tt)*) => {
        impl<B: Backend, $($argument: IntoExpr<B, Value = f32>),*> Tuple<B> for ($($argument,)*) {
            type Nodes = ($($argument::Node,)*);

            fn into_nodes(self) -> Self::Nodes {
                ($(self.$position.into_node(),)*)
            }
        }
    };
}

tuple!(X 0 Y 1);
tuple!(X 0 Y 1 Z 2);
