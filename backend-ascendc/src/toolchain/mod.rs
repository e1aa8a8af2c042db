//! Builds Ascend C sources into a program and runs it.
//!
//! [`Toolchain::host_model`] needs only a C++17 compiler: the program links against a strict model
//! of an Atlas A2, which ships inside this crate. [`Toolchain::cann`] gives the same sources to the
//! vendor's compiler.
//!
//! ```
//! use tilepipe_ascendc::toolchain::{Sources, Toolchain};
//!
//! let sources = Sources::new().file(
//!     "kernel.asc",
//!     r#"
//!     #include "kernel_operator.h"
//!     __global__ __vector__ void greet() { printf("%d ", int(AscendC::GetBlockIdx())); }
//!     int main() { greet<<<3, 0, nullptr>>>(); }
//!     "#,
//! );
//! let program = Toolchain::host_model()?.build(&sources)?;
//! assert_eq!(program.run::<&str>([])?.stdout(), "0 1 2 ");
//! # Ok::<(), tilepipe_ascendc::toolchain::ToolchainError>(())
//! ```

mod build;
mod cache;
mod calls;
mod cmake;
mod compiler;
mod error;
mod program;
mod rewrite;
mod sources;
mod tokens;

pub use build::{ModelObjects, Toolchain};
pub use cmake::RunMode;
pub use error::ToolchainError;
pub use program::{Output, Program};
pub use sources::Sources;
pub(crate) use sources::mentions;
pub(crate) use tokens::tokenize;
