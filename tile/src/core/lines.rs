//! Statements across a row or a column: argmax, sorting and cumulative sums.

use super::Core;
use super::vector::{Written, fit};
use crate::backend::{LineOperation, LineStatement, Operand};
use crate::error::AccessError;
use crate::expr::{self, Along, Expression, Max, Min, Reducer, select};
use crate::position::InUb;
use crate::side::{On, Vector};
use crate::{Backend, Float, Int, Tile, View};

/// The longest line whose places are all exact in `f32`, the only type that a chip reduces.
const LONGEST_SEARCH: usize = 1 << f32::MANTISSA_DIGITS;

/// Defines a statement that writes values and their indices, and returns what it wrote of both.
macro_rules! with_indices {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($($k:ident)?) -> $values:ty = $method:ident($($argument:expr),*);
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<'v, 'i, 'x, T: Float, V, I>(
            self,
            along: impl Along,
            $($k: impl Into<Int<B>>,)?
            (values, indices): (V, I),
            x: impl Tile<'x, B, Element = T, Position: InUb>,
        ) -> (Written<'v, B, V>, Written<'i, B, I>)
        where
            V: Tile<'v, B, Element = $values, Position: InUb>,
            I: Tile<'i, B, Element = i32, Position: InUb>,
            S: On<Vector>,
        {
            self.$method($($argument,)* along, (values, indices), x.view())
        }
    )*};
}

