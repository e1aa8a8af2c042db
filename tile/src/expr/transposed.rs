//! What [`Tile::t`] gives: a view in L1, and an expression in UB.

use std::marker::PhantomData;

use super::share::Names;
use super::{Expr, Lanes, Node, Value};
use crate::backend::{Input, Operand, Operands, Spread};
use crate::position::{InL1, InUb};
use crate::sealed::Sealed;
use crate::{Backend, Brand, Element, Tile, View, always_copy};

/// A view that can be transposed. The compiler infers `Unit`, the hardware that does it.
#[diagnostic::on_unimplemented(
    message = "only a tile in UB or L1 can be transposed",
    note = "fetch it into a VecIn queue for the vector unit, or into an A1 or B1 queue for the cube"
)]
pub trait Transpose<Unit> {
    /// The transpose.
    type Output;

    /// See [`Tile::t`].
    fn transpose(self) -> Self::Output;
}

/// `LoadData` transposes on the way from L1 to L0.
pub enum ByLoad {}

/// The vector unit transposes as part of a statement.
pub enum ByVector {}

#[diagnostic::do_not_recommend]
impl<B: Backend, T: Element, P: InL1, A> Transpose<ByLoad> for View<'_, B, T, P, A> {
    type Output = Self;

    fn transpose(self) -> Self {
        self.t_if(true)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, B: Backend, T: Element, P: InUb, A> Transpose<ByVector> for View<'a, B, T, P, A> {
    type Output = Expr<B, Transposed<'a, B, T>>;

    fn transpose(self) -> Self::Output {
        Expr::new(Transposed(self.raw.operand(), PhantomData))
    }
}

/// Part of a tile, with its rows and columns exchanged.
pub struct Transposed<'a, B: Backend, T>(Operand<B::Int>, Brand<(&'a (), T)>);

always_copy!([B: Backend, T] Transposed<'_, B, T>);

impl<B: Backend, T> Sealed for Transposed<'_, B, T> {}

impl<B: Backend, T: Element> Node<B::Int> for Transposed<'_, B, T> {
    type Value = T::Value;
    const INPUTS: usize = 1;

    fn visit(&self, visitor: &mut impl FnMut(Input<B::Int>)) {
        visitor(Input::Transposed(self.0));
    }

    #[inline(always)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        _: &impl Names<L>,
        slot: usize,
    ) -> <T::Value as Value>::Of<L> {
        T::Value::load(operands, slot, T::DTYPE, Spread::Full)
    }
}
