//! The ops. Each has a file, and a line in [`OPS`].

#[macro_use]
mod macros;

mod activation;
mod arithmetic;
mod attention;
mod batch_norm;
mod cast;
mod conv2d;
mod cumsum;
mod embedding;
mod experts;
mod gated;
mod images;
mod kv_cache;
mod matmul;
mod max_pool;
mod norm;
mod paged_cache;
mod quantized;
mod reduce;
mod rope;
mod sample;
mod scatter_rows;
mod softmax;
mod top_k;
mod transpose;

pub use self::images::ImageLayout;
pub use self::{
    activation::*, arithmetic::*, attention::*, batch_norm::*, cast::*, conv2d::*, cumsum::*,
    embedding::*, experts::*, gated::*, kv_cache::*, matmul::*, max_pool::*, norm::*,
    paged_cache::*, quantized::*, reduce::*, rope::*, sample::*, scatter_rows::*, softmax::*,
    top_k::*, transpose::*,
};
use crate::table::Entry;

/// Every op under its name in the command, with the options that it starts from there. Being listed
/// also compiles its kernels in this crate. A program that does not use the list links only the
/// ops that it calls.
#[doc(hidden)]
pub static OPS: &[(&str, &dyn Entry)] = &[
    ("activation", &ActivationOptions::DEFAULT),
    ("add", &AddOptions::DEFAULT),
    ("argmax", &ReduceOptions::of(Kind::Argmax)),
    ("attention", &AttentionOptions::WITH_LSE),
    ("cast", &CastOptions::DEFAULT),
    ("combine_experts", &CombineExpertsOptions::DEFAULT),
    ("conv2d", &Conv2dOptions::DEFAULT),
    ("cumsum", &CumsumOptions::DEFAULT),
    ("divide", &DivideOptions::DEFAULT),
    ("embedding", &EmbeddingOptions::DEFAULT),
    ("embedding_quantized", &QuantizedEmbeddingOptions::DEFAULT),
    ("fold_batch_norm", &FoldBatchNormOptions::DEFAULT),
    ("gated", &GatedOptions::DEFAULT),
    ("group_by_expert", &GroupByExpertOptions::DEFAULT),
    ("grouped_matmul", &GroupedMatmulOptions::DEFAULT),
    ("layer_norm", &NormOptions::LAYER),
    ("log_softmax", &SoftmaxOptions::LOG),
    ("matmul", &MatmulOptions::DEFAULT),
    ("matmul_int8", &MatmulInt8Options::DEFAULT),
    ("matmul_quantized", &MatmulQuantizedOptions::DEFAULT),
    ("matmul_split_k", &SplitKOptions::DEFAULT),
    ("max_pool2d", &MaxPool2dOptions::DEFAULT),
    ("mean", &ReduceOptions::of(Kind::Mean)),
    ("merge_attention", &MergeAttentionOptions::DEFAULT),
    ("multiply", &MultiplyOptions::DEFAULT),
    ("pack_filters", &PackFiltersOptions::DEFAULT),
    ("pack_matrix", &PackMatrixOptions::DEFAULT),
    ("paged_attention", &PagedAttentionOptions::WITH_LSE),
    ("quantize", &QuantizeOptions::DEFAULT),
    ("quantize_weights", &Quantization::DEFAULT),
    ("reduce", &ReduceOptions::DEFAULT),
    ("rms_norm", &NormOptions::DEFAULT),
    ("rope", &RopeOptions::DEFAULT),
    ("sample", &SampleOptions::DEFAULT),
    ("scatter_rows", &ScatterRowsOptions::DEFAULT),
    ("softmax", &SoftmaxOptions::DEFAULT),
    ("subtract", &SubtractOptions::DEFAULT),
    ("swiglu", &SwiGluOptions::DEFAULT),
    ("top_k", &TopKOptions::DEFAULT),
    ("transpose", &TransposeOptions::DEFAULT),
];

/// What nearly every op's file needs.
mod prelude {
    pub use ndarray::{Array, Array4, DimMax, Dimension};
    pub use tilepipe_kernels::{self as kernels, Activation};
    pub use tilepipe_tile::{DType, Float, Result, TensorInfo, with_element};

    pub use crate::call::{
        Call, Index, Input, Inputs, Launcher, Operator, Port, PortKind, Tensors, check,
    };
}
