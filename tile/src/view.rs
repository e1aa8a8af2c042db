//! Rectangles of tensors and tiles.

use std::marker::PhantomData;

use crate::backend::{Base, Misfit, RawView, Region, Scalar};
use crate::expr::{self, Expr, Gather, IntoExpr, Leaf, Transpose};
use crate::position::{Gm, InL1, InUb, Place, Position};
use crate::sealed::Sealed;
use crate::{Backend, Brand, Element, Int, IntoShape, Span, always_copy};

/// An input: the kernel only reads it.
#[derive(Clone, Copy, Debug)]
pub enum Read {}

/// An output: the kernel only writes it.
#[derive(Clone, Copy, Debug)]
pub enum Write {}

/// An in-out tensor, a workspace, or any on-chip tile.
#[derive(Clone, Copy, Debug)]
pub enum ReadWrite {}

/// An access that allows reading.
#[diagnostic::on_unimplemented(
    message = "an output tensor cannot be read",
    note = "declare it with `pipe.in_out` or `pipe.workspace` to read it too"
)]
pub trait Readable: Sealed {}

/// An access that allows writing.
#[diagnostic::on_unimplemented(
    message = "an input tensor cannot be written",
    note = "declare it with `pipe.output` or `pipe.in_out`"
)]
pub trait Writable: Sealed {}

impl Sealed for Read {}
impl Sealed for Write {}
impl Sealed for ReadWrite {}
#[diagnostic::do_not_recommend]
impl Readable for Read {}
#[diagnostic::do_not_recommend]
impl Readable for ReadWrite {}
#[diagnostic::do_not_recommend]
impl Writable for Write {}
#[diagnostic::do_not_recommend]
impl Writable for ReadWrite {}

/// A rectangle of `T` at position `P`: part of a tensor, a queue tile or a scratch tile.
///
/// It borrows the tile it shows, so it cannot outlive an `enque` or a `free`. Making one is free,
/// and its bounds are checked where it is used.
pub struct View<'a, B: Backend, T, P, A = ReadWrite> {
    pub(crate) raw: RawView<B::Int>,
    brand: Brand<(&'a (), T, P, A)>,
}

always_copy!([B: Backend, T, P, A] View<'_, B, T, P, A>);

impl<B: Backend, T: Element, P: Position, A> View<'_, B, T, P, A> {
    #[inline]
    pub(crate) fn new(base: Base<B::Int>, [rows, cols]: [Int<B>; 2]) -> Self {
        let shape = [rows.0, cols.0];
        let region = Region {
            start: [B::Int::constant(0); 2],
            shape,
            limit: shape,
        };
        let raw = RawView {
            base,
            region,
            dtype: T::DTYPE,
            place: P::PLACE,
            is_transposed: false,
        };
        Self {
            raw,
            brand: PhantomData,
        }
    }

    /// The same view. That of a tile is rebuilt, so that the compiler need not copy the many unused
    /// bytes that a tensor's would have.
    #[inline(always)]
    fn compact(mut self) -> Self {
        if const { !matches!(P::PLACE, Place::Gm) } {
            let Base::Tile(tile) = self.raw.base else {
                unreachable!("only GM has tensors")
            };
            self.raw = RawView {
                base: Base::Tile(tile),
                ..self.raw
            };
        }
        self
    }

    #[inline]
    fn narrow(mut self, axis: usize, span: Span<B>) -> Self {
        let axis = axis
            ^ usize::from(
                const { matches!(P::PLACE, Place::A1 | Place::B1) } && self.raw.is_transposed,
            );
        let region = &mut self.raw.region;
        let start = Int::<B>(region.start[axis]);
        region.limit[axis] = (start + Int(region.shape[axis]))
            .min(Int(region.limit[axis]))
            .0;
        region.start[axis] = (start + span.start()).0;
        region.shape[axis] = span.len().0;
        self
    }
}

