//! The built-in tilepipe kernels and their tiling.
//!
//! They use the public language of `tilepipe-tile` alone, so they are also its larger examples.
//! Each kernel's page names its tensors. Most users call them through the ops of `tilepipe`.
#![forbid(unsafe_code)]

mod activation;
mod attention;
mod batch_norm;
mod binary;
mod cast;
mod conv2d;
mod cumsum;
mod embedding;
mod epilogue;
mod experts;
mod matmul;
mod max_pool;
mod norm;
mod panel_embedding;
mod quantize;
mod reduce;
mod rope;
mod sample;
mod scatter_rows;
mod softmax;
mod top_k;
mod transpose;
mod window;
mod with_scalar;

pub use activation::{Activate, Activation};
pub use attention::{Attention, AttentionTiling, Causal, MergeAttention};
pub use batch_norm::FoldBatchNorm;
pub use binary::{
    ActivatedTimes, Add, Arithmetic, Binary, BinaryFunction, Divide, Gated, Minus, Multiply, Over,
    Plus, SiluTimes, Subtract, SwiGlu, Times,
};
pub use cast::Cast;
pub use conv2d::{Conv2d, Conv2dTiling, PackFilters};
pub use cumsum::Cumsum;
pub use embedding::Embedding;
pub use experts::{CombineExperts, GroupByExpert};
pub use matmul::{
    Matmul, MatmulInt8, MatmulQuantized, MatmulTiling, PackPanels, SplitKMatmul, WeightLayout,
};
pub use max_pool::MaxPool2d;
pub use norm::Norm;
pub use panel_embedding::PanelEmbedding;
pub use quantize::{Quantize, QuantizeWeights, QuantizedEmbedding};
pub use reduce::{Argmax, Reduce};
pub use rope::{Rope, RopePlan};
pub use sample::{Sample, SamplePlan};
pub use scatter_rows::{ScatterRows, ScatterRowsPlan};
pub use softmax::Softmax;
pub use top_k::TopK;
pub use transpose::Transpose;
pub use window::Window;
pub use with_scalar::WithScalar;
