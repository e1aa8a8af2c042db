//! Floats as 8-bit or 4-bit codes with scales.

mod embedding;
mod matmul;
mod matrix;
mod quantize;
mod weights;

pub use self::{embedding::*, matmul::*, matrix::*, quantize::*, weights::*};
