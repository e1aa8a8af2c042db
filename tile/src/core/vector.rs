//! Vector statements.

use super::Core;
use crate::backend::{Input, Operand, Sink, SmallProducts, Spread, Statement};
use crate::error::ErrorKind;
use crate::expr::{
    Along, Axis, IntoExpr, Max, Min, Node, Number, PerCol, PerRow, Reducer, Reduction, Storable,
    Stored, Sum,
};
use crate::position::InUb;
use crate::sealed::Sealed;
use crate::side::{On, Vector};
use crate::{Backend, Brand, DType, Element, Float, Int, Result, Tile, View};

/// The part of `D` that a statement wrote.
pub(super) type Written<'a, B, D> = View<
    'a,
    B,
    <D as Tile<'a, B>>::Element,
    <D as Tile<'a, B>>::Position,
    <D as Tile<'a, B>>::Access,
>;

impl<B: Backend, S> Core<'_, B, S> {
    /// Writes `value` to every element of `destination`, and returns what it wrote.
    ///
    /// Every tile in `value` has the destination's shape, unless it is read
    /// [`per_row`](Tile::per_row) or [`per_col`](Tile::per_col). The destination may be one of
    /// them. A whole [`Scratch`](crate::Scratch) takes its shape from `value`.
    ///
    /// Integers saturate. A float goes into a tile of integers only if it ends with
    /// [`round`](crate::expr::Expression::round), `floor` or `ceil`.
    #[track_caller]
    pub fn set<'a, D>(
        self,
        destination: D,
        value: impl Storable<B, <D::Element as Element>::Value>,
    ) -> Written<'a, B, D>
    where
        D: Tile<'a, B, Position: InUb>,
        S: On<Vector>,
    {
        let value = Stored::<<D::Element as Element>::Value>::of(value.into_node());
        let destination = fit(destination, |whole| shape_of(&value, whole));
        let (shape, stored) = (destination.shape(), Some(destination.raw.operand()));
        self.statement::<_, Store<D::Element>>(shape, stored, None, &value);
        destination
    }

    /// Reduces `value` to one result for each row or column, and returns what it wrote: one row,
    /// which [`per_row`](Tile::per_row) or [`per_col`](Tile::per_col) spreads again.
    ///
    /// `reducer` is [`Sum`], [`Max`] or [`Min`], and `along` is [`PerRow`] or [`PerCol`]. The shape
    /// is that of the tiles in `value`. The results are `f32` or `i32`, as `value` is, and sums of
    /// integers wrap.
    #[track_caller]
    pub fn reduce<'a, D, R: Reducer, A: Along>(
        self,
        _reducer: R,
        _along: A,
        results: D,
        value: impl IntoExpr<B, Value = D::Element>,
    ) -> Written<'a, B, D>
    where
        D: Tile<'a, B, Element: Number, Position: InUb>,
        S: On<Vector>,
    {
        let value = value.into_node();
        let shape = shape_of(&value, [1.into(); 2]);
        let results = fit(results, |_| [1.into(), shape[A::AXIS as usize]]);
        self.statement::<_, Reduce<R, A>>(shape, None, Some(results.raw.operand()), &value);
        results
    }

    /// [`set`](Self::set) and [`reduce`](Self::reduce) in one pass. The reduction sees `value`
    /// before it is narrowed to the destination's type. Returns the results.
    #[track_caller]
    pub fn set_and_reduce<'d, 'a, D, X, R: Reducer, A: Along>(
        self,
        destination: D,
        _reducer: R,
        _along: A,
        results: X,
        value: impl IntoExpr<B, Value = X::Element>,
    ) -> Written<'a, B, X>
    where
        D: Tile<'d, B, Element: Element<Value = X::Element>, Position: InUb>,
        X: Tile<'a, B, Element: Number, Position: InUb>,
        S: On<Vector>,
    {
        let value = value.into_node();
        let destination = fit(destination, |whole| shape_of(&value, whole));
        let shape = destination.shape();
        let results = fit(results, |_| [1.into(), shape[A::AXIS as usize]]);
        let (stored, reduced) = (Some(destination.raw.operand()), Some(results.raw.operand()));
        self.statement::<_, (Store<D::Element>, Reduce<R, A>)>(shape, stored, reduced, &value);
        results
    }

    /// Reduces the columns of each of `count` matrices that lie one under another in `value`, as in
    /// a tile of a [`stacked`](crate::Global::stacked) tensor. Returns what it wrote: a row for each
    /// matrix, which [`per_matrix`](Tile::per_matrix) spreads again.
    ///
    /// `value` cannot read a tile [`per_row`](Tile::per_row) or [transposed](Tile::t).
    #[track_caller]
    pub fn reduce_matrices<'a, D, R: Reducer>(
        self,
        _reducer: R,
        count: impl Into<Int<B>>,
        results: D,
        value: impl IntoExpr<B, Value = D::Element>,
    ) -> Written<'a, B, D>
    where
        D: Tile<'a, B, Element: Number, Position: InUb>,
        S: On<Vector>,
    {
        let (count, value) = (count.into(), value.into_node());
        let shape = shape_of(&value, [count, 1.into()]);
        let results = fit(results, |_| [count, shape[1]]);
        let reduced = Some(results.raw.operand());
        self.statement_on::<_, Reduce<R, PerCol>>(Some(count.0), shape, None, reduced, &value);
        results
    }

    /// Multiplies `count` pairs of matrices that are too small to be worth the cube, and returns
    /// what it wrote. Each tile has its matrices one under another, as in a tile of a
    /// [`stacked`](crate::Global::stacked) tensor: `count·m × k` times `count·k × n` gives
    /// `count·m × n`, which may overlap neither.
    #[track_caller]
    pub fn multiply_matrices<'a, 'l, 'r, D>(
        self,
        count: impl Into<Int<B>>,
        products: D,
        left: impl Tile<'l, B, Element: Float, Position: InUb>,
        right: impl Tile<'r, B, Element: Float, Position: InUb>,
    ) -> Written<'a, B, D>
    where
        D: Tile<'a, B, Element = f32, Position: InUb>,
        S: On<Vector>,
    {
        let (left, right) = (left.view(), right.view());
        let products = fit(products, |_| [left.shape()[0], right.shape()[1]]);
        self.attempt(|state, site| {
            state.backend.multiply_matrices(&SmallProducts {
                site,
                count: count.into().0,
                left: left.raw.operand(),
                right: right.raw.operand(),
                products: products.raw.operand(),
            })
        });
        products
    }

    #[track_caller]
    fn statement<N: Node<B::Int>, K: Sink>(
        self,
        shape: [Int<B>; 2],
        destination: Option<Operand<B::Int>>,
        reduced: Option<Operand<B::Int>>,
        value: &N,
    ) {
        self.statement_on::<N, K>(None, shape, destination, reduced, value);
    }

    /// `matrices` is the count of [`reduce_matrices`](Self::reduce_matrices).
    #[track_caller]
    #[inline(always)]
    fn statement_on<N: Node<B::Int>, K: Sink>(
        self,
        matrices: Option<B::Int>,
        shape: [Int<B>; 2],
        destination: Option<Operand<B::Int>>,
        reduced: Option<Operand<B::Int>>,
        value: &N,
    ) {
        self.attempt(|state, site| {
            let inputs = &mut *state.inputs.borrow_mut();
            inputs.clear();
            value.visit(&mut |input| inputs.push(input));
            let shape = shape.map(|len| len.0);
            let statement = Statement {
                site,
                shape,
                matrices: matrices_of(value, matrices, K::REDUCE.is_some())?,
                inputs,
                destination,
                reduced,
            };
            state.backend.evaluate::<N, K>(&statement, value)
        });
    }
}

