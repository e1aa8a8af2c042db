//! A tensor together with the queue that its tiles pass through.

use std::ops::Deref;
use std::panic::Location;

use crate::expr::StoresAs;
use crate::prelude::*;
use crate::{Blocks, Dequeued, QueueTile, queue::Freeable};

/// A tensor and its queue at position `P`. It dereferences to the tensor.
pub struct Queued<B: Backend, T, P, A> {
    /// The tensor.
    pub tensor: Global<B, T, A>,
    /// The queue, which has the tensor's name.
    pub queue: Queue<B, T, P>,
}

/// An input and the queue that brings it into UB: the state of an Ascend C kernel's `CopyIn`.
pub type CopyIn<B, T> = Queued<B, T, VecIn, Read>;

/// An output and the queue that takes it out of UB: the state of an Ascend C kernel's `CopyOut`.
pub type CopyOut<B, T> = Queued<B, T, VecOut, Write>;

crate::always_copy!([B: Backend, T, P, A] Queued<B, T, P, A>);

impl<B: Backend, T, P, A> Deref for Queued<B, T, P, A> {
    type Target = Global<B, T, A>;

    fn deref(&self) -> &Self::Target {
        &self.tensor
    }
}

impl<B: Backend> Pipe<'_, B> {
    /// Declares an input that must have `shape`, and its queue.
    #[track_caller]
    pub fn copy_in<T: Element>(
        &self,
        name: &'static str,
        shape: &[Int<B>],
        buffers: impl Into<Buffers>,
    ) -> Result<CopyIn<B, T>> {
        let input = self.queued_input(name, buffers.into())?;
        self.require_shape(&input, shape)?;
        Ok(input)
    }

    /// Declares an input of any shape, and its queue.
    #[track_caller]
    pub(super) fn queued_input<T: Element>(
        &self,
        name: &'static str,
        buffers: Buffers,
    ) -> Result<CopyIn<B, T>> {
        let (tensor, queue) = (self.input(name)?, self.queue(name, buffers));
        Ok(Queued { tensor, queue })
    }

    /// Like [`copy_in`](Self::copy_in), for an input that the caller may leave out.
    #[track_caller]
    pub fn optional_copy_in<T: Element>(
        &self,
        name: &'static str,
        shape: &[Int<B>],
        buffers: impl Into<Buffers>,
    ) -> Result<Option<CopyIn<B, T>>> {
        match self.dtype_of(name) {
            Some(_) => self.copy_in(name, shape, buffers).map(Some),
            None => Ok(None),
        }
    }

    /// Declares an output and its queue.
    #[track_caller]
    pub fn copy_out<T: Element>(
        &self,
        name: &'static str,
        buffers: impl Into<Buffers>,
    ) -> Result<CopyOut<B, T>> {
        let (tensor, queue) = (self.output(name)?, self.queue(name, buffers));
        Ok(Queued { tensor, queue })
    }

    /// A vector phase that shares `blocks` among as many cores as they are worth.
    #[track_caller]
    pub fn for_tiles<R: crate::Settled>(
        &self,
        blocks: Blocks<B>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>) -> R + Sync,
    ) -> Result<()> {
        let cores = self.cores_for(blocks.count(), blocks.element_count());
        let site = Some(Location::caller());
        let step =
            |core: Core<'_, B, Vector>, block| core.attributed_to(None, || body(core, block));
        self.vector_phase(cores, |core| {
            core.attributed_to(site, || core.for_tiles(blocks, step))
        })
    }

    /// The element-wise kernel: for each of `blocks` it fetches that block of all `inputs`, runs
    /// `body` on the tiles, and frees them.
    #[track_caller]
    pub fn elementwise<I: Inputs<B>>(
        &self,
        blocks: Blocks<B>,
        inputs: I,
        body: impl Fn(Core<'_, B, Vector>, Block<B>, &I::Tiles) + Sync,
    ) -> Result<()> {
        let site = Some(Location::caller());
        self.for_tiles(blocks, |core, block| {
            let tiles = core.attributed_to(site, || inputs.fetch(core, block));
            body(core, block, &tiles);
            core.attributed_to(site, || core.free(tiles))
        })
    }
}

