//! Index tensors of either width.

use crate::{Backend, Coordinates, Core, DType, Global, Int, Pipe, Result};

/// An input of indices or lengths that the caller may give as `i32` or, as PyTorch does, as `i64`.
/// The kernel is compiled once for both.
pub enum Indices<B: Backend> {
    /// The caller gave `i32`.
    I32(Global<B, i32>),
    /// The caller gave `i64`.
    I64(Global<B, i64>),
}

crate::always_copy!([B: Backend] Indices<B>);

macro_rules! either {
    ($indices:expr, $tensor:ident => $body:expr) => {
        match $indices {
            Indices::I32($tensor) => $body,
            Indices::I64($tensor) => $body,
        }
    };
}

impl<B: Backend> Pipe<'_, B> {
    /// Declares an input of `i32` or `i64`.
    #[track_caller]
    pub fn indices(&self, name: &'static str) -> Result<Indices<B>> {
        match self.dtype_of(name) == Some(DType::I64) {
            true => self.input(name).map(Indices::I64),
            false => self.input(name).map(Indices::I32),
        }
    }

    /// The same for an input that the caller may leave out.
    #[track_caller]
    pub fn optional_indices(&self, name: &'static str) -> Result<Option<Indices<B>>> {
        match self.dtype_of(name) {
            Some(_) => self.indices(name).map(Some),
            None => Ok(None),
        }
    }
}

impl<B: Backend> Indices<B> {
    /// The length of each axis.
    pub fn extents(&self) -> &[Int<B>] {
        either!(self, tensor => tensor.extents())
    }

    /// See [`Global::shape`].
    pub fn shape<const N: usize>(&self) -> Result<[Int<B>; N]> {
        either!(self, tensor => tensor.shape())
    }

    /// See [`Pipe::require_shape`].
    #[track_caller]
    pub fn require_shape(
        &self,
        pipe: &Pipe<'_, B>,
        shape: &(impl Coordinates<B> + ?Sized),
    ) -> Result<()> {
        either!(self, tensor => pipe.require_shape(tensor, shape))
    }

    /// See [`Core::read`].
    #[track_caller]
    pub fn read<S>(&self, core: Core<'_, B, S>, coordinates: impl Coordinates<B>) -> Int<B> {
        either!(self, tensor => core.read(tensor, coordinates))
    }
}