macro_rules! reductions {
    ($($method:ident $reducer:ident $along:ident $doc:literal)*) => {
        impl<B: Backend, S> Core<'_, B, S> {$(
            #[doc = $doc]
            #[doc = "See [`reduce`](Self::reduce)."]
            #[track_caller]
            pub fn $method<'a, D>(
                self,
                results: D,
                value: impl IntoExpr<B, Value = D::Element>,
            ) -> Written<'a, B, D>
            where
                D: Tile<'a, B, Element: Number, Position: InUb>,
                S: On<Vector>,
            {
                self.reduce($reducer, $along, results, value)
            }
        )*}
    };
}

reductions! {
    row_sum Sum PerRow "The sum of each row."
    row_max Max PerRow "The largest value of each row."
    row_min Min PerRow "The smallest value of each row."
    col_sum Sum PerCol "The sum of each column."
    col_max Max PerCol "The largest value of each column."
    col_min Min PerCol "The smallest value of each column."
}

macro_rules! means {
    ($($method:ident $along:ident $doc:literal)*) => {
        impl<B: Backend, S> Core<'_, B, S> {$(
            #[doc = $doc]
            #[doc = "See [`reduce`](Self::reduce)."]
            #[track_caller]
            pub fn $method<'a, D>(self, results: D, value: impl IntoExpr<B, Value = f32>) -> Written<'a, B, D>
            where
                D: Tile<'a, B, Element = f32, Position: InUb>,
                S: On<Vector>,
            {
                let count = shape_of::<B>(&value.into_node(), [1.into(); 2])[1 - $along::AXIS as usize];
                let sums = self.reduce(Sum, $along, results, value);
                self.set(sums, sums / count.to_float())
            }
        )*}
    };
}

