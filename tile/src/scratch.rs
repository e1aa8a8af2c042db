//! On-chip tiles outside any queue.

use std::marker::PhantomData;

use crate::backend::{Base, TileId};
use crate::position::{Position, VecCalc};
use crate::sealed::Sealed;
use crate::{Backend, Brand, Element, Int, ReadWrite, Tile, View, always_copy};

/// One on-chip buffer that lasts for a whole phase: Ascend C's `TBuf`. Each core has its own.
///
/// As an operand, `&scratch` is the whole buffer. As the destination of a statement it takes the
/// statement's shape, and the statement returns that part.
pub struct Scratch<B: Backend, T, P = VecCalc> {
    id: TileId,
    capacity: [usize; 2],
    brand: Brand<(B, T, P)>,
}

always_copy!([B: Backend, T, P] Scratch<B, T, P>);

impl<B: Backend, T, P> Scratch<B, T, P> {
    pub(crate) fn new(id: TileId, capacity: [usize; 2]) -> Self {
        Self {
            id,
            capacity,
            brand: PhantomData,
        }
    }

    /// The rows and columns it was declared with.
    pub fn capacity(&self) -> [usize; 2] {
        self.capacity
    }
}

impl<B: Backend, T, P> Sealed for &Scratch<B, T, P> {}

impl<'a, B: Backend, T: Element, P: Position> Tile<'a, B> for &'a Scratch<B, T, P> {
    type Element = T;
    type Position = P;
    type Access = ReadWrite;
    const TAKES_SHAPE: bool = true;

    fn view(self) -> View<'a, B, T, P> {
        View::new(Base::Tile(self.id), self.capacity.map(Int::from))
    }
}
