//! Element-wise functions of two tensors.

use std::marker::PhantomData;

use tilepipe_tile::expr::{call, math};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{Fit, StackedTile};

use crate::Activation;

/// `out = F(a, b)`, all of one shape. Broadcast the views to broadcast the inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Binary<T, F> {
    function: F,
    are_repeated: [bool; 2],
    element: PhantomData<T>,
}

/// `out = a + b`
pub type Add<T> = Binary<T, Plus>;

/// `out = a - b`
pub type Subtract<T> = Binary<T, Minus>;

/// `out = a / b`
pub type Divide<T> = Binary<T, Over>;

/// `out = activation(gate) * up`
pub type Gated<T> = Binary<T, ActivatedTimes>;

/// `out = a * b`
pub type Multiply<T> = Binary<T, Times>;

/// `out = silu(gate) * up`
pub type SwiGlu<T> = Binary<T, SiluTimes>;

impl<T: Float, F: BinaryFunction> Binary<T, F> {
    /// The kernel.
    pub fn new() -> Self {
        Self::default()
    }

    /// The kernel of a function that has options.
    pub fn of(function: F) -> Self {
        Self {
            function,
            ..Self::default()
        }
    }

    /// Says which inputs are broadcast, and so worth keeping in a chip's L2. The others pass it by.
    #[must_use]
    pub fn repeated(self, are_repeated: [bool; 2]) -> Self {
        Self {
            are_repeated,
            ..self
        }
    }
}

impl<T: Float, F: BinaryFunction> Kernel for Binary<T, F> {
    type Plan = StackedTile;

    fn name(&self) -> &str {
        F::NAME
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<StackedTile> {
        Fit::Elements("out").plan_stacked(self, chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &StackedTile, pipe: &Pipe<'_, B>) -> Result<()> {
        let StackedTile { tile, is_stacked } = *plan;
        let out = pipe.copy_out::<T>("out", tile)?;
        let a = pipe.copy_in::<T>(F::INPUTS[0], out.extents(), tile)?;
        let b = pipe.copy_in::<T>(F::INPUTS[1], out.extents(), tile)?;
        let (a, b) = (a.stacked_if(is_stacked)?, b.stacked_if(is_stacked)?);
        let out = out.stacked_if(is_stacked)?;
        let inputs = (
            a.streamed(!self.are_repeated[0]),
            b.streamed(!self.are_repeated[1]),
        );
        pipe.elementwise(out.tiles(), inputs, |core, block, (a, b)| {
            out.store(core, block, call(self.function, (a, b)));
        })
    }
}

/// A function that [`Binary`] makes a kernel of.
pub trait BinaryFunction: Function<2> + Default {
    /// The kernel's name.
    const NAME: &'static str;
    /// The names of the two inputs.
    const INPUTS: [&'static str; 2] = ["a", "b"];
}

macro_rules! arithmetic {
    ($($kernel:ident $name:literal: $function:ident $operator:tt;)*) => {
        $(
            #[doc = concat!("The function of [`", stringify!($kernel), "`].")]
            #[derive(Clone, Copy, Debug, Default)]
            pub struct $function;

            impl BinaryFunction for $function {
                const NAME: &'static str = $name;
            }

            impl Function<2> for $function {
                #[inline(always)]
                fn apply<L: Lanes>(&self, [a, b]: [Lane<L>; 2]) -> Lane<L> {
                    a $operator b
                }
            }
        )*

        /// One of the four operations, chosen at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Arithmetic {
            $(#[doc = concat!("`a ", stringify!($operator), " b`")] $kernel,)*
        }

        impl Arithmetic {
            pub(crate) fn name_with_scalar(self) -> &'static str {
                match self {
                    $(Self::$kernel => concat!($name, "_scalar"),)*
                }
            }
        }

        impl Function<2> for Arithmetic {
            #[inline(always)]
            fn apply<L: Lanes>(&self, operands: [Lane<L>; 2]) -> Lane<L> {
                match self {
                    $(Self::$kernel => $function.apply(operands),)*
                }
            }
        }
    };
}

arithmetic! {
    Add "add": Plus +;
    Subtract "subtract": Minus -;
    Multiply "multiply": Times *;
    Divide "divide": Over /;
}

/// The function of [`Gated`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ActivatedTimes(pub Activation);

impl BinaryFunction for ActivatedTimes {
    const NAME: &'static str = "gated";
    const INPUTS: [&'static str; 2] = ["gate", "up"];
}

impl Function<2> for ActivatedTimes {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [gate, up]: [Lane<L>; 2]) -> Lane<L> {
        self.0.apply([gate]) * up
    }
}

/// The function of [`SwiGlu`].
#[derive(Clone, Copy, Debug, Default)]
pub struct SiluTimes;

impl BinaryFunction for SiluTimes {
    const NAME: &'static str = "swiglu";
    const INPUTS: [&'static str; 2] = ["gate", "up"];
}

impl Function<2> for SiluTimes {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [gate, up]: [Lane<L>; 2]) -> Lane<L> {
        math::Silu.apply([gate]) * up
    }
}
