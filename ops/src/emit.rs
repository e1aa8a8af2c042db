//! An op as an Ascend C project.

use tilepipe_ascendc::Project;
use tilepipe_tile::{Chip, Kernel, Result};

use crate::Op;
use crate::call::{Launcher, Operator, Tensors, describe};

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
    let options = op
        .parts()
        .0
        .options()
        .into_iter()
        .flat_map(|(options, _)| options);
    let record = |project: Project, (key, text)| project.with_metadata(key, text);
    Ok(options.fold(describe(op, &Emitter(chip))?, record))
}

pub(crate) struct Emitter<'a>(&'a Chip);

impl Launcher for Emitter<'_> {
    type Output = Project;

    fn launch<K: Kernel>(&self, kernel: &K, tensors: Tensors<'_>) -> Result<Project> {
        tilepipe_ascendc::emit_for(kernel, self.0, &tensors.shapes())
    }
}
