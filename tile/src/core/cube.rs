//! Matrix multiplication.

use super::Core;
use crate::backend::{Product, QuantizedProduct, RawView};
use crate::position::{A2, B2, C2, Co1, CubeOperand};
use crate::side::{Cube, On};
use crate::{Backend, Element, Multiplies, RuntimeBool, Site, Tile, View, always_copy};

/// What a [`multiply`](Core::multiply) adds its product to, for sums of `T`.
pub struct Start<'a, B: Backend, T = f32> {
    restart: RuntimeBool<B>,
    bias: Option<View<'a, B, T, C2>>,
}

always_copy!([B: Backend, T] Start<'_, B, T>);

impl<'a, B: Backend, T: Element> Start<'a, B, T> {
    /// Nothing: the product replaces the accumulator.
    pub fn zero() -> Self {
        Self {
            restart: true.into(),
            bias: None,
        }
    }

    /// What the accumulator holds.
    pub fn accumulate() -> Self {
        Self {
            restart: false.into(),
            bias: None,
        }
    }

    /// A `1 × n` bias, in every row.
    pub fn bias(
        bias: impl Tile<'a, B, Element = T, Position = C2, Access = crate::ReadWrite>,
    ) -> Self {
        Self {
            restart: true.into(),
            bias: Some(bias.view()),
        }
    }

    /// This start if `condition` holds, as on the first step along K, else
    /// [`accumulate`](Self::accumulate).
    #[must_use]
    pub fn when(self, condition: RuntimeBool<B>) -> Self {
        Self {
            restart: self.restart & condition,
            ..self
        }
    }
}

impl<B: Backend, S> Core<'_, B, S> {
    /// `Mmad`: `accumulator = start + left · right`, summed in `f32`, or in `i32` for `i8`.
    ///
    /// Sums of `i8` are exact while they fit `i32`, as they always do without a bias for an inner
    /// length below 131,072. Beyond that a chip saturates, a CPU wraps, and the emulator reports it.
    ///
    /// On a chip the operands are whole tiles of one element type, and the inner length is not 0.
    /// [`MatmulStage`](crate::stages::MatmulStage) multiplies L1 tiles of any size.
    #[track_caller]
    pub fn multiply<'c, 'l, 'r, L: Multiplies<R>, R: Element>(
        self,
        accumulator: impl Tile<'c, B, Element = L::Sum, Position: CubeOperand<Co1>>,
        left: impl Tile<'l, B, Element = L, Position: CubeOperand<A2>>,
        right: impl Tile<'r, B, Element = R, Position: CubeOperand<B2>>,
        start: Start<'_, B, L::Sum>,
    ) where
        S: On<Cube>,
    {
        self.product(
            &accumulator.view().raw,
            [&left.view().raw, &right.view().raw],
            start,
        );
    }

    /// Whether [`product`](Self::product) takes factors in L1.
    pub(crate) fn multiplies_in_l1(self) -> bool {
        self.state.backend.multiplies_in_l1()
    }

    /// Runs the product that `at` makes for the caller's line.
    #[track_caller]
    pub(crate) fn multiply_quantized(self, at: impl FnOnce(Site) -> QuantizedProduct<B::Int>) {
        self.attempt(|state, site| state.backend.multiply_quantized(&at(site)));
    }

    #[track_caller]
    pub(crate) fn product<T: Element>(
        self,
        accumulator: &RawView<B::Int>,
        [left, right]: [&RawView<B::Int>; 2],
        start: Start<'_, B, T>,
    ) {
        let (restart, bias) = (start.restart.0, start.bias.map(|bias| bias.raw.operand()));
        self.attempt(|state, site| {
            state.backend.multiply(&Product {
                site,
                accumulator: accumulator.operand(),
                left: left.operand(),
                right: right.operand(),
                is_transposed: [left.is_transposed, right.is_transposed],
                restart,
                bias,
            })
        });
    }
}
