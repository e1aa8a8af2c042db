//! The three kinds of value that expressions compute with.

use super::{Comparison, Lanes, ScalarValue};
use crate::DType;
use crate::backend::{Operands, Spread, Tagged};
use crate::sealed::{Sealed, Unused};

/// What an expression computes: `f32`, `i32` or `bool`.
pub trait Value: Sealed + ScalarValue + 'static {
    #[doc(hidden)]
    type Of<L: Lanes>: Copy;

    /// Whether this is `i32`.
    const IS_INTEGER: bool = false;

    #[doc(hidden)]
    fn load<L: Lanes>(
        from: &impl Operands<L>,
        slot: usize,
        dtype: DType,
        spread: Spread,
    ) -> Self::Of<L>;

    #[doc(hidden)]
    fn tag<L: Lanes>(value: Self::Of<L>) -> Tagged<L>;

    /// `value` as this type. The bounds on operators and stores allow only what the three methods
    /// below implement. Checking there, and not in the tree's type, gives a mistake one message.
    #[doc(hidden)]
    fn convert<L: Lanes, From: Value>(lanes: L, value: From::Of<L>) -> Self::Of<L>;

    #[doc(hidden)]
    fn as_float<L: Lanes>(_: L, _: Self::Of<L>) -> L::Float {
        unreachable!("only floats stand for floats")
    }

    #[doc(hidden)]
    fn as_int<L: Lanes>(_: L, _: Self::Of<L>) -> L::Int {
        unreachable!("only numbers stand for integers")
    }

    #[doc(hidden)]
    fn as_mask<L: Lanes>(_: L, _: Self::Of<L>) -> L::Mask {
        unreachable!("only masks stand for masks")
    }
}

/// A [`Value`] that can meet `Other` in one operation, which is only itself.
#[diagnostic::on_unimplemented(
    message = "an expression cannot mix `{Self}` and `{Other}`",
    label = "this mixes `{Self}` and `{Other}`",
    note = "convert one side with `.to_float()` or `.to_int()`, and write a float constant as `2.0`"
)]
pub trait Matches<Other> {}

#[diagnostic::do_not_recommend]
impl<V: Value> Matches<V> for V {}
#[diagnostic::do_not_recommend]
impl<V: Value> Matches<Unused> for V {}

/// Marks the result of [`round`](super::Expression::round), [`floor`](super::Expression::floor)
/// or [`ceil`](super::Expression::ceil): a float that a tile of integers can take.
pub enum Whole {}

/// A [`Value`] that a statement can store into a tile that expressions see as `To`.
#[diagnostic::on_unimplemented(
    message = "an expression of `{Self}` cannot be stored into a tile that takes `{To}`",
    label = "this computes `{Self}`",
    note = "end it with `.to_float()` for a tile of floats, or with `.to_int()`, `.round()`, `.floor()` or `.ceil()` for a tile of integers"
)]
pub trait StoresAs<To, Mark> {}

#[diagnostic::do_not_recommend]
impl<V: Value, Mark> StoresAs<V, Mark> for V {}
#[diagnostic::do_not_recommend]
impl StoresAs<i32, Whole> for f32 {}

/// Implements [`Value::convert`] by `$method`, which is the identity for this type.
macro_rules! converts_by {
    ($method:ident) => {
        #[inline(always)]
        fn convert<L: Lanes, From: Value>(lanes: L, value: From::Of<L>) -> Self::Of<L> {
            From::$method(lanes, value)
        }

        #[inline(always)]
        fn $method<L: Lanes>(_: L, value: Self::Of<L>) -> Self::Of<L> {
            value
        }
    };
}

impl Value for f32 {
    type Of<L: Lanes> = L::Float;

    #[inline(always)]
    fn load<L: Lanes>(
        from: &impl Operands<L>,
        slot: usize,
        dtype: DType,
        spread: Spread,
    ) -> L::Float {
        from.float(slot, dtype, spread)
    }

