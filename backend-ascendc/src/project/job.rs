//! The job file, which tells a project's demo what to run on. `main.cpp` describes it.

use std::fmt;

use tilepipe_tile::{DType, Shapes, TensorInfo};

use super::Scalar;

/// One tensor of a job.
pub(crate) struct JobLine<'a> {
    pub(crate) is_output: bool,
    pub(crate) dtype: DType,
    pub(crate) file: &'a str,
    /// The elements that are stored.
    pub(crate) stored: usize,
    /// Which of them has index 0 on every axis.
    pub(crate) origin: usize,
    pub(crate) shape: &'a [usize],
    pub(crate) strides: &'a [isize],
}

impl fmt::Display for JobLine<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = if self.is_output { "out" } else { "in" };
        let [bytes, offset] =
            [self.stored, self.origin].map(|count| count.saturating_mul(self.dtype.size()));
        let (dtype, file, rank) = (self.dtype, self.file, self.shape.len());
        write!(formatter, "{role} {dtype} {file} {bytes} {offset} {rank} ")?;
        (self.shape.iter()).try_for_each(|length| write!(formatter, " {length}"))?;
        write!(formatter, " ")?;
        (self.strides.iter()).try_for_each(|stride| write!(formatter, " {stride}"))?;
        writeln!(formatter)
    }
}

/// The lines with which a job starts.
pub(crate) fn scalar_lines(scalars: &[Scalar]) -> String {
    let line = |Scalar { name, value, .. }: &Scalar| format!("= {value}  # {name:?}\n");
    scalars.iter().map(line).collect()
}

/// A job on row-major tensors of these shapes, filled with a pattern.
pub(super) fn demo(shapes: &Shapes, scalars: &[Scalar]) -> String {
    let heading = "# role type file bytes offset rank  shape  strides\n".to_owned();
    let lines = shapes.tensors().iter().map(demo_line);
    [scalar_lines(scalars), heading]
        .into_iter()
        .chain(lines)
        .collect()
}

fn demo_line(tensor: &TensorInfo) -> String {
    let shape = tensor.shape();
    let (mut strides, mut stored) = (vec![0; shape.len()], 1_usize);
    let walked = shape.len() - usize::from(tensor.is_last_axis_broadcast());
    for axis in (0..walked).rev() {
        strides[axis] = isize::try_from(stored).unwrap_or(isize::MAX);
        stored = stored.saturating_mul(shape[axis]);
    }
    let line = JobLine {
        is_output: tensor.is_writable(),
        dtype: tensor.dtype(),
        file: "-",
        stored,
        origin: 0,
        shape,
        strides: &strides,
    };
    line.to_string()
}
