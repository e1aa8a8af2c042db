//! Copying each window into one pixel: im2col.

use std::ops::Range;

use tilepipe_tile::{DType, ImageLayout};

use super::Image;
use crate::matrix::{Matrix, copy};
use crate::pool::CACHE_LINE;
use crate::simd::{Isa, Simd, Task};

/// Windows that are copied together, while their patches stay in the first-level cache.
const WINDOWS: usize = 16;

/// Fewer windows in a row than this do not repay a loop for each tap.
const FEW_WINDOWS: usize = 32;

/// The windows of an image, and where they go.
pub struct Unfold {
    pub image: Image,
    /// `taps · channels × windows`, in the image's layout and type.
    pub patches: Matrix,
    /// Whether the taps of a channel are adjacent, and not the channels of a tap.
    pub is_by_channel: bool,
}

impl Unfold {
    /// # Safety
    ///
    /// The shapes agree with the windows. The image is readable, and the patches are writable, not
    /// empty, and do not overlap it.
    pub unsafe fn compute(&self, isa: Isa) {
        isa.dispatch(Copying(self, isa));
    }

    /// Whether the windows meet no padding, and lie so far apart that a loop for each tap would
    /// gather single elements.
    #[inline(always)]
    fn are_patches(&self) -> bool {
        let axes @ [_, across] = self.image.axes;
        let has_padding = axes
            .iter()
            .any(|axis| axis.interior() != (0..axis.positions));
        let are_sparse = across.stride >= across.taps || across.positions < FEW_WINDOWS;
        !has_padding && are_sparse && across.stride.min(across.taps) >= 4
    }

    /// The rows of the patches from one tap to the next, and from one channel to the next.
    #[inline(always)]
    fn steps(&self) -> [usize; 2] {
        let [down, across] = self.image.axes;
        match self.is_by_channel {
            true => [1, down.taps * across.taps],
            false => [self.image.matrix.rows, 1],
        }
    }

    /// For windows that meet no padding. A row of the image is then a matrix of windows by taps,
    /// whose transpose is part of the patches.
    #[inline(always)]
    unsafe fn transpose_rows<S: Simd>(&self, simd: S, isa: Isa) {
        let (image, patches, [per_tap, per_channel]) = (self.image, self.patches, self.steps());
        let [down, across] = image.axes;
        let ahead =
            (image.pitch.wrapping_mul(down.dilation)).wrapping_mul(2 * patches.dtype.size());
        for channel in 0..image.matrix.rows {
            for tap_row in 0..down.taps {
                for row in 0..down.positions {
                    let first = tap_row * across.taps * per_tap + channel * per_channel;
                    let to = Matrix {
                        pointer: patches.at(first, row * across.positions),
                        rows: across.taps,
                        cols: across.positions,
                        row_stride: patches.row_stride * per_tap as isize,
                        ..patches
                    };
                    let from = Matrix {
                        pointer: image.sample(channel, [row, 0], [tap_row, 0]),
                        row_stride: across.dilation as isize,
                        col_stride: across.stride as isize,
                        ..to
                    };
                    // Only a few loads fit in flight behind a transpose, and each would wait for memory.
                    let below = from.pointer.wrapping_add(ahead);
                    for line in (0..across.inputs.min(from.rows * from.cols) * from.dtype.size())
                        .step_by(CACHE_LINE)
                    {
                        simd.prefetch(below.wrapping_add(line));
                    }
                    // SAFETY: the terms of `compute`, and all these taps fall on the image.
                    unsafe { copy(isa, to, from) };
                }
            }
        }
    }
}

/// Made only on the terms of [`Unfold::compute`].
struct Copying<'a>(&'a Unfold, Isa);

impl Task for Copying<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Unfold { image, patches, .. } = *self.0;
        // SAFETY: the terms on which this task is made. Floats have 2 or 4 bytes.
        unsafe {
            match (image.layout, patches.dtype.size()) {
                (ImageLayout::Nhwc, _) => copy_pixels::<S>(image, patches),
                _ if self.0.are_patches() => self.0.transpose_rows(simd, self.1),
                (ImageLayout::Nchw, 2) => copy_planes::<S, u16>(simd, self.0),
                (ImageLayout::Nchw, _) => copy_planes::<S, u32>(simd, self.0),
            }
        }
    }
}

