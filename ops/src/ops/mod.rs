//! The ops, one to a file.

mod activation;
mod add;
mod attention;
mod batch_norm;
mod cast;
mod conv2d;
mod embedding;
mod kv_cache;
mod matmul;
mod max_pool;
mod multiply;
mod norm;
mod reduce;
mod rope;
mod softmax;

pub use activation::{Activate, activation};
pub use add::{Add, add};
pub use attention::{Attention, AttentionWithLse, attention};
pub use batch_norm::{FoldBatchNorm, fold_batch_norm};
pub use cast::{Cast, cast};
pub use conv2d::{Conv2d, PackFilters, PackedFilters, conv2d, conv2d_packed, pack_filters};
pub use embedding::{Embedding, embedding};
pub use kv_cache::KvCache;
pub use matmul::{
    Matmul, PackMatrix, PackedMatrix, SplitKMatmul, matmul, matmul_mixed, matmul_packed,
    matmul_split_k, pack_matrix,
};
pub use max_pool::{MaxPool2d, max_pool2d};
pub use multiply::{Multiply, SwiGlu, multiply, swiglu};
pub use norm::{Norm, NormWithSum, layer_norm, rms_norm};
pub use reduce::{Reduce, argmax, mean, reduce};
pub use rope::{Rope, rope};
pub use softmax::{Softmax, softmax};
