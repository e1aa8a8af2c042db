//! The three kinds of value that expressions compute with.

use super::{Comparison, Lanes, ScalarValue};
use crate::DType;
use crate::backend::{Operands, Spread, Tagged};
use crate::sealed::Sealed;

/// What an expression computes: `f32`, `i32` or `bool`.
pub trait Value: Sealed + ScalarValue + 'static {
    #[doc(hidden)]
    type Of<L: Lanes>: Copy;

    #[doc(hidden)]
    fn load<L: Lanes>(
        from: &impl Operands<L>,
        slot: usize,
        dtype: DType,
        spread: Spread,
    ) -> Self::Of<L>;

    #[doc(hidden)]
    fn tag<L: Lanes>(value: Self::Of<L>) -> Tagged<L>;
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
}

impl Value for i32 {
    type Of<L: Lanes> = L::Int;

    #[inline(always)]
    fn load<L: Lanes>(from: &impl Operands<L>, slot: usize, _: DType, spread: Spread) -> L::Int {
        from.int(slot, spread)
    }

    #[inline(always)]
    fn tag<L: Lanes>(value: L::Int) -> Tagged<L> {
        Tagged::Int(value)
    }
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
}

macro_rules! number {
    ($($method:ident)*) => {
        /// A [`Value`] with arithmetic and an order: `f32` or `i32`.
        #[diagnostic::on_unimplemented(
            message = "`{Self}` has no arithmetic",
            note = "turn a mask into numbers with `select(mask, a, b)`"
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
