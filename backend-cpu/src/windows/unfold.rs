//! Copying each window into one pixel: im2col.

use std::ops::Range;

use tilepipe_tile::{DType, ImageLayout};

use super::Image;
use crate::matrix::Matrix;
use crate::simd::{Isa, Simd, Task};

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
        isa.dispatch(Copying(self));
    }
}

/// Made only on the terms of [`Unfold::compute`].
struct Copying<'a>(&'a Unfold);

impl Task for Copying<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Unfold { image, patches, .. } = *self.0;
        // SAFETY: the terms on which this task is made. Floats have 2 or 4 bytes.
        unsafe {
            match (image.layout, patches.dtype.size()) {
                (ImageLayout::Nhwc, _) => copy_pixels::<S>(image, patches),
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
    let interior = across.interior();
    for row in 0..down.positions {
        let tap_rows = down.taps_inside(row);
        for col in 0..across.positions {
            let patch = patches.at(0, row * across.positions + col).cast_mut();
            let tap_cols = match interior.contains(&col) {
                true => 0..across.taps,
                false => across.taps_inside(col),
            };
            let (runs, run) = match to_next_tap == bytes as isize {
                true => (tap_cols.len().min(1), tap_cols.len() * bytes),
                false => (tap_cols.len(), bytes),
            };
            let mut from = image.sample(0, [row, col], [tap_rows.start, tap_cols.start]);
            // SAFETY: the patch has `bytes` for each tap, and these taps fall on the image.
            unsafe {
                if tap_rows.len() < down.taps || tap_cols.len() < across.taps {
                    patch.write_bytes(0, patches.rows * size);
                }
                for tap_row in tap_rows.clone() {
                    let to = patch.add((tap_row * across.taps + tap_cols.start) * bytes);
                    for index in 0..runs {
                        let from = from.offset(index as isize * to_next_tap);
                        copy_run::<S>(to.add(index * bytes), from, run);
                    }
                    from = from.wrapping_offset(to_next_row);
                }
            }
        }
    }
}

/// One tap of one channel after another, for all windows. `T` has the size of an element.
#[inline(always)]
unsafe fn copy_planes<S: Simd, T: Copy + Default>(simd: S, unfold: &Unfold) {
    let Unfold { image, patches, .. } = *unfold;
    let ([down, across], channels) = (image.axes, image.matrix.rows);
    let (per_tap, per_channel) = match unfold.is_by_channel {
        true => (1, down.taps * across.taps),
        false => (channels, 1),
    };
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

/// `memcpy` without the call, which costs more than a short run. The last move overlaps the others.
#[inline(always)]
unsafe fn copy_run<S: Simd>(to: *mut u8, from: *const u8, bytes: usize) {
    #[inline(always)]
    unsafe fn both_ends<const N: usize>(to: *mut u8, from: *const u8, bytes: usize) {
        // SAFETY: the run has at least `N` bytes.
        unsafe {
            from.copy_to_nonoverlapping(to, N);
            (from.add(bytes - N)).copy_to_nonoverlapping(to.add(bytes - N), N);
        }
    }
    let register = size_of::<S::Float>();
    // SAFETY: the caller vouches for `bytes` at each pointer.
    unsafe {
        match bytes {
            64.. => {
                let mut at = 0;
                while at + register < bytes {
                    let values = from.add(at).cast::<S::Float>().read_unaligned();
                    to.add(at).cast::<S::Float>().write_unaligned(values);
                    at += register;
                }
                let last = bytes - register;
                from.add(last)
                    .copy_to_nonoverlapping(to.add(last), register);
            }
            32.. => both_ends::<32>(to, from, bytes),
            16.. => both_ends::<16>(to, from, bytes),
            8.. => both_ends::<8>(to, from, bytes),
            4.. => both_ends::<4>(to, from, bytes),
            _ => both_ends::<2>(to, from, bytes),
        }
    }
}
