//! Running an op on two devices and comparing the results.

mod difference;
mod tolerance;

use std::fmt;

pub use difference::{Difference, Sample};
use tilepipe_tile::{Device, Error};
pub use tolerance::{Tolerance, Tolerances};

use crate::call::{Arrays, Op, run_on};

/// Runs `op` on both devices and compares every output, within the default [`Tolerance`].
///
/// A mismatch is an error, so `?` or `unwrap` fails a test with the number of wrong elements, the
/// first and the worst index, and both values. For your own kernel, see
/// [`KernelCall`](crate::KernelCall).
///
/// ```
/// # #[cfg(feature = "emulator")] {
/// use tilepipe::{Cpu, Emulator, ndarray::Array2};
///
/// let x = Array2::from_shape_fn((3, 100), |(row, col)| (row * col) as f32 / 64.0);
/// let report = tilepipe::compare(&tilepipe::softmax(&x), &Cpu::new(), &Emulator::new())?;
/// println!("{report}");
/// # }
/// # Ok::<(), tilepipe::compare::CompareError>(())
/// ```
pub fn compare(
    op: &(impl Op + ?Sized),
    reference: &impl Device,
    device: &impl Device,
) -> Result<Report, CompareError> {
    compare_within(op, reference, device, Tolerance::default())
}

/// [`compare`] with your own [`Tolerance`], or with [`Tolerances`] for each output.
pub fn compare_within(
    op: &(impl Op + ?Sized),
    reference: &impl Device,
    device: &impl Device,
    tolerances: impl Into<Tolerances>,
) -> Result<Report, CompareError> {
    let (expected, found) = (compute(op, reference)?, compute(op, device)?);
    let tolerances = tolerances.into();
    let outputs = Vec::from_iter(expected.iter().map(|(name, _)| name.to_owned()));
    if let Some(name) = (tolerances.exceptions.keys()).find(|name| !outputs.contains(name)) {
        let name = name.clone();
        return Err(CompareError::UnknownOutput { name, outputs });
    }
    let measure = |((name, expected), (_, found))| {
        Difference::of(name, &expected, &found, tolerances.of(name))
    };
    let report = Report {
        reference: reference.name().into(),
        device: device.name().into(),
        outputs: expected.iter().zip(found.iter()).map(measure).collect(),
    };
    if report.outputs.iter().all(Difference::is_within_tolerance) {
        Ok(report)
    } else {
        Err(CompareError::Mismatch(report))
    }
}

fn compute(op: &(impl Op + ?Sized), device: &impl Device) -> Result<Arrays, CompareError> {
    run_on(op, device).map_err(|error| CompareError::Run {
        device: device.name().into(),
        error,
    })
}

/// How far one device's outputs are from another's.
#[derive(Clone, Debug)]
pub struct Report {
    reference: String,
    device: String,
    outputs: Vec<Difference>,
}

impl Report {
    /// One entry for each output, in the op's order.
    pub fn outputs(&self) -> &[Difference] {
        &self.outputs
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} against {}", self.device, self.reference)?;
        (self.outputs.iter()).try_for_each(|output| write!(formatter, "\n  {output}"))
    }
}

/// Why [`compare`] failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum CompareError {
    /// A device refused the op or found a fault in its kernel.
    #[error("on {device}: {error}")]
    Run {
        /// The device's name.
        device: String,
        /// What it reported.
        error: Error,
    },
    /// A tolerance was given for an output that the op does not have.
    #[error("there is a tolerance for `{name}`, but the outputs are {outputs:?}")]
    UnknownOutput {
        /// The name that the tolerance was given under.
        name: String,
        /// The op's outputs.
        outputs: Vec<String>,
    },
    /// Both ran, and some elements differ by more than the tolerance.
    #[error("{0}")]
    Mismatch(Report),
}

/// The same as `Display`, so that `unwrap` and `?` in a test print the readable message.
impl fmt::Debug for CompareError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
