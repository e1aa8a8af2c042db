//! What every part of an expression tree can do.

use super::share::{Names, NoNames};
use super::{Lanes, Value};
use crate::backend::{Input, Operands, Tagged};
use crate::sealed::Sealed;

/// An expression tree whose run-time integers are `I`.
pub trait Node<I>: Sealed + Copy {
    /// What it computes.
    type Value: Value;

    /// The number of input slots it reads.
    const INPUTS: usize;

    /// Whether it may depend on the row or the column of an element, other than through its tiles.
    const READS_PLACE: bool = true;

    /// Lists its inputs, in the order of their slots.
    #[doc(hidden)]
    fn visit(&self, visitor: &mut impl FnMut(Input<I>));

    /// Computes this subtree, whose inputs start at `slot`.
    #[doc(hidden)]
    fn compute<L: Lanes>(
        &self,
        operands: &impl Operands<L>,
        names: &impl Names<L>,
        slot: usize,
    ) -> <Self::Value as Value>::Of<L>;

    /// For backends: computes the expression at the position that `operands` stands for.
    #[inline(always)]
    fn eval<L: Lanes>(&self, operands: &impl Operands<L>) -> Tagged<L> {
        Self::Value::tag(self.compute(operands, &NoNames, 0))
    }
}
