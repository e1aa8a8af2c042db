//! Copies between positions, and single values out of GM.

use super::Core;
use crate::backend::{Base, Matrix, Misfit, RawView, Scalar, Scaling, Transfer};
use crate::error::{AccessError, ErrorKind};
use crate::expr::ScalarValue;
use crate::position::{Carries, Co1, CopiesTo, Gm, InUb, Place};
use crate::side::{Cube, On, Vector};
use crate::{
    Backend, Coordinates, DType, Element, Global, IntoShape, Readable, Result, Span, Tile, Writable,
};

/// How a store combines with what GM already holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    /// Adds to it. The order among cores is not fixed, so float sums can vary.
    Add,
    /// Keeps the larger value.
    Max,
    /// Keeps the smaller value.
    Min,
}

impl<B: Backend, S> Core<'_, B, S> {
    /// Copies `source` to `destination`, which has the same shape: `DataCopy`, `LoadData` or
    /// `Fixpipe`, as the two positions demand.
    #[track_caller]
    pub fn copy<'d, 's, D, X>(self, destination: D, source: X)
    where
        D: Tile<'d, B, Access: Writable>,
        X: Tile<'s, B, Access: Readable>,
        X::Position: CopiesTo<D::Position> + Carries<X::Element, D::Element>,
        S: On<<X::Position as CopiesTo<D::Position>>::Side>,
    {
        self.transfer(&destination.view().raw, &source.view().raw, false, None);
    }

    /// Copies an accumulator out with negative values clamped to 0: `Fixpipe` with its own ReLU.
    #[track_caller]
    pub fn copy_relu<'d, 's, D, X>(self, destination: D, accumulator: X)
    where
        D: Tile<'d, B, Access: Writable>,
        X: Tile<'s, B, Position = Co1>,
        Co1: CopiesTo<D::Position> + Carries<X::Element, D::Element>,
        S: On<Cube>,
    {
        self.transfer(&destination.view().raw, &accumulator.view().raw, true, None);
    }

    /// Hints that this core will soon read or write `part` of a tensor. A CPU brings it into cache
    /// during the next multiplies. A chip ignores the hint, and so does a CPU if it is out of bounds.
    #[track_caller]
    pub fn anticipate<'a>(self, part: impl Tile<'a, B, Position = Gm>) {
        let part = part.view().raw;
        self.attempt(|state, _| check_coordinates(&part).map(|()| state.backend.anticipate(&part)));
    }

    /// Runs `body` with its stores to tensors combined by `mode`, which ends with it.
    #[track_caller]
    pub fn atomically<R>(self, mode: Atomic, body: impl FnOnce(Core<'_, B, S>) -> R) -> R {
        let outer = self.state.atomic.replace(Some(mode));
        let result = body(self);
        self.state.atomic.set(outer);
        result
    }

    /// Reads one element of a tensor, such as a length, an index or a scale. An integer gives an
    /// [`Int`](crate::Int), and slices made from it are bounds-checked. A float gives a
    /// [`RuntimeFloat`](crate::expr::RuntimeFloat).
    #[track_caller]
    pub fn read<T: Element, A: Readable>(
        self,
        tensor: &Global<B, T, A>,
        coordinates: impl Coordinates<B>,
    ) -> <T::Value as ScalarValue>::Runtime<B> {
        self.scalar_of::<T>(&tensor.element(coordinates).raw)
    }

    /// Reads one element of a tile in UB, to index or branch with: `GetValue`.
    ///
    /// On a chip the scalar unit waits until the tile is ready, and posts no work meanwhile. To use
    /// a value in every lane, [`per_row`](Tile::per_row) is much cheaper.
    #[track_caller]
    pub fn get<'a, X>(
        self,
        tile: X,
        place: impl IntoShape<B>,
    ) -> <<X::Element as Element>::Value as ScalarValue>::Runtime<B>
    where
        X: Tile<'a, B, Position: InUb, Access: Readable>,
        S: On<Vector>,
    {
        let [row, col] = place.into_shape();
        self.scalar_of::<X::Element>(&tile.row(row).cols(Span::new(col, 1)).raw)
    }

    #[track_caller]
    fn scalar_of<T: Element>(
        self,
        element: &RawView<B::Int>,
    ) -> <T::Value as ScalarValue>::Runtime<B> {
        let value = self.attempt(|state, site| {
            check_coordinates(element)?;
            state.backend.read(site, element)
        });
        T::Value::runtime(value.unwrap_or(B::Int::constant(0)))
    }

    /// Prints a tile in UB under `label`, for debugging.
    #[track_caller]
    pub fn print<'a>(self, label: &str, tile: impl Tile<'a, B, Position: InUb>)
    where
        S: On<Vector>,
    {
        self.attempt(|state, site| state.backend.print(site, label, &tile.view().raw));
    }

    #[track_caller]
    pub(super) fn transfer(
        self,
        destination: &RawView<B::Int>,
        source: &RawView<B::Int>,
        relu: bool,
        scaling: Option<&Scaling<B::Int>>,
    ) {
        self.attempt(|state, site| {
            check_coordinates(destination)?;
            check_coordinates(source)?;
            let atomic = state
                .atomic
                .get()
                .filter(|_| destination.place == Place::Gm);
            let dtype = destination.dtype;
            if atomic.is_some() && !(dtype.is_float() || dtype == DType::I32) {
                return Err(
                    ErrorKind::Misplaced("only stores of floats and of i32 can be atomic").into(),
                );
            }
            state.backend.copy(&Transfer {
                site,
                destination,
                source,
                relu,
                scaling,
                atomic,
            })
        });
    }
}

#[inline]
pub(super) fn check_coordinates<I>(view: &RawView<I>) -> Result<()> {
    match view.base {
        Base::Tensor(Matrix {
            misfit: Some(Misfit::Coordinates(name, rank)),
            ..
        }) => Err(AccessError::Coordinates {
            tensor: name.into(),
            rank: rank.into(),
        }
        .into()),
        Base::Tensor(Matrix {
            misfit: Some(Misfit::Stack),
            ..
        }) => {
            let rows = "the rows of a view of a stacked, indexed or paged tensor must be consecutive \
                        on the axis that joins its matrices, and its columns on one of the tensor's own";
            Err(ErrorKind::Misplaced(rows).into())
        }
        _ => Ok(()),
    }
}
