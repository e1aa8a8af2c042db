//! An op as an Ascend C project.

use tilepipe_ascendc::Project;
use tilepipe_tile::{Chip, Kernel, Result, Shapes};

use crate::Op;
use crate::call::{Builtin, describe};

/// Emits `op` as a project for an Atlas A2.
///
/// Only the shapes of the inputs matter, so they may be [`Placeholder`](crate::Placeholder)s. The
/// project serves other batch sizes and lengths too.
///
/// ```
/// use tilepipe::ndarray::Array2;
///
/// let x = Array2::<f32>::zeros((64, 1000));
/// let project = tilepipe::emit(&tilepipe::add(&x, &x))?;
/// assert!(project.kernel_source().contains("class KernelAdd"));
/// # let folder = tempfile::tempdir()?;
/// project.write(&folder)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn emit<O: Op + ?Sized>(op: &O) -> Result<Project> {
    emit_for(op, &Chip::atlas_a2())
}

/// Like [`emit`], for an Atlas A2 with another number of cores. Any other chip is refused.
pub fn emit_for<O: Op + ?Sized>(op: &O, chip: &Chip) -> Result<Project> {
    let (kernel, shapes) = describe(op)?;
    emit_kernel(&kernel, chip, &shapes)
}

/// Never inlined, so that users' crates link to the instance for the built-in kernels.
#[inline(never)]
fn emit_kernel<K: Kernel>(kernel: &K, chip: &Chip, shapes: &Shapes) -> Result<Project> {
    tilepipe_ascendc::emit_for(kernel, chip, shapes)
}

#[used]
static BUILTIN: fn(&Builtin, &Chip, &Shapes) -> Result<Project> = emit_kernel;
