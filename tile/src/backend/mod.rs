//! What a backend implements. Kernel authors need only the name [`Backend`].
//!
//! The traits here are small and untyped. Positions, sides and the queue typestate are checked by
//! the compiler above them, and the queue rules that types cannot see by one shared ledger, so a
//! backend only ever receives legal sequences. It checks what depends on run-time numbers: bounds
//! and shapes.
//!
//! A [`Device`](crate::Device) gives [`run`] a [`Host`], which runs each phase's body on its cores.

mod host;
mod lines;
mod quantized;
mod raw;
mod scalar;
mod statement;
mod units;
mod windows;

pub use host::{Host, KernelOn, LaunchScalar, Phase, Requirement, Role, run};
pub use lines::{LineOperation, LineStatement};
pub use quantized::QuantizedProduct;
pub use raw::{
    Base, BufferId, BufferInfo, IndexList, Matrix, Misfit, Operand, RawView, Region, Stack,
    TensorId, TileId,
};
pub use scalar::{Operation, Scalar};
pub use statement::{Input, Operands, Sink, SmallProducts, Spread, Statement, Tagged};
pub use units::{
    Backend, Copies, CubeUnit, Identity, Product, Queues, Scaling, Spmd, Step, Transfer, VectorUnit,
};
pub use windows::{ImageLayout, Slide, WindowOperation, WindowStatement};
