//! Reusable pieces of kernels, built on the language that users write theirs in.

mod casts;
mod copies;
mod exchange;
mod fit;
mod k_loop;
mod lines;
mod matmul;
mod online_softmax;
mod quantized;

pub use casts::{CastIn, CastOut};
pub use copies::{CopyIn, CopyOut, Inputs, Queued};
pub use exchange::{ToCube, ToVector};
pub use fit::{Fit, StackedTile};
pub use k_loop::{KLoop, Transposed};
pub use lines::{Band, Lines, Statistic, Total};
pub use matmul::MatmulStage;
pub use online_softmax::OnlineSoftmax;
pub use quantized::{CodeFormat, Dequantize, QuantizedInput, QuantizedLoop};
