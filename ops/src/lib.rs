//! Fused tensor ops on ndarray, from tile kernels that run on the CPU and are emitted as Ascend C.
//!
//! An op is a function that returns a builder. Set its options, then run it:
//!
//! ```
//! use tilepipe::ndarray::{Array4, Array5, Axis};
//! use tilepipe::{Causal, Cpu};
//!
//! // A fused projection, as [batch, token, q/k/v, head, element]. Views are read in place.
//! let fused = Array5::<f32>::ones((2, 100, 3, 4, 64));
//! let [q, k, v] = [0, 1, 2].map(|part| fused.index_axis(Axis(2), part).permuted_axes([0, 2, 1, 3]));
//! let op = tilepipe::attention(q, k, v).causal(Causal::BottomRight);
//!
//! assert_eq!(op.run()?.dim(), (2, 4, 100, 64));
//!
//! // Or choose the device, and fill your own array in the layout that the next layer wants.
//! let mut out = Array4::zeros((2, 100, 4, 64));
//! op.run_into(&Cpu::new(), out.view_mut().permuted_axes([0, 2, 1, 3]))?;
//! # Ok::<(), tilepipe::Error>(())
//! ```
//!
//! Inputs and outputs are `f32`, [`struct@f16`] or [`bf16`] and may have any strides. Sums and
//! statistics are f32. Ops run in the caller's rayon pool, and a bad argument gives an [`Error`]
//! with the names and numbers before any output is touched.
//!
//! # Ops
//!
//! | Kind | Functions |
//! |---|---|
//! | Attention | [`attention`], [`rope`], [`KvCache`] |
//! | Products | [`matmul`], [`matmul_mixed`], [`matmul_packed`], [`matmul_split_k`] |
//! | Images | [`conv2d`], [`conv2d_packed`], [`max_pool2d`], [`fold_batch_norm`] |
//! | Along an axis | [`softmax`], [`log_softmax`], [`layer_norm`], [`rms_norm`], [`reduce`], [`mean`], [`argmax`], [`cumsum`], [`top_k`] |
//! | Element-wise | [`add`], [`subtract`], [`multiply`], [`divide`], [`activation`], [`gated`], [`swiglu`], [`cast`], [`transpose`] |
//! | Look-up | [`embedding`], [`scatter_rows`] |
//! | Serving | [`PagedKvCache`], [`ragged_rope`], [`sample`] |
//!
//! # Devices and features
//!
//! | Device | Feature | What it does |
//! |---|---|---|
//! | [`Cpu`] | | Runs at full speed, with the instruction set chosen at run time. |
//! | `Emulator` | `emulator` | Runs under an Ascend chip's rules, and reports any that a kernel breaks. |
//! | `AscendC` | `ascendc` | Emits Ascend C, builds it with the system's C++ compiler against a model of the chip, and runs it. Nothing has been run on an NPU. |
//! | [`AnyDevice`] | | Is one of those, chosen at run time. |
//!
//! Both features are on by default. For the CPU alone, set `default-features = false`. The feature
//! `cli` builds the `tilepipe` command.
//!
//! The built-in kernels are compiled in this crate, and run about 100 times slower without
//! optimisation. To keep debug builds usable, add this to your `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package."*"]
//! opt-level = 2
//! ```
//!
//! # Your own kernels
//!
//! The language is in [`tile`], and [`prelude`] imports it. The ops above use nothing else: read
//! their source in [`kernels`]. [`KernelCall`] joins your kernel with its tensors, and the module
//! [`call`] makes it an op like ours. [`compare`](fn@compare) runs any op on two devices.
#![forbid(unsafe_code)]

pub mod call;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;
pub mod compare;
mod device;
#[cfg(feature = "ascendc")]
mod emit;
mod ops;
#[cfg(feature = "emulator")]
pub mod profile;
mod table;

pub use call::{
    Arrays, Call, Destination, Input, KernelCall, Op, Outputs, Placeholder, in_place, mixed,
};
pub use compare::{Tolerance, Tolerances, compare, compare_within};
pub use device::AnyDevice;
#[cfg(feature = "ascendc")]
pub use emit::{emit, emit_as, emit_for};
pub use ops::*;
#[cfg(feature = "emulator")]
pub use profile::{profile, profile_for};
#[cfg(feature = "ascendc")]
pub use tilepipe_ascendc::{self as ascendc, AscendC, Project};
#[cfg(feature = "emulator")]
pub use tilepipe_cpu::Emulator;
pub use tilepipe_cpu::{Cpu, Isa, IsaError, Tuner, Tuning};
pub use tilepipe_kernels as kernels;
pub use tilepipe_kernels::{Activation, Causal};
pub use tilepipe_tile as tile;
pub use tilepipe_tile::expr::Reduction;
pub use tilepipe_tile::{
    Arguments, Chip, DType, Device, Element, Error, Float, Result, Shapes, bf16, error, f16,
    prelude,
};
pub use {half, ndarray};

/// The listings in the manual are tests.
#[cfg(all(doctest, feature = "emulator", feature = "ascendc"))]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;

    #[doc = include_str!("../../docs/ascend-c.md")]
    struct AscendC;

    #[doc = include_str!("../../docs/attention.md")]
    struct Attention;

    #[doc = include_str!("../../docs/comparing-backends.md")]
    struct ComparingBackends;

    #[doc = include_str!("../../docs/experts.md")]
    struct Experts;

    #[doc = include_str!("../../docs/extending.md")]
    struct Extending;

    #[doc = include_str!("../../docs/integer-products.md")]
    struct IntegerProducts;

    #[doc = include_str!("../../docs/matrix-ops.md")]
    struct MatrixOps;

    #[doc = include_str!("../../docs/ops.md")]
    struct Ops;

    #[doc = include_str!("../../docs/profiling.md")]
    struct Profiling;

    #[doc = include_str!("../../docs/quantized.md")]
    struct Quantized;

    #[doc = include_str!("../../docs/row-ops.md")]
    struct RowOps;

    #[doc = include_str!("../../docs/running-on-an-npu.md")]
    struct RunningOnAnNpu;

    #[doc = include_str!("../../docs/serving.md")]
    struct Serving;

    #[doc = include_str!("../../docs/tutorial.md")]
    struct Tutorial;
}
