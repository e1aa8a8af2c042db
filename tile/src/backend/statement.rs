//! One vector statement, as a backend sees it.

use super::{Operand, Operation, Scalar};
use crate::expr::{Axis, Lanes, Reduction};
use crate::sealed::Sealed;
use crate::{DType, Site};

/// How an operand's elements line up with a statement of `rows × cols`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Spread {
    /// The operand is `rows × cols` too.
    Full,
    /// The operand is `1 × rows`: one value for each row.
    PerRow,
    /// The operand is `1 × cols`: one value for each column.
    PerCol,
    /// The operand is `matrices × cols`: one row for each of the statement's matrices.
    PerMatrix,
    /// The operand has `rows` rows or one, and an index picks the column.
    Gathered,
    /// The operand has `rows` rows, and the bytes of each are `cols` elements of this type.
    Reinterpreted(DType),
    /// The operand has `rows` rows, and the bytes of each are `cols` signed 4-bit integers. The low
    /// half of a byte comes first.
    Nibbles,
}

impl Spread {
    /// How many of a statement's columns take up how many of an operand of `dtype`. At least one of
    /// the two numbers is 1.
    #[inline(always)]
    pub fn ratio(self, dtype: DType) -> [usize; 2] {
        let (own, seen) = match self {
            Self::Reinterpreted(seen) => (dtype.size(), seen.size()),
            Self::Nibbles => (2 * dtype.size(), 1),
            _ => return [1, 1],
        };
        [own.div_ceil(seen), seen.div_ceil(own)]
    }
}

/// What one slot of an expression reads.
#[derive(Clone, Copy, Debug)]
pub enum Input<I> {
    /// Part of a tile in UB.
    Tile(Operand<I>, Spread),
    /// Part of a tile in UB that is `cols × rows`. Its transpose is read as a [`Spread::Full`] tile,
    /// and is taken before anything is written, so it may overlap what the statement writes.
    Transposed(Operand<I>),
    /// A run-time integer, which saturates to `i32`, or the bits of a run-time float.
    Scalar(I),
    /// A run-time integer that must not be 0.
    Divisor(I),
    /// Nothing: the slot belongs to an optional term that is absent, and is never read.
    Absent,
}

/// An expression's inputs and where its values go.
#[derive(Clone, Copy, Debug)]
pub struct Statement<'a, I> {
    /// The kernel's line.
    pub site: Site,
    /// The rows and columns over which the expression is evaluated. Either may be 0.
    pub shape: [I; 2],
    /// Set if the rows are this many matrices of one height. No input is then [`Spread::PerRow`] or
    /// transposed, and a reduction is of each matrix's columns, into a row for each matrix.
    pub matrices: Option<I>,
    /// The inputs, by slot.
    pub inputs: &'a [Input<I>],
    /// Receives each value, if [`Sink::STORE`] is set. It may be the very region of a
    /// [`Spread::Full`] input, but may not overlap an input in any other way.
    pub destination: Option<Operand<I>>,
    /// One row that receives the reduction of the values, `f32` or `i32`, if [`Sink::REDUCE`] is
    /// set. Reducing nothing gives [`Reduction::identity`] or [`Reduction::integer_identity`].
    pub reduced: Option<Operand<I>>,
}

/// The products of `count` pairs of small matrices, each operand a stack of them in UB.
#[derive(Clone, Copy, Debug)]
pub struct SmallProducts<I> {
    /// The kernel's line.
    pub site: Site,
    /// The number of pairs, which must divide the rows of `left`.
    pub count: I,
    /// `count·m × k` floats.
    pub left: Operand<I>,
    /// `count·k × n` floats.
    pub right: Operand<I>,
    /// `count·m × n` of `f32`. It may not overlap the others.
    pub products: Operand<I>,
}

impl<I: Scalar> SmallProducts<I> {
    /// `left`, `right` and `products`, each with the shape that it must have.
    pub fn operands(&self) -> [(Operand<I>, [I; 2]); 3] {
        let ([rows, inner], [_, cols]) = (self.left.region.shape, self.right.region.shape);
        [
            (self.left, [rows, inner]),
            (
                self.right,
                [I::apply(Operation::Mul, self.count, inner), cols],
            ),
            (self.products, [rows, cols]),
        ]
    }
}

/// What a statement does with its values, as constants that a backend can specialise on.
pub trait Sink: Sealed + 'static {
    /// The element type of [`Statement::destination`].
    const STORE: Option<DType>;
    /// The reduction into [`Statement::reduced`], with one result for each row or column.
    const REDUCE: Option<(Reduction, Axis)>;
}

/// Lanes of any of the three kinds of value.
#[derive(Clone, Copy)]
pub enum Tagged<L: Lanes> {
    /// `f32`
    Float(L::Float),
    /// `i32`
    Int(L::Int),
    /// `bool`
    Mask(L::Mask),
}

/// Gives an expression its inputs at some position of the statement.
///
/// An expression asks for a slot only as the kind, type and spread that it declared in
/// [`Statement::inputs`]. Those arguments are constants once its evaluation is inlined.
pub trait Operands<L: Lanes> {
    /// The arithmetic.
    fn lanes(&self) -> L;
    /// A tile of floats, widened. Only a recorder is also asked for a run-time float this way.
    fn float(&self, slot: usize, dtype: DType, spread: Spread) -> L::Float;
    /// A tile of integers, widened or saturated.
    fn int(&self, slot: usize, dtype: DType, spread: Spread) -> L::Int;
    /// A tile of `bool`.
    fn mask(&self, slot: usize, spread: Spread) -> L::Mask;
    /// A run-time integer.
    fn scalar(&self, slot: usize) -> L::Int;
    /// A tile of floats, at these columns. One of `i32` is asked for as `F32`, for its bits.
    fn gather(&self, slot: usize, dtype: DType, columns: L::Int) -> L::Float;
    /// The row or column within the statement.
    fn index(&self, axis: Axis) -> L::Int;
}