impl<'a, B: Backend, T, P, A> View<'a, B, T, P, A> {
    /// The same bits, as another type of the same size.
    pub(crate) fn seen_as<U: Element>(mut self) -> View<'a, B, U, P, A> {
        self.raw.dtype = U::DTYPE;
        View {
            raw: self.raw,
            brand: PhantomData,
        }
    }
}

impl<B: Backend, T: Element, A> View<'_, B, T, Gm, A> {
    /// Every `steps[0]`-th row and `steps[1]`-th column, from the first. A step counts as at least
    /// 1. Stepping columns is slow on a chip.
    pub fn step_by(mut self, steps: [usize; 2]) -> Self {
        let RawView {
            base: Base::Tensor(matrix),
            region,
            ..
        } = &mut self.raw
        else {
            return self;
        };
        if matrix.stack.is_some() && steps[0] > 1 {
            matrix.misfit = Some(Misfit::Stack);
        }
        for (side, step) in steps.into_iter().enumerate().filter(|&(_, step)| step > 1) {
            let start = Int::<B>(region.start[side]);
            if let Some(axis) = matrix.axes[side] {
                let origin = &mut matrix.origin[usize::from(axis)];
                *origin = (start * matrix.steps[side] + Int(*origin)).0;
                region.start[side] = B::Int::constant(0);
                region.limit[side] = (Int::<B>(region.limit[side]) - start).div_ceil(step).0;
                matrix.steps[side] = matrix.steps[side].saturating_mul(step);
            }
            region.shape[side] = Int::<B>(region.shape[side]).div_ceil(step).0;
        }
        self
    }
}

