//! Estimates of where an op's time goes on an Atlas A2.
//!
//! Every time is an estimate from a model: nothing here has run on an NPU.

use ndarray::ArrayD;
pub use tilepipe_cpu::profile::*;
use tilepipe_tile::{AnyView, Chip, Kernel, Result};

use crate::call::{Launcher, Operator, Port, PortKind, Tensors, describe, without_repeats};
use crate::{Emulator, Op};

/// Estimates the time of `op` on an Atlas A2.
///
/// No arithmetic is done, so the inputs may be [`Placeholder`](crate::Placeholder)s. Their shapes
/// and strides count, and the values of `i32` and `i64` inputs. A placeholder for lengths stands for the whole
/// axis, and one for indices for the table's rows in turn; any other holds 0.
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
    let emulator = &Emulator::new().with_chip(chip.clone());
    let ports = O::Operator::INPUTS;
    describe(op, &Profiler { emulator, ports })
}

pub(crate) struct Profiler<'a> {
    emulator: &'a Emulator,
    ports: &'a [Port],
}

impl Launcher for Profiler<'_> {
    type Output = Profile;

    fn launch<K: Kernel>(&self, kernel: &K, tensors: Tensors<'_>) -> Result<Profile> {
        self.with_workload(&tensors, &|workload| {
            self.emulator.profile(kernel, workload)
        })
    }
}

impl Profiler<'_> {
    fn with_workload(
        &self,
        tensors: &Tensors<'_>,
        profile: &dyn Fn(Workload<'_>) -> Result<Profile>,
    ) -> Result<Profile> {
        let integers = tensors.iter().filter_map(|operand| {
            let values = operand.values()?;
            Some((operand, values.shape().to_vec(), stored_integers(values)?))
        });
        let integers: Vec<_> = integers.collect();
        let whole = (integers.iter())
            .filter_map(|(operand, shape, stored)| Some((operand, stored.broadcast(&shape[..])?)));
        let whole: Vec<_> = whole.collect();
        // An op that reshapes a strided input gives the kernel a copy.
        let reshaped = (whole.iter()).filter_map(|(operand, values)| {
            Some((operand, values.to_shape(operand.shape()).ok()?))
        });
        let reshaped: Vec<_> = reshaped.collect();
        let mut workload = Workload::from(&tensors.shapes());
        // Zeros would make attention skip every key, and a look-up find its one row in L2.
        for port in self.ports {
            let Some(range) = port.range(tensors.inputs()) else {
                continue;
            };
            let count = range.end.clamp(1, 1 << 31);
            workload = match port.kind {
                PortKind::Lengths(..) => workload.assume(port.name, move |_| (count - 1) as i32),
                _ => workload.assume(port.name, move |position| (position % count) as i32),
            };
        }
        for operand in tensors.iter() {
            workload = workload.strides(operand.name().to_owned(), operand.strides());
        }
        for (operand, values) in &reshaped {
            workload = workload.values(operand.name().to_owned(), values.view());
        }
        profile(workload)
    }
}

/// Indices or lengths as the clock takes them, with each broadcast axis cut to one element.
fn stored_integers(values: AnyView<'_>) -> Option<ArrayD<i32>> {
    let narrow = |value: i64| value.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    match values {
        AnyView::I32(values) => Some(without_repeats(values).to_owned()),
        AnyView::I64(values) => Some(without_repeats(values).mapv(narrow)),
        _ => None,
    }
}
