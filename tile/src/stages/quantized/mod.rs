//! Weights that are stored as 8-bit or 4-bit codes, with a scale for each group.

mod dequantize;
mod input;
mod product;

pub use dequantize::Dequantize;
pub use input::{CodeFormat, QuantizedInput};
pub use product::QuantizedLoop;
