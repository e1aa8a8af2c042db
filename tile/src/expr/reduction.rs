//! Reductions and the two directions they can take.

use super::leaf::Index;
use super::{Expr, Lanes};
use crate::Backend;
use crate::backend::Spread;
use crate::sealed::Sealed;

/// Rows or columns. As a number it indexes a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    /// A value for each row.
    Row = 0,
    /// A value for each column.
    Col = 1,
}

/// A direction as a type: [`PerRow`] or [`PerCol`].
pub trait Along: Sealed + Copy + Default + Send + Sync + 'static {
    /// This direction as a value.
    const AXIS: Axis;
    /// The other direction.
    type Across: Along;
}

/// Each element's place within its row or column.
pub(crate) fn place<B: Backend, A: Along>(_along: A) -> Expr<B, Index<A::Across>> {
    Expr::new(Index(A::Across::default()))
}

/// How values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The largest, or NaN if there is one.
    Max,
    /// The smallest, or NaN if there is one.
    Min,
}

impl Reduction {
    /// The result for no values.
    #[inline(always)]
    pub fn identity(self) -> f32 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f32::NEG_INFINITY,
            Self::Min => f32::INFINITY,
        }
    }

    /// The result for no integers.
    #[inline(always)]
    pub fn integer_identity(self) -> i32 {
        match self {
            Self::Sum => 0,
            Self::Max => i32::MIN,
            Self::Min => i32::MAX,
        }
    }

    /// Combines two values, lane by lane.
    #[inline(always)]
    pub fn combine<L: Lanes>(self, lanes: L, a: L::Float, b: L::Float) -> L::Float {
        match self {
            Self::Sum => lanes.add(a, b),
            Self::Max => lanes.max(a, b),
            Self::Min => lanes.min(a, b),
        }
    }
}

/// A [`Reduction`] as a type: [`Sum`], [`Max`] or [`Min`].
pub trait Reducer: Sealed + Copy + Default + Send + Sync + 'static {
    /// This reduction as a value.
    const REDUCTION: Reduction;
}

macro_rules! markers {
    ($($name:ident: $marker:ident::$constant:ident: $type:ident = $value:ident $(/ $across:ident)?, $doc:literal)*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl Sealed for $name {}

        impl $marker for $name {
            const $constant: $type = $type::$value;
            $(type Across = $across;)?
        }
    )*};
}

markers! {
    PerRow: Along::AXIS: Axis = Row / PerCol, "One value for each row."
    PerCol: Along::AXIS: Axis = Col / PerRow, "One value for each column."
    Sum: Reducer::REDUCTION: Reduction = Sum, "Adds values up."
    Max: Reducer::REDUCTION: Reduction = Max, "Keeps the largest value."
    Min: Reducer::REDUCTION: Reduction = Min, "Keeps the smallest value."
}

/// How a leaf lines up with its statement, as a type.
pub trait Spreading: 'static {
    const SPREAD: Spread;
}

/// Element by element.
pub struct Full;

impl Spreading for Full {
    const SPREAD: Spread = Spread::Full;
}

/// One row for each matrix of a tile that holds several.
pub struct PerMatrix;

impl Spreading for PerMatrix {
    const SPREAD: Spread = Spread::PerMatrix;
}

impl<A: Along> Spreading for A {
    const SPREAD: Spread = match A::AXIS {
        Axis::Row => Spread::PerRow,
        Axis::Col => Spread::PerCol,
    };
}
