//! Element-wise functions written over lanes, where a plain `let` names a value.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Comparison, Lanes};

/// An element-wise function of `N` floats, used in expressions through
/// [`Expression::apply`](super::Expression::apply) and [`call`](super::call).
///
/// ```
/// use tilepipe_tile::expr::{Function, Lane, Lanes};
///
/// #[derive(Clone, Copy)]
/// struct Softsign;
///
/// impl Function<1> for Softsign {
///     #[inline(always)]
///     fn apply<L: Lanes>(&self, [x]: [Lane<L>; 1]) -> Lane<L> {
///         x / (x.abs() + 1.0)
///     }
/// }
/// ```
pub trait Function<const N: usize>: Copy + Sync {
    /// Computes the function. Mark it `#[inline(always)]`, or the CPU runs it many times slower.
    fn apply<L: Lanes>(&self, arguments: [Lane<L>; N]) -> Lane<L>;

    /// The Ascend C call that stands for [`apply`](Self::apply) in emitted source, which makes
    /// this function a custom instruction. By default `apply` itself is lowered.
    fn instruction(&self) -> Option<Instruction> {
        None
    }
}

/// The Ascend C form of a [`Function`]: `name(destination, sources..., count)`, on
/// `LocalTensor<float>` operands and the vector pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    name: &'static str,
    definition: Option<&'static str>,
}

impl Instruction {
    /// A call to `name`, such as `AscendC::Reciprocal`.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            definition: None,
        }
    }

    /// Ascend C source that defines the function. It is emitted once, before the kernel.
    pub const fn defined_as(mut self, source: &'static str) -> Self {
        self.definition = Some(source);
        self
    }

    /// The name that is called.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The source given to [`defined_as`](Self::defined_as).
    pub const fn definition(&self) -> Option<&'static str> {
        self.definition
    }
}

/// Lanes of `f32` inside a [`Function`], with the usual operators.
#[derive(Clone, Copy)]
pub struct Lane<L: Lanes> {
    lanes: L,
    value: L::Float,
}

/// A [`Lane`] or an `f32` constant.
pub trait IntoLane<L: Lanes>: Copy {
    /// The raw lanes.
    fn into_lanes(self, lanes: L) -> L::Float;
}

impl<L: Lanes> IntoLane<L> for Lane<L> {
    #[inline(always)]
    fn into_lanes(self, _: L) -> L::Float {
        self.value
    }
}

impl<L: Lanes> IntoLane<L> for f32 {
    #[inline(always)]
    fn into_lanes(self, lanes: L) -> L::Float {
        lanes.splat(self)
    }
}

impl<L: Lanes> Lane<L> {
    /// Wraps raw lanes.
    #[inline(always)]
    pub fn new(lanes: L, value: L::Float) -> Self {
        Self { lanes, value }
    }

    /// The raw lanes.
    #[inline(always)]
    pub fn value(self) -> L::Float {
        self.value
    }

    /// The arithmetic these lanes belong to, for what `Lane` has no method for.
    #[inline(always)]
    pub fn lanes(self) -> L {
        self.lanes
    }

    /// A constant with as many lanes as `self`.
    #[inline(always)]
    pub fn constant(self, value: f32) -> Self {
        self.with(self.lanes.splat(value))
    }

    /// `self * factor + addend`
    #[inline(always)]
    pub fn mul_add(self, factor: impl IntoLane<L>, addend: impl IntoLane<L>) -> Self {
        let lanes = self.lanes;
        self.with(lanes.mul_add(
            self.value,
            factor.into_lanes(lanes),
            addend.into_lanes(lanes),
        ))
    }

    /// The larger value, or NaN if either is NaN.
    #[inline(always)]
    pub fn max(self, other: impl IntoLane<L>) -> Self {
        self.with(self.lanes.max(other.into_lanes(self.lanes), self.value))
    }

    /// The smaller value, or NaN if either is NaN.
    #[inline(always)]
    pub fn min(self, other: impl IntoLane<L>) -> Self {
        self.with(self.lanes.min(other.into_lanes(self.lanes), self.value))
    }

    /// `then` where `self` compares so with `other`, else `otherwise`.
    #[inline(always)]
    pub fn choose(
        self,
        comparison: Comparison,
        other: impl IntoLane<L>,
        then: impl IntoLane<L>,
        otherwise: impl IntoLane<L>,
    ) -> Self {
        let lanes = self.lanes;
        let mask = lanes.compare(comparison, self.value, other.into_lanes(lanes));
        self.with(lanes.select(mask, then.into_lanes(lanes), otherwise.into_lanes(lanes)))
    }

    /// The polynomial with these coefficients, constant term first, at `self`.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        const { assert!(N > 0, "a polynomial needs a coefficient") };
        let mut sum = self.constant(coefficients[N - 1]);
        let mut degree = N - 1;
        while degree > 0 {
            degree -= 1;
            sum = sum.mul_add(self, coefficients[degree]);
        }
        sum
    }

    #[inline(always)]
    fn with(self, value: L::Float) -> Self {
        Self {
            lanes: self.lanes,
            value,
        }
    }
}

macro_rules! unary_methods {
    ($($method:ident $doc:literal)*) => {
        impl<L: Lanes> Lane<L> {$(
            #[doc = $doc]
            #[inline(always)]
            pub fn $method(self) -> Self {
                self.with(self.lanes.$method(self.value))
            }
        )*}
    };
}

unary_methods! {
    abs "The absolute value."
    sqrt "The square root."
    exp "`e` to this power."
    ln "The natural logarithm."
}

macro_rules! operators {
    ($($operator:ident $method:ident)*) => {$(
        impl<L: Lanes, R: IntoLane<L>> $operator<R> for Lane<L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, right: R) -> Self {
                self.with(self.lanes.$method(self.value, right.into_lanes(self.lanes)))
            }
        }

        impl<L: Lanes> $operator<Lane<L>> for f32 {
            type Output = Lane<L>;

            #[inline(always)]
            fn $method(self, right: Lane<L>) -> Lane<L> {
                right.constant(self).$method(right)
            }
        }
    )*};
}

operators!(Add add Sub sub Mul mul Div div);

impl<L: Lanes> Neg for Lane<L> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.with(self.lanes.neg(self.value))
    }
}
