//! The built-in tilepipe kernels and their tiling.
//!
//! They use the public language of `tilepipe-tile` alone, so they are also its larger examples.
//! Each kernel's page names its tensors. Most users call them through the ops of `tilepipe`.
#![forbid(unsafe_code)]

mod activation;
mod add;
mod attention;
mod epilogue;
mod matmul;
mod softmax;

pub use activation::{Activate, Activation};
pub use add::Add;
pub use attention::{Attention, AttentionTiling, Causal};
pub use matmul::{Matmul, MatmulPlan, MatmulTiling, PackPanels, SplitKMatmul, WeightLayout};
pub use softmax::Softmax;
