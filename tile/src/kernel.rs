//! Kernels, and the devices that launch them.

use std::collections::BTreeMap;

use crate::{Arguments, Backend, Chip, KernelType, Pipe, Result, Shapes};

/// A tile kernel: its tiling and its body. See the [crate] page for a whole one.
pub trait Kernel: Sync {
    /// Tile sizes and other choices that are fixed before anything runs.
    type Plan: Sync;

    /// The name in messages and in emitted source.
    fn name(&self) -> &str;

    /// Chooses the plan for `chip`.
    ///
    /// `shapes` are typical ones: emitted source is run on others too. So let them guide speed
    /// only, and state what the plan really depends on with [`Pipe::require`].
    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<Self::Plan>;

    /// Declares tensors and queues, works out the schedule, and runs the phases.
    ///
    /// Arithmetic outside the phases is the schedule. It becomes the host function of emitted
    /// source, and its results reach the cores as tiling data.
    fn run<B: Backend>(&self, plan: &Self::Plan, pipe: &Pipe<'_, B>) -> Result<()>;

    /// States the kernel type. By default it follows from the phases and sections.
    fn kernel_type(&self) -> Option<KernelType> {
        None
    }
}

/// Something that runs kernels on ndarray views.
pub trait Device {
    /// A short name for messages, such as `cpu`.
    fn name(&self) -> &str;

    /// The chip that kernels are planned for.
    fn chip(&self) -> &Chip;

    /// Plans `kernel` and runs it to completion. After a fault the outputs may be partly written.
    fn launch<K: Kernel>(&self, kernel: &K, arguments: Arguments<'_>) -> Result<()>;

    /// If this device runs a stored project: the name of its kernel.
    #[doc(hidden)]
    fn stored_kernel(&self) -> Option<&str> {
        None
    }

    /// If this device runs a stored project: the same device, told what `compare` makes of the
    /// project's notes. That is `None` if they record no options, and otherwise whether those are
    /// the caller's, with the difference in words if they are not.
    #[doc(hidden)]
    fn comparing_options(
        &self,
        _compare: impl FnOnce(&BTreeMap<String, String>) -> Option<Result<(), String>>,
    ) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }
}