impl<B: Backend, T: Element, P, A> Queued<B, T, P, A> {
    /// Hints that each element is touched once: see [`Global::streamed`].
    #[must_use]
    pub fn streamed(self, is_streamed: bool) -> Self {
        let tensor = self.tensor.streamed(is_streamed);
        Self { tensor, ..self }
    }

    /// The tensor [`stacked`](Global::stacked), if `condition` holds.
    pub fn stacked_if(self, condition: bool) -> Result<Self> {
        let tensor = if condition {
            self.tensor.stacked()?
        } else {
            self.tensor
        };
        Ok(Self { tensor, ..self })
    }

    /// The tensor, cut into tiles of the queue's size.
    pub fn tiles(&self) -> Blocks<B> {
        self.blocks(self.queue.capacity())
    }

    /// The tensor, cut into bands of whole rows. Refuses the launch if they are longer than the
    /// queue's.
    #[track_caller]
    pub fn whole_rows(&self, pipe: &Pipe<'_, B>) -> Result<Blocks<B>> {
        let ([rows, cols], [_, length]) = (self.queue.capacity(), self.matrix_shape());
        pipe.require("the row length", length, Comparison::LessOrEqual, cols)?;
        Ok(self.row_blocks(rows))
    }
}

impl<B: Backend, T: Element> CopyOut<B, T> {
    /// Computes `value`, and [stores](Core::store) it to `block` of the tensor.
    #[track_caller]
    pub fn store<X>(&self, core: Core<'_, B, Vector>, block: Block<B>, value: X)
    where
        X: IntoExpr<B, Value: StoresAs<T::Value, X::Mark>>,
    {
        core.store(&self.queue, self.tile(block), value);
    }
}

/// Inputs that are read block by block: a [`CopyIn`], or an `Option`, array or tuple of them.
pub trait Inputs<B: Backend>: Copy + Sync {
    /// Their tiles, arranged as they are.
    type Tiles: Freeable<B, Vector> + Sync;

    /// [Fetches](Core::fetch) `block` of each. The caller frees the tiles.
    #[track_caller]
    fn fetch(&self, core: Core<'_, B, Vector>, block: Block<B>) -> Self::Tiles;
}

impl<B: Backend, T: Element> Inputs<B> for CopyIn<B, T> {
    type Tiles = QueueTile<B, T, VecIn, Dequeued>;

    fn fetch(&self, core: Core<'_, B, Vector>, block: Block<B>) -> Self::Tiles {
        core.fetch(&self.queue, self.tile(block))
    }
}

impl<B: Backend, I: Inputs<B>> Inputs<B> for Option<I> {
    type Tiles = Option<I::Tiles>;

    fn fetch(&self, core: Core<'_, B, Vector>, block: Block<B>) -> Self::Tiles {
        Some(self.as_ref()?.fetch(core, block))
    }
}

impl<B: Backend, I: Inputs<B>, const N: usize> Inputs<B> for [I; N] {
    type Tiles = [I::Tiles; N];

    fn fetch(&self, core: Core<'_, B, Vector>, block: Block<B>) -> Self::Tiles {
        core.as_one_step(|| self.each_ref().map(|input| input.fetch(core, block)))
    }
}

impl<B: Backend> Inputs<B> for () {
    type Tiles = ();

    fn fetch(&self, _: Core<'_, B, Vector>, _: Block<B>) {}
}

macro_rules! tuples {
    ($(($($input:ident $position:tt)*))*) => {$(
        impl<B: Backend, $($input: Inputs<B>),*> Inputs<B> for ($($input,)*) {
            type Tiles = ($($input::Tiles,)*);

            fn fetch(&self, core: Core<'_, B, Vector>, block: Block<B>) -> Self::Tiles {
                ($(self.$position.fetch(core, block),)*)
            }
        }
    )*};
}

tuples!((W 0 X 1) (W 0 X 1 Y 2) (W 0 X 1 Y 2 Z 3));
