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
    Emitter { name: None, chip }.emit(op)
}

/// Like [`emit_for`], with the C++ symbols and the PyTorch op named after `name` instead of the
/// kernel. Projects of different names link into one program.
///
/// A name is a Python identifier in snake case, of at most 40 characters.
///
/// ```
/// use tilepipe::{Chip, Placeholder, f16};
///
/// let x = Placeholder::<f16, _>::new([64, 1000])?;
/// let project = tilepipe::emit_as(&tilepipe::softmax(&x), "softmax_f16", &Chip::atlas_a2())?;
/// assert!(project.file("launch.h").is_some_and(|text| text.contains("LaunchSoftmaxF16")));
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn emit_as<O: Op + ?Sized>(op: &O, name: &str, chip: &Chip) -> Result<Project> {
    let name = Some(name);
    Emitter { name, chip }.emit(op)
}

pub(crate) struct Emitter<'a> {
    name: Option<&'a str>,
    chip: &'a Chip,
}

impl Emitter<'_> {
    fn emit<O: Op + ?Sized>(&self, op: &O) -> Result<Project> {
        let options = op
            .parts()
            .0
            .options()
            .into_iter()
            .flat_map(|(options, _)| options);
        let record = |project: Project, (key, text)| project.with_metadata(key, text);
        Ok(options.fold(describe(op, self)?, record))
    }
}

impl Launcher for Emitter<'_> {
    type Output = Project;

    fn launch<K: Kernel>(&self, kernel: &K, tensors: Tensors<'_>) -> Result<Project> {
        let shapes = tensors.shapes();
        match self.name {
            Some(name) => tilepipe_ascendc::emit_as(kernel, name, self.chip, &shapes),
            None => tilepipe_ascendc::emit_for(kernel, self.chip, &shapes),
        }
    }
}
