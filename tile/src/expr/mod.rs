//! Tile expressions.

mod function;
mod lanes;

pub use function::{Function, Instruction, IntoLane, Lane};
pub use lanes::{Comparison, Lanes};

/// What an expression computes with.
pub trait Value {}
impl Value for f32 {}
impl Value for i32 {}
impl Value for bool {}
