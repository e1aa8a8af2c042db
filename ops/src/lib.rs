//! Fused tensor ops from tile kernels that run on the CPU and are emitted as Ascend C.
