//! Estimates of where an op's time goes on an Atlas A2.
//!
//! Every time is an estimate from a model: nothing here has run on an NPU.

pub use tilepipe_cpu::profile::*;
use tilepipe_tile::{AnyView, Chip, Kernel, Result, Shapes};

use crate::call::{Builtin, Operand, bind_without_outputs};
use crate::{Emulator, Op};

/// Estimates the time of `op` on an Atlas A2.
///
/// No arithmetic is done, so the inputs may be [`Placeholder`](crate::Placeholder)s. Their shapes
/// and strides count, and the values of `i32` inputs. A placeholder for `kv_lens` stands for all
/// the keys, and one for `indices` or `positions` for the table's rows in turn; any other holds 0.
///
/// ```
/// use tilepipe::{Placeholder, f16};
///
/// let x = Placeholder::<f16, _>::new([4096, 4096])?;
/// let profile = tilepipe::profile(&tilepipe::add(&x, &x))?;
/// assert!(profile.verdict().contains("HBM"));
/// println!("{profile}");
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn profile<O: Op + ?Sized>(op: &O) -> Result<Profile> {
    profile_for(op, &Chip::atlas_a2())
}

/// Like [`profile`](fn@profile), for an Atlas A2 with another number of cores.
pub fn profile_for<O: Op + ?Sized>(op: &O, chip: &Chip) -> Result<Profile> {
    let (kernel, tensors) = bind_without_outputs(op)?;
    profile_kernel(
        &kernel,
        &Emulator::new().with_chip(chip.clone()),
        &tensors.shapes(),
        tensors.iter().as_slice(),
    )
}

/// Never inlined, so that users' crates link to the instance for the built-in kernels.
#[inline(never)]
fn profile_kernel<K: Kernel>(
    kernel: &K,
    emulator: &Emulator,
    shapes: &Shapes,
    operands: &[Operand<'_>],
) -> Result<Profile> {
    let integers = operands.iter().map(|operand| match operand.values() {
        Some(AnyView::I32(values)) => Some(values),
        _ => None,
    });
    let integers: Vec<_> = integers.collect();
    // An op that reshapes a strided input gives the kernel a copy.
    let reshaped = (operands.iter().zip(&integers))
        .map(|(operand, values)| values.as_ref()?.to_shape(operand.shape()).ok());
    let reshaped: Vec<_> = reshaped.collect();
    let mut workload = with_typical_numbers(kernel.name(), shapes);
    for (operand, values) in operands.iter().zip(&reshaped) {
        let name = operand.name().to_owned();
        workload = workload.strides(name.clone(), operand.strides());
        if let Some(values) = values {
            workload = workload.values(name, values.view());
        }
    }
    emulator.profile(kernel, workload)
}

#[used]
static BUILTIN: fn(&Builtin, &Emulator, &Shapes, &[Operand<'_>]) -> Result<Profile> =
    profile_kernel;

/// Zeros would make attention skip every key, and a look-up find its one row in L2.
fn with_typical_numbers<'a>(kernel: &str, shapes: &Shapes) -> Workload<'a> {
    let workload = Workload::from(shapes);
    let (numbers, table) = match kernel {
        "attention" => ("kv_lens", "k"),
        "embedding" => ("indices", "table"),
        "rope" => ("positions", "cos"),
        _ => return workload,
    };
    let Some(table) = shapes.find(numbers).and(shapes.find(table)) else {
        return workload;
    };
    let rows = table.matrix()[0].min(i32::MAX as usize);
    match numbers {
        "kv_lens" => workload.assume(numbers, move |_| rows as i32),
        _ => workload.assume(numbers, move |position| (position % rows.max(1)) as i32),
    }
}
