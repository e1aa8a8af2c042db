//! Inputs that come in twos: `x` with its residual, and the weight with its bias.

use tilepipe_tile::prelude::*;
use tilepipe_tile::{Dequeued, QueueTile};

/// One `f32` for each row of a block.
pub type Statistic<'a, B> = View<'a, B, f32, VecCalc>;

type Source<B, T> = (Global<B, T>, Queue<B, T, VecIn>);
type Held<B, T> = QueueTile<B, T, VecIn, Dequeued>;

/// An input and an optional one of the same shape, each with its queue.
pub struct Feed<B: Backend, T>(Source<B, T>, Option<Source<B, T>>);

/// The same block of both inputs of a [`Feed`].
pub struct Fetched<B: Backend, T>(pub Held<B, T>, pub Option<Held<B, T>>);

impl<B: Backend, T: Float> Feed<B, T> {
    pub fn declare(
        pipe: &Pipe<'_, B>,
        [first, second]: [(&'static str, &'static str); 2],
        shape: &[Int<B>],
        buffers: Buffers,
    ) -> Result<Self> {
        let source = |(name, queue): (&'static str, &'static str)| -> Result<Source<B, T>> {
            let tensor = pipe.input(name)?;
            pipe.require_shape(&tensor, shape)?;
            Ok((tensor, pipe.queue(queue, buffers)))
        };
        let first = source(first)?;
        let second = pipe.dtype_of(second.0).map(|_| source(second));
        Ok(Self(first, second.transpose()?))
    }

    pub fn fetch(&self, core: Core<'_, B, Vector>, block: Block<B>) -> Fetched<B, T> {
        let fetch = |(tensor, queue): &Source<B, T>| core.fetch(queue, tensor.tile(block));
        Fetched(fetch(&self.0), self.1.as_ref().map(fetch))
    }
}

impl<B: Backend, T: Float> Fetched<B, T> {
    pub fn sum(&self) -> impl FloatExpr<B> {
        self.0.plus_some(self.1.as_ref())
    }

    pub fn shifted<'a>(&'a self, shift: Option<Statistic<'a, B>>) -> impl FloatExpr<B> {
        self.sum().plus_some(shift.map(Tile::per_row))
    }

    pub fn squares<'a>(&'a self, shift: Option<Statistic<'a, B>>) -> impl FloatExpr<B> {
        self.shifted(shift).share(|centred| centred * centred)
    }

    pub fn free(self, core: Core<'_, B, Vector>) -> Freed {
        if let Some(tile) = self.1 {
            core.free(tile);
        }
        core.free(self.0)
    }
}