    #[inline(always)]
    fn tag<L: Lanes>(value: L::Float) -> Tagged<L> {
        Tagged::Float(value)
    }

    #[inline(always)]
    fn as_int<L: Lanes>(lanes: L, value: L::Float) -> L::Int {
        lanes.float_to_int(value)
    }

    converts_by!(as_float);
}

impl Value for i32 {
    type Of<L: Lanes> = L::Int;

    const IS_INTEGER: bool = true;

    #[inline(always)]
    fn load<L: Lanes>(
        from: &impl Operands<L>,
        slot: usize,
        dtype: DType,
        spread: Spread,
    ) -> L::Int {
        from.int(slot, dtype, spread)
    }

    #[inline(always)]
    fn tag<L: Lanes>(value: L::Int) -> Tagged<L> {
        Tagged::Int(value)
    }

    converts_by!(as_int);
}

impl Value for bool {
    type Of<L: Lanes> = L::Mask;

    #[inline(always)]
    fn load<L: Lanes>(from: &impl Operands<L>, slot: usize, _: DType, spread: Spread) -> L::Mask {
        from.mask(slot, spread)
    }

    #[inline(always)]
    fn tag<L: Lanes>(value: L::Mask) -> Tagged<L> {
        Tagged::Mask(value)
    }

    converts_by!(as_mask);
}

macro_rules! number {
    ($($method:ident)*) => {
        /// A [`Value`] with arithmetic and an order: `f32` or `i32`.
        #[diagnostic::on_unimplemented(
            message = "`{Self}` has no arithmetic",
            note = "turn a mask into numbers with `select(mask, a, b)`; the results of a reduction are f32 or i32"
        )]
        pub trait Number: Value {
            $(
                #[doc(hidden)]
                fn $method<L: Lanes>(lanes: L, a: Self::Of<L>, b: Self::Of<L>) -> Self::Of<L>;
            )*
            #[doc(hidden)]
            fn splat_lanes<L: Lanes>(lanes: L, value: Self) -> Self::Of<L>;
            #[doc(hidden)]
            fn compare_lanes<L: Lanes>(lanes: L, how: Comparison, a: Self::Of<L>, b: Self::Of<L>) -> L::Mask;
            #[doc(hidden)]
            fn select_lanes<L: Lanes>(lanes: L, mask: L::Mask, a: Self::Of<L>, b: Self::Of<L>) -> Self::Of<L>;
        }
    };
}

macro_rules! implement_number {
    ($value:ty: $splat:ident $compare:ident $select:ident, $($method:ident $lanes_method:ident)*) => {
        impl Number for $value {
            $(
                #[inline(always)]
                fn $method<L: Lanes>(lanes: L, a: Self::Of<L>, b: Self::Of<L>) -> Self::Of<L> {
                    lanes.$lanes_method(a, b)
                }
            )*

            #[inline(always)]
            fn splat_lanes<L: Lanes>(lanes: L, value: Self) -> Self::Of<L> {
                lanes.$splat(value)
            }

            #[inline(always)]
            fn compare_lanes<L: Lanes>(lanes: L, how: Comparison, a: Self::Of<L>, b: Self::Of<L>) -> L::Mask {
                lanes.$compare(how, a, b)
            }

            #[inline(always)]
            fn select_lanes<L: Lanes>(lanes: L, mask: L::Mask, a: Self::Of<L>, b: Self::Of<L>) -> Self::Of<L> {
                lanes.$select(mask, a, b)
            }
        }
    };
}

number!(add_lanes sub_lanes mul_lanes max_lanes min_lanes);
implement_number!(f32: splat compare select,
    add_lanes add sub_lanes sub mul_lanes mul max_lanes max min_lanes min);
implement_number!(i32: splat_int compare_int select_int,
    add_lanes add_int sub_lanes sub_int mul_lanes mul_int max_lanes max_int min_lanes min_int);
