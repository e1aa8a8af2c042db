//! The path from a builder to a launch.

use tilepipe_tile::{AnyView, AnyViewMut, Device, Kernel, Result, Shapes, TensorInfo};

use super::{Builtin, Destination, Operand, Outputs, Tensors, check};

/// An op with its inputs and options: what [`compare`](crate::compare()), `emit` and `profile` take.
///
/// Every builder of this crate is one. [`KernelCall`](crate::KernelCall) makes one of your own
/// kernel.
pub trait Op: Definition {
    /// Checks the arguments, and gives the names, element types and shapes of the outputs.
    fn output_shapes(&self) -> Result<Shapes> {
        Ok(checked_outputs(self)?.into_iter().collect())
    }
}

impl<O: Definition + ?Sized> Op for O {}

/// What an op's own file supplies.
pub trait Definition {
    /// [`Builtin`], except for a user's kernel.
    #[doc(hidden)]
    type Kernel: Kernel;

    /// Checks every argument and describes the outputs. No output is touched unless this passes.
    #[doc(hidden)]
    fn outputs(&self) -> Result<Vec<TensorInfo>>;

    /// Adds the inputs to `tensors`, which holds the outputs, arranges all as the kernel wants
    /// them, and names the kernel.
    #[doc(hidden)]
    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Self::Kernel>;

    /// What an in-out tensor holds before the launch.
    #[doc(hidden)]
    fn initial_values(&self, _output: &str) -> Option<Result<AnyView<'_>>> {
        None
    }
}

pub(crate) fn checked_outputs<O: Definition + ?Sized>(op: &O) -> Result<Vec<TensorInfo>> {
    let outputs = op.outputs()?;
    outputs.iter().try_for_each(check::size)?;
    Ok(outputs)
}

/// The kernel and the shapes that it would be launched on. Nothing is allocated.
pub(crate) fn describe<O: Definition + ?Sized>(op: &O) -> Result<(O::Kernel, Shapes)> {
    bind_without_outputs(op).map(|(kernel, tensors)| (kernel, tensors.shapes()))
}

/// The kernel and its tensors, of which the outputs have no elements.
pub(crate) fn bind_without_outputs<O: Definition + ?Sized>(
    op: &O,
) -> Result<(O::Kernel, Tensors<'_>)> {
    let mut tensors = Tensors::new();
    for output in checked_outputs(op)? {
        tensors.push(Operand::absent(&output));
    }
    Ok((op.bind(&mut tensors)?, tensors))
}

pub(crate) fn run_on<O: Definition, R: Outputs>(op: &O, device: &impl Device) -> Result<R> {
    let outputs = op.outputs()?;
    let mut arrays = R::allocate(&outputs)?;
    fill(op, &outputs, device, |take| arrays.views(take))?;
    Ok(arrays)
}

pub(crate) fn run_into<'a, O: Definition, R>(
    op: &'a O,
    device: &impl Device,
    destination: impl Destination<'a, R>,
) -> Result<()> {
    fill(op, &op.outputs()?, device, |take| {
        destination.into_views(take)
    })
}

/// Runs `op` into the views that `give` hands over, one for each of `outputs`.
pub(crate) fn fill<'a, O: Definition + ?Sized>(
    op: &'a O,
    outputs: &[TensorInfo],
    device: &impl Device,
    give: impl FnOnce(&mut dyn FnMut(AnyViewMut<'a>)),
) -> Result<()> {
    let (mut tensors, mut wanted) = (Tensors::new(), outputs.iter());
    give(&mut |view| {
        let output = wanted
            .next()
            .expect("the types allow one view for each output");
        tensors.push(Operand::output(output.shared_name(), view));
    });
    for (given, output) in tensors.iter().zip(outputs) {
        given.require_shape(output.shape())?;
    }
    if outputs.iter().all(|output| output.shape().contains(&0)) {
        return Ok(());
    }
    let kernel = op.bind(&mut tensors)?;
    launch(device, &kernel, tensors)
}

/// rustc lets other crates link to the instances of a generic function that is never inlined,
/// at every opt-level. So the statics below spare users from compiling the built-in kernels again.
#[inline(never)]
fn launch<D: Device, K: Kernel>(device: &D, kernel: &K, tensors: Tensors<'_>) -> Result<()> {
    tensors.launch(&mut |arguments| device.launch(kernel, arguments))
}

type Launch<D> = fn(&D, &Builtin, Tensors<'_>) -> Result<()>;

#[used]
static ON_CPU: Launch<crate::Cpu> = launch;
#[cfg(feature = "emulator")]
#[used]
static ON_EMULATOR: Launch<crate::Emulator> = launch;
#[cfg(feature = "ascendc")]
#[used]
static ON_ASCENDC: Launch<crate::AscendC> = launch;

/// Gives a builder `run`, `run_on` and `run_into`.
macro_rules! runnable {
    ([$($generics:tt)*] $op:ty => $outputs:ty) => {
        impl<$($generics)*> $op {
            /// Runs on the CPU, in the current rayon pool, and returns the result.
            pub fn run(&self) -> $crate::Result<$outputs> {
                self.run_on(&$crate::Cpu::new())
            }

            /// Runs on `device` and returns the result.
            pub fn run_on(&self, device: &impl $crate::Device) -> $crate::Result<$outputs> {
                $crate::call::run_on(self, device)
            }

            /// Runs on `device` and writes the result to `out`, which may have any strides. If an
            /// argument is refused, `out` is left as it was.
            pub fn run_into<'out>(
                &'out self,
                device: &impl $crate::Device,
                out: impl $crate::Destination<'out, $outputs>,
            ) -> $crate::Result<()> {
                $crate::call::run_into(self, device, out)
            }
        }
    };
}
pub(crate) use runnable;