impl<B: Backend, S> Core<'_, B, S> {
    with_indices! {
        /// The largest value of each row or column of `x`, and the index of the first such.
        ///
        /// `along` is [`PerRow`](expr::PerRow) or [`PerCol`](expr::PerCol). Both results are one
        /// row, as for [`reduce`](Self::reduce), and it returns what it wrote of them.
        ///
        /// NaN beats every number. -0 equals 0, and is given as 0. An empty line gives minus
        /// infinity and the index -1.
        fn argmax() -> f32 = search(Max);

        /// Like [`argmax`](Self::argmax), for the smallest value. NaN wins here too, and an empty
        /// line gives infinity.
        fn argmin() -> f32 = search(Min);

        /// The `k` largest values of each row or column of `x`, largest first, and their indices.
        /// A line of fewer than `k` gives all of its values.
        ///
        /// `along` is [`PerRow`](expr::PerRow) or [`PerCol`](expr::PerCol). Both results have the
        /// shape of `x` with its lines cut to `k`, which a whole [`Scratch`](crate::Scratch) takes
        /// by itself. Neither may overlap `x`. It returns what it wrote of them.
        ///
        /// NaN comes first, -0 equals 0, and of equal values the lower index comes first. On a chip
        /// it takes 20 bytes of temporaries for each element of one line, which
        /// [`Fit::SortedRows`](crate::stages::Fit::SortedRows) allows for.
        fn top_k(k) -> T = sort(true, Some(k.into()));

        /// Like [`top_k`](Self::top_k), for the smallest values. NaN comes first here too.
        fn bottom_k(k) -> T = sort(false, Some(k.into()));

        /// [`top_k`](Self::top_k) of whole lines.
        fn sort_descending() -> T = sort(true, None);

        /// [`bottom_k`](Self::bottom_k) of whole lines.
        fn sort_ascending() -> T = sort(false, None);
    }

    /// Gives each element the sum of its row or column of `x` up to and including it, and returns
    /// what it wrote. `sums` has the shape of `x`, and may be `x` itself.
    ///
    /// `along` is [`PerRow`](expr::PerRow) or [`PerCol`](expr::PerCol). The sums start from 0 and are
    /// computed in `f32`, in an order that depends on the device.
    #[track_caller]
    pub fn cumsum<'a, 'x, D>(
        self,
        along: impl Along,
        sums: D,
        x: impl Tile<'x, B, Element: Float, Position: InUb>,
    ) -> Written<'a, B, D>
    where
        D: Tile<'a, B, Element: Float, Position: InUb>,
        S: On<Vector>,
    {
        self.accumulate(along, sums, x.view().raw.operand(), None)
    }

    /// [`cumsum`](Self::cumsum) of one piece of longer lines. `carry` is one row, with a number for
    /// each line: the sums start from it, and it receives the last of them for the next piece.
    #[track_caller]
    pub fn cumsum_from<'a, 'c, 'x, D>(
        self,
        along: impl Along,
        carry: impl Tile<'c, B, Element = f32, Position: InUb>,
        sums: D,
        x: impl Tile<'x, B, Element: Float, Position: InUb>,
    ) -> Written<'a, B, D>
    where
        D: Tile<'a, B, Element: Float, Position: InUb>,
        S: On<Vector>,
    {
        let x = x.view();
        let carry = fit(carry, |_| [1.into(), x.shape()[axis_of(along) as usize]]);
        self.accumulate(along, sums, x.raw.operand(), Some(carry.raw.operand()))
    }

    #[track_caller]
    fn accumulate<'a, D: Tile<'a, B>>(
        self,
        along: impl Along,
        sums: D,
        source: Operand<B::Int>,
        carry: Option<Operand<B::Int>>,
    ) -> Written<'a, B, D> {
        let shape = source.region.shape;
        let sums = fit(sums, |_| shape.map(Int));
        self.attempt(|state, site| {
            state.backend.along_lines(&LineStatement {
                site,
                operation: LineOperation::CumulativeSum,
                axis: axis_of(along),
                source,
                shape,
                results: sums.raw.operand(),
                indices: None,
                carry,
            })
        });
        sums
    }

    #[track_caller]
    fn sort<'v, 'i, T: Float, P: InUb, R, V: Tile<'v, B>, I: Tile<'i, B>>(
        self,
        is_descending: bool,
        k: Option<Int<B>>,
        along: impl Along,
        (values, indices): (V, I),
        x: View<'_, B, T, P, R>,
    ) -> (Written<'v, B, V>, Written<'i, B, I>) {
        let (axis, mut shape) = (axis_of(along), x.shape());
        let length = &mut shape[1 - axis as usize];
        *length = k.map_or(*length, |k| k.max(0).min(*length));
        let (values, indices) = (fit(values, |_| shape), fit(indices, |_| shape));
        self.require_short_lines(along, x, i32::MAX as usize);
        self.attempt(|state, site| {
            state.backend.along_lines(&LineStatement {
                site,
                operation: LineOperation::Sort { is_descending },
                axis,
                source: x.raw.operand(),
                shape: shape.map(|length| length.0),
                results: values.raw.operand(),
                indices: Some(indices.raw.operand()),
                carry: None,
            })
        });
        (values, indices)
    }

    /// Finds the extreme of each line, and then the least of the places that hold it.
    #[track_caller]
    fn search<'v, 'i, T: Float, P: InUb, R, A: Along, V, I>(
        self,
        reducer: impl Reducer,
        along: A,
        (values, indices): (V, I),
        x: View<'_, B, T, P, R>,
    ) -> (Written<'v, B, V>, Written<'i, B, I>)
    where
        V: Tile<'v, B, Element = f32, Position: InUb>,
        I: Tile<'i, B, Element = i32, Position: InUb>,
        S: On<Vector>,
    {
        self.require_short_lines(along, x, LONGEST_SEARCH);
        let values = self.reduce(reducer, along, values, x);
        let indices = fit(indices, |_| values.shape());
        let is_extreme = x.equals(values.spread(along)) | !x.equals(x);
        let places = select(is_extreme, expr::place(along).to_float(), f32::INFINITY);
        let first = self.reduce(Min, along, indices.seen_as::<f32>(), places);
        let last = x.shape()[1 - A::AXIS as usize] - 1;
        self.set(indices, first.to_int().min(last));
        // Devices differ in which of two zeros is the extreme.
        self.set(values, values + 0.0);
        (values, indices)
    }

    #[track_caller]
    fn require_short_lines<T, P, R>(self, along: impl Along, x: View<'_, B, T, P, R>, most: usize) {
        self.attempt(|state, _| {
            let info = &state.buffers[x.raw.operand().tile.buffer.index()];
            let length = info.capacity[1 - axis_of(along) as usize];
            if length <= most {
                return Ok(());
            }
            let name = info.name.to_string();
            Err(AccessError::LongLines { name, length, most }.into())
        });
    }
}

fn axis_of<A: Along>(_along: A) -> expr::Axis {
    A::AXIS
}
