//! A tensor's bytes as they lie in device memory.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytemuck::checked::{CheckedBitPattern, from_bytes, try_pod_read_unaligned};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::ndarray::{ArrayViewD, ArrayViewMutD, Slice};
use tilepipe_tile::{AnyView, AnyViewMut, Argument, Element, Result, with_view};

use crate::ProjectError;
use crate::project::{JobLine, Parameter};

/// Fills the margins, and the gaps of a strided view. As a float of any width it is a NaN, so
/// reading it shows too.
const GUARD: u8 = 0xff;

/// A view keeps its own strides if its gaps at most quadruple it, or stay below this many elements.
const SMALL: usize = 1 << 16;

pub(super) struct Image<'a> {
    parameter: &'a Parameter,
    shape: Vec<usize>,
    layout: Layout,
    bytes: Vec<u8>,
}

/// Where a tensor's elements are stored. All numbers count elements.
struct Layout {
    /// The shape, with 1 for each axis that stays broadcast.
    lengths: Vec<usize>,
    strides: Vec<isize>,
    origin: usize,
    stored: usize,
}

impl<'a> Image<'a> {
    /// An output gets `margin` guard bytes on each side.
    pub(super) fn of(
        parameter: &'a Parameter,
        argument: &Argument<'_>,
        margin: usize,
    ) -> Result<Self> {
        let (view, dtype) = (argument.view(), parameter.dtype);
        let shape = view.shape().to_vec();
        let mut layout = Layout::of(&shape, view.strides(), parameter.is_last_axis_broadcast);
        if parameter.is_written {
            layout.origin += margin / dtype.size();
            layout.stored += 2 * margin / dtype.size();
        }
        let (mut bytes, size) = (Vec::new(), layout.stored.saturating_mul(dtype.size()));
        let unallocated = || ArgumentError::Allocation {
            name: parameter.name.clone(),
            shape: shape.clone(),
            dtype,
        };
        bytes.try_reserve_exact(size).map_err(|_| unallocated())?;
        bytes.resize(size, GUARD);
        with_view!(AnyView, view, view => layout.store(view, &mut bytes));
        Ok(Self {
            parameter,
            shape,
            layout,
            bytes,
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn job_line<'b>(&'b self, file: &'b str) -> JobLine<'b> {
        JobLine {
            is_output: self.parameter.is_written,
            dtype: self.parameter.dtype,
            file,
            stored: self.layout.stored,
            origin: self.layout.origin,
            shape: &self.shape,
            strides: &self.layout.strides,
        }
    }

    /// Takes an output's new bytes from `path`, and checks that its guards are intact.
    pub(super) fn read_back(&mut self, path: &Path) -> Result<(), ProjectError> {
        if !self.parameter.is_written {
            return Ok(());
        }
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut self.bytes));
        read.map_err(ProjectError::at(path))?;
        let Some(byte) = self.first_broken_guard() else {
            return Ok(());
        };
        let element = (byte / self.parameter.dtype.size()) as isize - self.layout.origin as isize;
        let report = format!(
            "the kernel wrote outside `{}`: {element} elements from its first, where the shape is \
             {:?} and the strides are {:?}",
            self.parameter.name, self.shape, self.layout.strides
        );
        Err(ProjectError::Fault { report })
    }

    fn first_broken_guard(&self) -> Option<usize> {
        let size = self.parameter.dtype.size();
        let mut starts: Vec<_> = self.layout.row_starts().map(|start| start * size).collect();
        starts.sort_unstable();
        let row = self.layout.lengths.last().unwrap_or(&1) * size;
        let gap_starts = [0]
            .into_iter()
            .chain(starts.iter().map(|start| start + row));
        let gap_ends = starts.iter().copied().chain([self.bytes.len()]);
        let mut gaps = gap_starts.zip(gap_ends).flat_map(|(start, end)| start..end);
        gaps.find(|&byte| self.bytes[byte] != GUARD)
    }

    pub(super) fn copy_into(&self, view: &mut AnyViewMut<'_>) {
        with_view!(AnyViewMut, view, view => self.layout.load(&self.bytes, view));
    }
}

impl Layout {
    /// The view's own layout where the chip can walk it, so that the kernel sees the strides that
    /// it would see in place. Otherwise a row-major one. Broadcast axes take no room in either.
    fn of(shape: &[usize], strides: &[isize], is_last_axis_broadcast: bool) -> Self {
        let is_last = |axis: usize| axis + 1 == shape.len();
        let is_broadcast = |axis: usize| {
            if is_last(axis) {
                is_last_axis_broadcast
            } else {
                strides[axis] == 0
            }
        };
        let stored_length = |axis: usize| match shape[axis] {
            1.. if is_broadcast(axis) => 1,
            length => length,
        };
        let lengths: Vec<_> = (0..shape.len()).map(stored_length).collect();
        let count: usize = lengths.iter().product();
        let own = Self::strided(lengths.clone(), strides.to_vec());
        let is_walkable = lengths.last() <= Some(&1) || strides.last() == Some(&1);
        if count > 0 && is_walkable && own.stored <= count.saturating_mul(4).max(SMALL) {
            return own;
        }
        let row_major = |axis: usize| match is_broadcast(axis) {
            true => 0,
            false => lengths[axis + 1..].iter().product::<usize>() as isize,
        };
        let strides = (0..shape.len()).map(row_major).collect();
        Self::strided(lengths, strides)
    }

    fn strided(lengths: Vec<usize>, strides: Vec<isize>) -> Self {
        let (mut origin, mut stored) = (0, 0);
        if !lengths.contains(&0) {
            stored = 1;
            for (&length, &stride) in lengths.iter().zip(&strides) {
                let reach = (length - 1) * stride.unsigned_abs();
                stored += reach;
                origin += if stride < 0 { reach } else { 0 };
            }
        }
        Self {
            lengths,
            strides,
            origin,
            stored,
        }
    }

    /// Where each row starts, in logical order. An empty tensor has no rows.
    fn row_starts(&self) -> impl Iterator<Item = usize> {
        let outer = &self.lengths[..self.lengths.len().saturating_sub(1)];
        let rows = match self.lengths.contains(&0) {
            true => 0,
            false => outer.iter().product(),
        };
        (0..rows).map(move |mut row: usize| {
            let mut start = self.origin as isize;
            for (length, stride) in outer.iter().zip(&self.strides).rev() {
                start += (row % length) as isize * stride;
                row /= length;
            }
            start as usize
        })
    }

    fn store<T: Element>(&self, view: ArrayViewD<'_, T>, bytes: &mut [u8]) {
        let view = view.slice_each_axis(|axis| Slice::from(..self.lengths[axis.axis.index()]));
        for (start, row) in self.row_starts().zip(view.rows()) {
            let slots = bytes[start * size_of::<T>()..].chunks_exact_mut(size_of::<T>());
            for (element, slot) in row.iter().zip(slots) {
                slot.copy_from_slice(bytemuck::bytes_of(element));
            }
        }
    }

    fn load<T: CheckedBitPattern>(&self, bytes: &[u8], view: &mut ArrayViewMutD<'_, T>) {
        for (start, mut row) in self.row_starts().zip(view.rows_mut()) {
            let slots = bytes[start * size_of::<T>()..].chunks_exact(size_of::<T>());
            for (element, slot) in row.iter_mut().zip(slots) {
                // Only `bool` has invalid bytes, and any byte but 0 means true.
                *element = try_pod_read_unaligned(slot).unwrap_or_else(|_| *from_bytes(&[1]));
            }
        }
    }
}