means! {
    row_mean PerRow "The mean of each row."
    col_mean PerCol "The mean of each column."
}

/// The view that a statement writes: a whole scratch tile shrinks to `shape`.
pub(super) fn fit<'a, B: Backend, D: Tile<'a, B>>(
    destination: D,
    shape: impl FnOnce([Int<B>; 2]) -> [Int<B>; 2],
) -> Written<'a, B, D> {
    let whole = destination.view();
    if D::TAKES_SHAPE {
        whole.corner(shape(whole.shape()))
    } else {
        whole
    }
}

/// The shape that the tiles in `value` imply, with `fallback` for what they leave open.
fn shape_of<B: Backend>(value: &impl Node<B::Int>, fallback: [Int<B>; 2]) -> [Int<B>; 2] {
    let (mut full, mut shape) = (None, fallback);
    value.visit(&mut |input| match input {
        Input::Tile(operand, Spread::Full) => full = full.or(Some(operand.region.shape.map(Int))),
        Input::Transposed(operand) => {
            let [cols, rows] = operand.region.shape.map(Int);
            full = full.or(Some([rows, cols]));
        }
        Input::Tile(operand, spread @ (Spread::Reinterpreted(_) | Spread::Nibbles)) => {
            let ([rows, cols], [seen, own]) =
                (operand.region.shape.map(Int), spread.ratio(operand.dtype));
            full = full.or(Some([rows, cols * seen / own]));
        }
        Input::Tile(operand, Spread::PerRow) => shape[0] = Int(operand.region.shape[1]),
        Input::Tile(operand, Spread::PerCol | Spread::PerMatrix) => {
            shape[1] = Int(operand.region.shape[1])
        }
        _ => {}
    });
    full.unwrap_or(shape)
}

/// How many matrices a statement tells apart, if it does: the `stated` count, or its inputs'.
#[inline(always)]
fn matrices_of<I: Copy>(
    value: &impl Node<I>,
    stated: Option<I>,
    reduces: bool,
) -> Result<Option<I>> {
    let (mut count, mut spans_matrices) = (stated, reduces && stated.is_none());
    value.visit(&mut |input| match input {
        Input::Tile(operand, Spread::PerMatrix) => count = count.or(Some(operand.region.shape[0])),
        Input::Tile(_, Spread::PerRow) | Input::Transposed(_) => spans_matrices = true,
        _ => {}
    });
    if count.is_some() && spans_matrices {
        let mixed = "`per_matrix` and `reduce_matrices` do not mix with `per_row`, `t` or \
                     another reduction; use two statements";
        return Err(ErrorKind::Misplaced(mixed).into());
    }
    Ok(count)
}

struct Store<T>(Brand<T>);
struct Reduce<R, A>(Brand<(R, A)>);

impl<T> Sealed for Store<T> {}
impl<R, A> Sealed for Reduce<R, A> {}
impl<T, R, A> Sealed for (Store<T>, Reduce<R, A>) {}

impl<T: Element> Sink for Store<T> {
    const STORE: Option<DType> = Some(T::DTYPE);
    const REDUCE: Option<(Reduction, Axis)> = None;
}

impl<R: Reducer, A: Along> Sink for Reduce<R, A> {
    const STORE: Option<DType> = None;
    const REDUCE: Option<(Reduction, Axis)> = Some((R::REDUCTION, A::AXIS));
}

impl<T: Element, R: Reducer, A: Along> Sink for (Store<T>, Reduce<R, A>) {
    const STORE: Option<DType> = Store::<T>::STORE;
    const REDUCE: Option<(Reduction, Axis)> = Reduce::<R, A>::REDUCE;
}
