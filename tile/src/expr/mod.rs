//! Tile expressions.
//!
//! Operators and the methods of [`Expression`] build a typed tree from tiles, constants and
//! run-time integers. Nothing is computed until a statement such as
//! [`Core::set`](crate::Core::set) uses it. The CPU then runs the whole tree as one SIMD loop, and
//! the lowering turns it into vector instructions. Values are `f32`, `i32` or `bool`. Narrower
//! elements widen when they are read; when they are stored, floats round and integers saturate. An
//! `i64` saturates when it is read.
//!
//! An expression is `Copy`, and using one twice computes it twice. [`Expression::share`] names a
//! value instead. A function over expressions is plain Rust:
//!
//! ```
//! use tilepipe_tile::prelude::*;
//!
//! fn squared_error<B: Backend>(x: impl FloatExpr<B>, y: impl FloatExpr<B>) -> impl FloatExpr<B> {
//!     (x.expr() - y).share(|difference| difference * difference)
//! }
//! ```

mod expression;
mod function;
mod integers;
mod lanes;
mod leaf;
pub mod math;
mod node;
mod operation;
mod operators;
mod reduction;
mod runtime_float;
mod share;
mod transposed;
mod value;

pub use expression::{
    Expr, Expression, FloatExpr, IntoExpr, Storable, call, col_index, row_index, select,
};
pub use function::{Function, Instruction, IntoLane, Lane};
pub use lanes::{Comparison, Lanes, Rounding};
#[doc(hidden)]
pub use leaf::{Gather, Leaf, Nibbles, Reinterpreted, UnsignedNibbles, Word};
pub use node::Node;
pub(crate) use operation::Stored;
pub(crate) use reduction::place;
pub use reduction::{Along, Axis, Max, Min, PerCol, PerMatrix, PerRow, Reducer, Reduction, Sum};
pub use runtime_float::{RuntimeFloat, ScalarValue};
#[doc(hidden)]
pub use transposed::Transpose;
pub use value::{Matches, Number, StoresAs, Value, Whole};