/// What every tile and view offers: its element, position and shape, and slices of it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tile whose data can be used",
    note = "pass a reference to an Allocated or Dequeued queue tile, a reference to a scratch tile, or a slice of a tensor"
)]
pub trait Tile<'a, B: Backend>: Sealed + Sized {
    /// What it holds.
    type Element: Element;
    /// Where it lives.
    type Position: Position;
    /// [`Read`], [`Write`] or [`ReadWrite`].
    type Access;

    /// Whether a statement that writes this tile decides its shape, as for a whole scratch tile.
    #[doc(hidden)]
    const TAKES_SHAPE: bool = false;

    /// All of it.
    fn view(self) -> ViewOf<'a, B, Self>;

    /// The numbers of rows and columns.
    #[inline]
    fn shape(self) -> [Int<B>; 2] {
        self.view().raw.shape().map(Int)
    }

    /// Some of the rows.
    #[inline]
    fn rows(self, span: impl Into<Span<B>>) -> ViewOf<'a, B, Self> {
        self.view().narrow(0, span.into())
    }

    /// Some of the columns. In UB the first must lie on a 32-byte boundary.
    #[inline]
    fn cols(self, span: impl Into<Span<B>>) -> ViewOf<'a, B, Self> {
        self.view().narrow(1, span.into())
    }

    /// One row.
    fn row(self, index: impl Into<Int<B>>) -> ViewOf<'a, B, Self> {
        self.rows(Span::new(index, 1))
    }

    /// The top left corner, of this shape.
    fn corner(self, shape: impl IntoShape<B>) -> ViewOf<'a, B, Self> {
        let [rows, cols] = shape.into_shape();
        self.rows(Span::new(0, rows)).cols(Span::new(0, cols))
    }

    /// The transpose. In L1 it is a view, for loading into L0. In UB it is an expression, as in
    /// `core.set(&y, x.t())`, for which a chip needs temporaries as large as the tile.
    fn t<Unit>(self) -> <ViewOf<'a, B, Self> as Transpose<Unit>>::Output
    where
        ViewOf<'a, B, Self>: Transpose<Unit>,
    {
        self.view().transpose()
    }

    /// The transpose of an L1 tile if `condition` holds, else the tile as it is.
    fn t_if(self, condition: bool) -> ViewOf<'a, B, Self>
    where
        Self::Position: InL1,
    {
        let mut view = self.view();
        view.raw.is_transposed ^= condition;
        view
    }

    /// Reads a `1 × n` tile as one value for each of a statement's `n` rows.
    fn per_row(self) -> Expr<B, Leaf<'a, B, Self::Element, expr::PerRow>>
    where
        Self::Position: InUb,
    {
        Leaf::of(&self.view().raw)
    }

    /// Reads a `1 × n` tile as one value for each of a statement's `n` columns.
    fn per_col(self) -> Expr<B, Leaf<'a, B, Self::Element, expr::PerCol>>
    where
        Self::Position: InUb,
    {
        Leaf::of(&self.view().raw)
    }

    /// Reads an `n × cols` tile as one row for each of `n` matrices that lie one under another in
    /// the statement, as in a tile of a [`stacked`](crate::Global::stacked) tensor. It is
    /// [`per_col`](Self::per_col) for each of them.
    ///
    /// The statement cannot also read a tile [`per_row`](Self::per_row) or [transposed](Self::t),
    /// and can only be reduced by [`reduce_matrices`](crate::Core::reduce_matrices).
    fn per_matrix(self) -> Expr<B, Leaf<'a, B, Self::Element, expr::PerMatrix>>
    where
        Self::Position: InUb,
    {
        Leaf::of(&self.view().raw)
    }

    /// [`per_row`](Self::per_row) or [`per_col`](Self::per_col), for code that is generic over
    /// the direction.
    fn spread<A: expr::Along>(self, _along: A) -> Expr<B, Leaf<'a, B, Self::Element, A>>
    where
        Self::Position: InUb,
    {
        Leaf::of(&self.view().raw)
    }

    /// For each element of a statement, the element of this tile in the same row and in column
    /// `columns`. A tile of one row serves every row. An index out of range is a fault.
    fn gather<C>(self, columns: C) -> Expr<B, Gather<'a, B, Self::Element, C::Node>>
    where
        Self::Position: InUb,
        Self::Element: expr::Word,
        C: IntoExpr<B, Value = i32>,
    {
        Gather::of(&self.view().raw, columns.into_node())
    }

    /// Reads the bytes of each row as elements of `U`, as `ReinterpretCast` does. A row of 8 `i32`
    /// is then 32 `u8`. It must be a whole number of `U`.
    fn reinterpret<U: Element>(self) -> Expr<B, Leaf<'a, B, U, expr::Reinterpreted<U>>>
    where
        Self::Position: InUb,
    {
        Leaf::of(&self.view().raw)
    }

    /// Reads each byte of a tile of integers as two numbers from -8 to 7, the low half first. A
    /// row of `n` bytes gives `2 * n` columns.
    fn unpack_i4(self) -> Expr<B, Leaf<'a, B, i8, expr::Nibbles>>
    where
        Self::Position: InUb,
        Self::Element: Element<Value = i32>,
    {
        Leaf::of(&self.view().raw)
    }

    /// Like [`unpack_i4`](Self::unpack_i4), with numbers from 0 to 15.
    fn unpack_u4(self) -> Expr<B, expr::UnsignedNibbles<'a, B>>
    where
        Self::Position: InUb,
        Self::Element: Element<Value = i32>,
    {
        self.unpack_i4() & 15
    }
}

/// The [`View`] of a [`Tile`].
type ViewOf<'a, B, X> = View<
    'a,
    B,
    <X as Tile<'a, B>>::Element,
    <X as Tile<'a, B>>::Position,
    <X as Tile<'a, B>>::Access,
>;

impl<B: Backend, T, P, A> Sealed for View<'_, B, T, P, A> {}

impl<'a, B: Backend, T: Element, P: Position, A> Tile<'a, B> for View<'a, B, T, P, A> {
    type Element = T;
    type Position = P;
    type Access = A;

    #[inline(always)]
    fn view(self) -> Self {
        self.compact()
    }
}
