//! Every built-in kernel as one type, so that all are compiled here and not in the user's crate.

#[allow(clippy::wildcard_imports, reason = "the list below names every kernel")]
use tilepipe_kernels::*;
use tilepipe_tile::{Backend, Chip, Kernel, KernelType, Pipe, Result, Shapes, bf16, f16};

macro_rules! builtins {
    ($($variant:ident($kernel:ty),)*) => {
        /// One of the built-in kernels, with its element types and options.
        pub enum Builtin {
            $($variant($kernel),)*
        }

        /// The plan of a [`Builtin`].
        pub enum Plan {
            $($variant(<$kernel as Kernel>::Plan),)*
        }

        $(impl From<$kernel> for Builtin {
            fn from(kernel: $kernel) -> Self {
                Self::$variant(kernel)
            }
        })*

        impl Kernel for Builtin {
            type Plan = Plan;

            fn name(&self) -> &str {
                match self {
                    $(Self::$variant(kernel) => kernel.name(),)*
                }
            }

            fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<Plan> {
                match self {
                    $(Self::$variant(kernel) => kernel.plan(chip, shapes).map(Plan::$variant),)*
                }
            }

            fn run<B: Backend>(&self, plan: &Plan, pipe: &Pipe<'_, B>) -> Result<()> {
                match (self, plan) {
                    $((Self::$variant(kernel), Plan::$variant(plan)) => kernel.run(plan, pipe),)*
                    _ => unreachable!("a device runs a kernel with that kernel's own plan"),
                }
            }

            fn kernel_type(&self) -> Option<KernelType> {
                match self {
                    $(Self::$variant(kernel) => kernel.kernel_type(),)*
                }
            }
        }
    };
}

builtins! {
    ActivateF32(Activate<f32>),
    ActivateF16(Activate<f16>),
    ActivateBf16(Activate<bf16>),

    AddF32(Add<f32>),
    AddF16(Add<f16>),
    AddBf16(Add<bf16>),

    AttentionF32(Attention<f32>),
    AttentionF16(Attention<f16>),
    AttentionBf16(Attention<bf16>),

    Conv2dF32(Conv2d<f32>),
    Conv2dF16(Conv2d<f16>),
    Conv2dBf16(Conv2d<bf16>),

    FoldBatchNormF32(FoldBatchNorm<f32>),
    FoldBatchNormF16(FoldBatchNorm<f16>),
    FoldBatchNormBf16(FoldBatchNorm<bf16>),

    MatmulF32(Matmul<f32>),
    MatmulF16(Matmul<f16>),
    MatmulBf16(Matmul<bf16>),
    MatmulF32F16(Matmul<f32, f16>),
    MatmulF32Bf16(Matmul<f32, bf16>),

    MaxPool2dF32(MaxPool2d<f32>),
    MaxPool2dF16(MaxPool2d<f16>),
    MaxPool2dBf16(MaxPool2d<bf16>),

    PackFiltersF32(PackFilters<f32>),
    PackFiltersF16(PackFilters<f16>),
    PackFiltersBf16(PackFilters<bf16>),

    PackPanelsF32(PackPanels<f32>),
    PackPanelsF16(PackPanels<f16>),
    PackPanelsBf16(PackPanels<bf16>),

    SplitKMatmulF32(SplitKMatmul<f32>),
    SplitKMatmulF16(SplitKMatmul<f16>),
    SplitKMatmulBf16(SplitKMatmul<bf16>),
    ArgmaxF32(Argmax<f32>),
    ArgmaxF16(Argmax<f16>),
    ArgmaxBf16(Argmax<bf16>),

    EmbeddingF32(Embedding<f32>),
    EmbeddingF16(Embedding<f16>),
    EmbeddingBf16(Embedding<bf16>),

    MultiplyF32(Multiply<f32>),
    MultiplyF16(Multiply<f16>),
    MultiplyBf16(Multiply<bf16>),

    NormF32(Norm<f32>),
    NormF16(Norm<f16>),
    NormBf16(Norm<bf16>),

    ReduceF32(Reduce<f32>),
    ReduceF16(Reduce<f16>),
    ReduceBf16(Reduce<bf16>),

    RopeF32(Rope<f32>),
    RopeF16(Rope<f16>),
    RopeBf16(Rope<bf16>),

    SwiGluF32(SwiGlu<f32>),
    SwiGluF16(SwiGlu<f16>),
    SwiGluBf16(SwiGlu<bf16>),

    CastF32F32(Cast<f32, f32>),
    CastF32F16(Cast<f32, f16>),
    CastF32Bf16(Cast<f32, bf16>),
    CastF16F32(Cast<f16, f32>),
    CastF16F16(Cast<f16, f16>),
    CastF16Bf16(Cast<f16, bf16>),
    CastBf16F32(Cast<bf16, f32>),
    CastBf16F16(Cast<bf16, f16>),
    CastBf16Bf16(Cast<bf16, bf16>),

    SoftmaxF32(Softmax<f32>),
    SoftmaxF16(Softmax<f16>),
    SoftmaxBf16(Softmax<bf16>),
}

/// The [`Builtin`] made by `$kernel`, in which `$F` stands for the float type of `$dtype`.
macro_rules! for_float {
    ($dtype:expr, $F:ident => $kernel:expr) => {
        $crate::call::with_element!($dtype, $F: Float => $crate::call::Builtin::from($kernel))
    };
}
pub(crate) use for_float;