/// One window after another, in runs of channels.
#[inline(always)]
unsafe fn copy_pixels<S: Simd>(image: Image, patches: Matrix) {
    let ([down, across], size) = (image.axes, patches.dtype.size());
    let bytes = image.matrix.rows * size;
    let pixel = image.matrix.col_stride.wrapping_mul(size as isize);
    let to_next_tap = pixel.wrapping_mul(across.dilation as isize);
    let to_next_row = pixel.wrapping_mul(image.pitch.wrapping_mul(down.dilation) as isize);
    let to_next_window = pixel.wrapping_mul(across.stride as isize);
    let interior = across.interior();
    for row in 0..down.positions {
        let (tap_rows, mut col) = (down.taps_inside(row), 0);
        while col < across.positions {
            let (count, tap_cols) = match interior.contains(&col) {
                true => ((interior.end - col).min(WINDOWS), 0..across.taps),
                false => (1, across.taps_inside(col)),
            };
            let (runs, run) = match to_next_tap == bytes as isize {
                true => (tap_cols.len().min(1), tap_cols.len() * bytes),
                false => (tap_cols.len(), bytes),
            };
            let patch = |index| {
                patches
                    .at(0, row * across.positions + col + index)
                    .cast_mut()
            };
            let mut from = image.sample(0, [row, col], [tap_rows.start, tap_cols.start]);
            // SAFETY: each patch has `bytes` for each tap, and these taps fall on the image.
            unsafe {
                if tap_rows.len() < down.taps || tap_cols.len() < across.taps {
                    (0..count).for_each(|index| patch(index).write_bytes(0, patches.rows * size));
                }
                for tap_row in tap_rows.clone() {
                    let to = patch(0).add((tap_row * across.taps + tap_cols.start) * bytes);
                    for index in 0..runs {
                        let from = (from.offset(index as isize * to_next_tap), to_next_window);
                        let to = (to.add(index * bytes), patches.col_stride * size as isize);
                        copy_runs::<S>(to, from, run, count);
                    }
                    from = from.wrapping_offset(to_next_row);
                }
            }
            col += count;
        }
    }
}

/// One tap of one channel after another, for all windows. `T` has the size of an element.
#[inline(always)]
unsafe fn copy_planes<S: Simd, T: Copy + Default>(simd: S, unfold: &Unfold) {
    let Unfold { image, patches, .. } = *unfold;
    let ([down, across], channels) = (image.axes, image.matrix.rows);
    let [per_tap, per_channel] = unfold.steps();
    let repeats =
        across.stride > 1 && across.stride % across.dilation == 0 && across.positions >= 4;
    let period = if repeats {
        across.stride / across.dilation
    } else {
        usize::MAX
    };
    // The channels of a group stay in the first-level cache while their taps are copied.
    let group = ((8 << 10) / size_of::<T>() / (down.inputs * across.inputs).max(1)).max(1);
    for first in (0..channels).step_by(group) {
        for tap_row in 0..down.taps {
            let rows = down.positions_inside(tap_row);
            for tap_col in 0..across.taps {
                let cols = across.positions_inside(tap_col);
                let rows = if cols.is_empty() { 0..0 } else { rows.clone() };
                let tap = tap_row * across.taps + tap_col;
                for channel in first..channels.min(first + group) {
                    let to = patches.at(tap * per_tap + channel * per_channel, 0);
                    let to = to.cast::<T>().cast_mut();
                    let from = image.sample(channel, [rows.start, cols.start], [tap_row, tap_col]);
                    let inside = [rows.clone(), cols.clone()];
                    // SAFETY: the caller's promise. These positions fall on the image, and the
                    // earlier tap has been copied.
                    unsafe {
                        if tap_col >= period {
                            let earlier =
                                patches.at((tap - period) * per_tap + channel * per_channel, 0);
                            shift_plane::<S, T>(&image, to, earlier.cast(), from.cast(), inside);
                        } else {
                            copy_plane::<S, T>(simd, &image, to, from.cast(), inside);
                        }
                    }
                }
            }
        }
    }
}

/// [`copy_plane`] without its strided reads, given the plane of an `earlier` tap that reads the same
/// samples one window later. Only the last window of each row is new.
#[inline(always)]
unsafe fn shift_plane<S: Simd, T: Copy + Default>(
    image: &Image,
    to: *mut T,
    earlier: *const T,
    from: *const T,
    [rows, cols]: [Range<usize>; 2],
) {
    let [down, across] = image.axes;
    let (width, pitch) = (across.positions, image.pitch.wrapping_mul(down.stride));
    // SAFETY: the caller's promise, and a plane has several windows.
    unsafe {
        copy_run::<S>(
            to.cast(),
            earlier.add(1).cast(),
            (down.positions * width - 1) * size_of::<T>(),
        );
        for row in 0..down.positions {
            let sample = match rows.contains(&row) && cols.end == width {
                true => *from.add((row - rows.start) * pitch + (cols.len() - 1) * across.stride),
                false => T::default(),
            };
            to.add((row + 1) * width - 1).write(sample);
        }
    }
}

