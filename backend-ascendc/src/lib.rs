//! Prints tilepipe kernels as Ascend C, builds them and runs them.
//!
//! [`emit`] turns a kernel into a [`Project`] for CANN. [`AscendC`] is a device that emits each
//! kernel it is given, builds it and runs it: under a strict model of the chip, which needs only a
//! C++ compiler, or on an NPU. Nothing here has run on an NPU yet.
//!
//! ```
//! use tilepipe_ascendc::{AscendC, emit};
//! use tilepipe_kernels::Add;
//! use tilepipe_tile::ndarray::Array2;
//! use tilepipe_tile::{Arguments, Device};
//!
//! let (x, mut out) = (Array2::<f32>::ones((3, 5)), Array2::<f32>::zeros((3, 5)));
//! let arguments = Arguments::new()
//!     .input("a", x.view())
//!     .input("b", x.view())
//!     .output("out", out.view_mut());
//!
//! let project = emit(&Add::<f32>::new(), &arguments.shapes())?;
//! assert!(project.kernel_source().contains("class KernelAdd"));
//!
//! AscendC::host_model().launch(&Add::<f32>::new(), arguments)?;
//! assert_eq!(out, &x + &x);
//! # Ok::<(), tilepipe_tile::Error>(())
//! ```
#![forbid(unsafe_code)]

mod cube;
mod device;
mod error;
mod printer;
mod project;
pub mod toolchain;

pub use device::AscendC;
pub use error::ProjectError;
pub use project::{Project, emit, emit_as, emit_for};
