//! Estimates of where an op's time goes on an Atlas A2.
//!
//! Every time is an estimate from a model: nothing here has run on an NPU.

pub use tilepipe_cpu::profile::*;
use tilepipe_tile::{Chip, Kernel, Result};

use crate::call::{Launcher, Operator, Port, PortKind, Tensors, describe};
use crate::{Emulator, Op};

/// Estimates the time of `op` on an Atlas A2.
///
/// No arithmetic is done, so the inputs may be [`Placeholder`](crate::Placeholder)s. Their shapes
/// and strides count, and the values of `i32` and `i64` inputs. [`PortKind`] says what a
/// placeholder for indices, lengths or starts stands for; any other holds 0.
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
        self.emulator.profile(kernel, self.workload(&tensors))
    }
}

impl Profiler<'_> {
    fn workload<'t>(&self, tensors: &'t Tensors<'_>) -> Workload<'t> {
        let mut workload = Workload::from(&tensors.shapes());
        // Zeros would make attention skip every key, and a look-up find its one row in L2.
        for port in self.ports {
            if let Some(range) = port.range(tensors.inputs()) {
                let entries = tensors.inputs()[port.name].shape().last().copied();
                let (kind, entries) = (port.kind, entries.unwrap_or(1));
                let number = move |position| typical(kind, range.end, entries, position);
                workload = workload.assume(port.name, number);
            }
        }
        for operand in tensors.iter() {
            let name = operand.name().to_owned();
            workload = workload.strides(name.clone(), operand.strides());
            if let Some(values) = operand.values() {
                workload = workload.values_if_indices(name, values);
            }
        }
        workload
    }
}

/// What a placeholder holds at `position`, if its rows have `entries` numbers below `bound`.
fn typical(kind: PortKind, bound: usize, entries: usize, position: usize) -> i32 {
    let largest = bound.clamp(1, 1 << 31) - 1;
    let number = match kind {
        PortKind::Lengths(..) | PortKind::PagedLengths(..) => largest,
        PortKind::Starts(..) if entries > 1 => position % entries * largest / (entries - 1),
        _ => position % (largest + 1),
    };
    number as i32
}