/// Writes an element for each window: a sample for those `inside`, the first of which is at `from`,
/// and zero for the others.
#[inline(always)]
unsafe fn copy_plane<S: Simd, T: Copy + Default>(
    simd: S,
    image: &Image,
    to: *mut T,
    from: *const T,
    [rows, cols]: [Range<usize>; 2],
) {
    let [down, across] = image.axes;
    let (width, pitch) = (across.positions, image.pitch.wrapping_mul(down.stride));
    // If the rows are as far apart here as there, and have no gaps, one run covers them all.
    let is_one_run = across.stride == 1 && pitch == width && pitch == across.inputs;
    let (runs, len) = match is_one_run && !rows.is_empty() {
        true => (1, (rows.len() - 1) * width + cols.len()),
        false => (rows.len(), cols.len()),
    };
    // SAFETY: the caller's promise.
    unsafe {
        for run in 0..runs {
            let to = to.add((rows.start + run) * width + cols.start);
            copy_every(simd, to, from.add(run * pitch), len, across.stride);
        }
        if rows.len() < down.positions {
            to.write_bytes(0, rows.start * width);
            let below = down.positions - rows.end;
            to.add(rows.end * width).write_bytes(0, below * width);
        }
        for col in (0..cols.start).chain(cols.end..width) {
            for row in rows.clone() {
                to.add(row * width + col).write(T::default());
            }
        }
    }
}

/// Copies `len` elements that lie `step` apart.
#[inline(always)]
unsafe fn copy_every<S: Simd, T: Copy>(
    simd: S,
    to: *mut T,
    from: *const T,
    len: usize,
    step: usize,
) {
    // SAFETY: the caller vouches for these elements.
    unsafe {
        if step == 1 && len >= 4 {
            copy_run::<S>(to.cast(), from.cast(), len * size_of::<T>());
        } else if step == 2 && size_of::<T>() == 4 && len >= S::WIDTH {
            for piece in 0..len.div_ceil(S::WIDTH) {
                let at = (piece * S::WIDTH).min(len - S::WIDTH);
                let values = simd.load_every_other(from.add(2 * at).cast(), S::WIDTH);
                simd.store_float(to.add(at).cast(), DType::F32, values);
            }
        } else {
            for at in 0..len {
                to.add(at).write(from.add(at * step).read());
            }
        }
    }
}

#[inline(always)]
unsafe fn copy_run<S: Simd>(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the caller vouches for `bytes` at each pointer.
    unsafe { copy_runs::<S>((to, 0), (from, 0), bytes, 1) }
}

/// Copies `count` runs of `bytes`. Each pointer comes with the distance to its next run. A call of
/// `memcpy` would cost more than a short run.
#[inline(always)]
unsafe fn copy_runs<S: Simd>(
    to: (*mut u8, isize),
    from: (*const u8, isize),
    bytes: usize,
    count: usize,
) {
    /// In moves of a `T`, the last of which overlaps the others.
    #[inline(always)]
    unsafe fn by<T>(to: (*mut u8, isize), from: (*const u8, isize), bytes: usize, count: usize) {
        let last = bytes - size_of::<T>();
        for run in 0..count as isize {
            let (to, from) = (
                to.0.wrapping_offset(run * to.1),
                from.0.wrapping_offset(run * from.1),
            );
            // SAFETY: the run has at least the bytes of a `T`, for which any bits will do.
            let copy = |at| unsafe {
                let value = from.add(at).cast::<T>().read_unaligned();
                to.add(at).cast::<T>().write_unaligned(value);
            };
            if bytes <= 2 * size_of::<T>() {
                copy(0);
            } else {
                let mut at = 0;
                while at < last {
                    copy(at);
                    at += size_of::<T>();
                }
            }
            copy(last);
        }
    }
    // SAFETY: the caller vouches for the runs.
    unsafe {
        match bytes {
            64.. => by::<S::Float>(to, from, bytes, count),
            32.. => by::<[u8; 32]>(to, from, bytes, count),
            16.. => by::<u128>(to, from, bytes, count),
            8.. => by::<u64>(to, from, bytes, count),
            4.. => by::<u32>(to, from, bytes, count),
            _ => by::<u16>(to, from, bytes, count),
        }
    }
}
