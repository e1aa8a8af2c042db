//! Reusable pieces of kernels, written with the public language alone.

mod exchange;
mod matmul;
mod online_softmax;

pub use exchange::{ToCube, ToVector};
pub use matmul::MatmulStage;
pub use online_softmax::OnlineSoftmax;
