//! The host side of a backend.

use std::ops::Range;

use super::{BufferInfo, Scalar, TensorId};
use crate::error::ArgumentError;
use crate::expr::Comparison;
use crate::side::SideKind;
use crate::{
    Backend, Chip, DType, Int, Kernel, KernelType, Name, Pipe, Result, RuntimeBool, Shapes, Site,
};

/// How a kernel uses one of the caller's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// It only reads.
    Input,
    /// It writes every element, and reads none.
    Output,
    /// It reads and writes.
    InOut,
}

/// A condition that must hold: on shapes before a launch, or on what a core has read.
#[derive(Clone, Debug)]
pub struct Requirement<I> {
    /// The kernel's line.
    pub site: Site,
    /// Words for the value, or the name of the tensor if there is an `axis`.
    pub what: Name,
    /// The axis whose length the value is.
    pub axis: Option<usize>,
    /// The value in question.
    pub found: I,
    /// How it must compare with `wanted`.
    pub comparison: Comparison,
    /// What it is compared with.
    pub wanted: I,
}

impl<I> Requirement<I> {
    /// Words for [`found`](Self::found).
    pub fn subject(&self) -> String {
        match self.axis {
            Some(axis) => format!("axis {axis} of `{}`", self.what),
            None => self.what.to_string(),
        }
    }

    /// Words for [`comparison`](Self::comparison), such as "at most".
    pub fn relation(&self) -> &'static str {
        crate::error::words(self.comparison)
    }

    /// The verdict for known values of `found` and `wanted`.
    pub fn check(&self, found: i64, wanted: i64) -> Result<()> {
        let comparison = self.comparison;
        if comparison.holds(found, wanted) {
            return Ok(());
        }
        Err(ArgumentError::Requirement {
            what: self.subject(),
            found,
            comparison,
            wanted,
        }
        .into())
    }
}

/// A number that is given at launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchScalar {
    /// The author's name for it.
    pub name: &'static str,
    /// Whether it is an `f32`, and not an `i32`.
    pub is_float: bool,
    /// Its value in this launch.
    pub bits: i32,
}

/// Text that reads back as the same number.
impl std::fmt::Display for LaunchScalar {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.is_float {
            true => write!(formatter, "{:?}", f32::from_bits(self.bits.cast_unsigned())),
            false => write!(formatter, "{}", self.bits),
        }
    }
}

/// One phase of a kernel. Every core finishes it before any starts the next.
#[derive(Clone, Copy, Debug)]
pub struct Phase<'a, I> {
    /// The kernel's line.
    pub site: Site,
    /// The kind of core that a block is.
    pub side: SideKind,
    /// The number of blocks: never more than the chip has, and maybe below 1.
    pub blocks: I,
    /// The blocks that the chip has for each of its cube cores.
    pub blocks_per_cube_core: usize,
    /// The vector cores in each block of a mixed phase.
    pub sub_cores: usize,
    /// Every queue and scratch tile declared so far.
    pub buffers: &'a [BufferInfo],
}

/// Holds a launch's tensors and runs its phases on cores of type `B`.
pub trait Host<B: Backend> {
    /// The length of one axis of one of the caller's tensors.
    fn extent(&self, tensor: TensorId, axis: usize) -> B::Int;

    /// The elements from one index of that axis to the next.
    fn stride(&self, tensor: TensorId, axis: usize) -> B::Int;

    /// 1 if the elements along these axes, which are the last, follow each other in memory.
    fn is_contiguous(&self, tensor: TensorId, axes: Range<usize>) -> B::Int {
        let (mut run, mut holds) = (Int::<B>::from(1), RuntimeBool::from(true));
        for axis in axes.rev() {
            let [len, stride] =
                [self.extent(tensor, axis), self.stride(tensor, axis)].map(Int::<B>);
            (run, holds) = (run * len, holds & (len.le(1) | stride.equals(run)));
        }
        (holds | run.equals(0)).0
    }

    /// The kernel declares one of the caller's tensors.
    fn bind(&self, site: Site, tensor: TensorId, role: Role);

    /// Provides a row-major tensor for this launch, with the next unused id.
    fn workspace(&self, site: Site, name: &str, dtype: DType, shape: &[B::Int])
    -> Result<TensorId>;

    /// Refuses the launch, now or when it happens, unless the requirement holds.
    fn require(&self, requirement: Requirement<B::Int>) -> Result<()>;

    /// Calls `body` once for each block, or once in all to record it.
    fn phase(
        &self,
        phase: &Phase<'_, B::Int>,
        body: &(dyn Fn(&B) -> Result<()> + Sync),
    ) -> Result<()>;

    /// The kernel declares a number that is given at launch. Returns its bits.
    fn scalar(&self, scalar: LaunchScalar) -> B::Int {
        B::Int::constant(scalar.bits.into())
    }

    /// The author names a value of the schedule.
    fn named(&self, _name: &str, value: B::Int) -> B::Int {
        value
    }
}

/// A [`Kernel`] as the backend `B` runs it. Code that takes `&dyn KernelOn<B>` is compiled once, and
/// not again for every kernel.
pub trait KernelOn<B: Backend> {
    /// [`Kernel::name`].
    fn kernel_name(&self) -> &str;

    /// [`Kernel::kernel_type`].
    fn stated_type(&self) -> Option<KernelType>;

    /// [`Kernel::plan`], and then [`Kernel::run`].
    fn plan_and_run(&self, shapes: &Shapes, pipe: &Pipe<'_, B>) -> Result<()>;
}

impl<K: Kernel, B: Backend> KernelOn<B> for K {
    fn kernel_name(&self) -> &str {
        self.name()
    }

    fn stated_type(&self) -> Option<KernelType> {
        self.kernel_type()
    }

    // Other crates can link to an instance that is never inlined, so they need not compile it again.
    #[inline(never)]
    fn plan_and_run(&self, shapes: &Shapes, pipe: &Pipe<'_, B>) -> Result<()> {
        self.run(&self.plan(pipe.chip(), shapes)?, pipe)
    }
}

/// Plans `kernel` for `chip` and `shapes`, and runs it on `host`.
pub fn run<B: Backend>(
    kernel: &dyn KernelOn<B>,
    chip: &Chip,
    shapes: &Shapes,
    host: &dyn Host<B>,
) -> Result<()> {
    let attempt = || {
        refuse_duplicates(shapes)?;
        let pipe = Pipe::new(host, chip, shapes, kernel.stated_type());
        kernel.plan_and_run(shapes, &pipe)?;
        match pipe.unused_tensor() {
            Some(name) => Err(ArgumentError::Unused {
                tensor: name.into(),
            }
            .into()),
            None => Ok(()),
        }
    };
    attempt().map_err(|error: crate::Error| error.in_kernel(kernel.kernel_name()))
}

fn refuse_duplicates(shapes: &Shapes) -> Result<()> {
    for (index, tensor) in shapes.tensors().iter().enumerate() {
        if shapes.position(tensor.name())? != index {
            return Err(ArgumentError::Duplicate {
                tensor: tensor.name().into(),
            }
            .into());
        }
    }
    Ok(())
}
