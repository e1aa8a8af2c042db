//! The tilepipe kernel language.
//!
//! A [`Kernel`] is ordinary generic Rust. It declares tensors and queues on a [`Pipe`], then runs
//! phases in which each [`Core`] moves [`Tile`]s through those queues and computes on them. The
//! same source runs on every [`Device`].
//!
//! ```
//! use tilepipe_tile::prelude::*;
//!
//! struct Double;
//!
//! impl Kernel for Double {
//!     type Plan = [usize; 2];
//!
//!     fn name(&self) -> &str {
//!         "double"
//!     }
//!
//!     fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
//!         Fit::Elements("out").plan(self, chip, shapes)
//!     }
//!
//!     fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
//!         let out = pipe.copy_out::<f32>("out", tile)?;
//!         let x = pipe.copy_in::<f32>("x", out.extents(), tile)?;
//!         pipe.for_tiles(out.tiles(), |core, block| {
//!             let x = x.fetch(core, block);
//!             out.store(core, block, &x * 2.0);
//!             core.free(x)
//!         })
//!     }
//! }
//! ```
#![forbid(unsafe_code)]

mod array;
pub mod backend;
mod chip;
mod coordinates;
mod core;
mod element;
pub mod error;
pub mod expr;
mod global;
mod indices;
mod kernel;
mod kernel_type;
mod launch;
mod ledger;
mod pipe;
pub mod position;
mod queue;
mod scalar;
mod scratch;
pub mod side;
mod span;
pub mod stages;
mod tiling;
mod view;

pub use self::core::{Atomic, ColumnScales, Core, Scale, Scaled, Start, Windows};
pub use array::{AnyView, AnyViewMut};
pub use backend::{Backend, ImageLayout, Slide};
pub use chip::{Architecture, Chip, Memory};
pub use coordinates::Coordinates;
pub use element::{DType, Element, Factor, Float, FloatType, Multiplies};
pub use error::{Error, Result};
pub use global::{Global, IndexTensor};
pub use half::{bf16, f16};
pub use indices::Indices;
pub use kernel::{Device, Kernel};
pub use kernel_type::KernelType;
pub use launch::{Argument, Arguments, Shapes, TensorInfo};
pub use ndarray;
pub use pipe::Pipe;
pub use queue::{
    Allocated, Buffers, CanDeque, CanEnque, CanFree, Dequeued, Enqueued, Freeable, Freed, HasData,
    Queue, QueueTile, Settled,
};
pub use scalar::{Int, IntoShape, RuntimeBool};
pub use scratch::Scratch;
pub use span::{Block, Blocks, Sequence, Span, Spans};
pub use view::{Read, ReadWrite, Readable, Tile, View, Writable, Write};

/// The most axes a kernel's tensor may have.
pub const MAX_RANK: usize = 8;

/// The name of a tensor, a queue or a value. Any text will do.
pub type Name = std::borrow::Cow<'static, str>;

/// A line of a kernel's source.
pub type Site = &'static std::panic::Location<'static>;

/// What a kernel usually needs, for `use prelude::*`.
pub mod prelude {
    pub use crate::expr::{
        Comparison, Expr, Expression, FloatExpr, Function, IntoExpr, Lane, Lanes, PerCol, PerRow,
        RuntimeFloat, col_index, row_index, select,
    };
    pub use crate::position::{
        A1, A2, B1, B2, C1, C2, Co1, CubeToVector, Gm, InPlace, VecCalc, VecIn, VecOut,
        VectorToCube,
    };
    pub use crate::side::{Cube, Mixed, Vector};
    pub use crate::stages::{Fit, Inputs as _};
    pub use crate::{
        Arguments, Atomic, Backend, Block, Buffers, Chip, Core, DType, Device, Element, Float,
        Freed, Global, Int, Kernel, KernelType, Memory, Pipe, Queue, Read, ReadWrite, Result,
        RuntimeBool, Scratch, Sequence, Shapes, Span, Start, Tile, View, Write, bf16, f16,
    };
}

mod sealed {
    pub trait Sealed {}

    /// A second implementation of a marker trait. With only one, the compiler infers that one and
    /// reports a bare type mismatch instead of the trait's own message.
    pub enum Unused {}
}

/// Ties a handle to one backend and element type without owning either.
type Brand<T> = std::marker::PhantomData<fn() -> T>;

/// `Clone` and `Copy` without the bounds on type parameters that deriving them adds.
macro_rules! always_copy {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> Clone for $type {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($generics)*> Copy for $type {}
    };
}
use always_copy;
