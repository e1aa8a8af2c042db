//! The maximum or the weighted sum of each window.
//!
//! Registers run along the channels, or along the rows of one channel where that saves transposing.

use std::ops::Range;

use tilepipe_tile::{DType, ImageLayout};

use super::lines::{Lines, MAX, ONE_WEIGHT, Reducing, WEIGHT_PER_LANE};
use super::{Axis, Image};
use crate::matrix::{Matrix, copy};
use crate::simd::{Isa, Simd, Task};

/// The windows of an image, and what they are reduced to.
#[derive(Clone, Copy)]
pub struct Reduce {
    pub image: Image,
    /// `taps × channels` of `f32` for a sum, and none for a maximum.
    pub weights: Option<Matrix>,
    /// `channels × windows` of `f32`, in the image's layout.
    pub results: Matrix,
    /// Whether what `results` holds takes part.
    pub keeps: bool,
}

impl Reduce {
    /// The floats of room that [`compute`](Self::compute) needs.
    pub fn room(&self, isa: Isa) -> usize {
        let (Image { matrix, axes, .. }, windows) = (self.image, self.results.cols);
        match (self.padded_plane(isa), self.image.layout) {
            (Some([rows, cols]), _) => axes[1].stride * rows * cols,
            (None, ImageLayout::Nhwc) if matrix.dtype == DType::F32 => 0,
            (None, _) => matrix.rows * (axes[0].inputs * axes[1].inputs + windows),
        }
    }

    /// # Safety
    ///
    /// The shapes agree with the windows. The image and the weights are readable. The results are
    /// writable and not empty, `room` is aligned and writable for [`room`](Self::room) floats, and
    /// neither overlaps anything else.
    pub unsafe fn compute(&self, isa: Isa, room: *mut f32) {
        if let Some(plane) = self.padded_plane(isa) {
            return isa.dispatch(AlongRows(self, isa, room, plane));
        }
        let (Self { image, results, .. }, mut ready) = (*self, *self);
        let ([down, across], channels) = (image.axes, results.rows);
        let channels_last = |first: usize, pixels| {
            let pointer = room.wrapping_add(first * channels).cast();
            Matrix::row_major(pointer, DType::F32, pixels, channels, channels).transposed()
        };
        let is_turned = image.layout == ImageLayout::Nchw;
        let pixels = down.inputs * across.inputs;
        // SAFETY: the copies of the image and of the results lie one after the other in the room.
        unsafe {
            if is_turned || image.matrix.dtype != DType::F32 {
                (ready.image.matrix, ready.image.pitch) = (channels_last(0, pixels), across.inputs);
                let has_gaps = image.pitch != across.inputs;
                let run = if has_gaps { across.inputs } else { pixels };
                for row in 0..pixels / run.max(1) {
                    let part = image
                        .matrix
                        .block(0..channels, row * image.pitch..row * image.pitch + run);
                    copy(
                        isa,
                        channels_last(row * run, run).transposed(),
                        part.transposed(),
                    );
                }
            }
            if is_turned {
                ready.results = channels_last(pixels, results.cols);
            }
            if is_turned && self.keeps {
                copy(isa, ready.results.transposed(), results.transposed());
            }
            isa.dispatch(AlongChannels(&ready));
            if is_turned {
                copy(isa, results, ready.results);
            }
        }
    }

    /// The rows and columns of one channel with its padding, if registers should run along its
    /// rows. With a stride of 2, even and odd columns each make such a plane.
    fn padded_plane(&self, isa: Isa) -> Option<[usize; 2]> {
        let [down, across] = self.image.axes;
        let reach = |axis: Axis| axis.taps.saturating_sub(1) * axis.dilation;
        let rows = (down.positions - 1) * down.stride + reach(down) + 1;
        let cols = across.positions + reach(across) / across.stride;
        let useful = down.inputs * across.inputs + self.results.cols;
        // Short rows leave lanes idle, unless there are fewer channels still.
        let is_wide = across.positions >= (3 * isa.width() / 2).min(2 * self.results.rows);
        let suits = self.image.layout == ImageLayout::Nchw && across.stride <= 2 && is_wide;
        (suits && rows.saturating_mul(cols) / 4 <= useful).then_some([rows, cols])
    }

    /// What the padding holds, and what a result starts from.
    #[inline(always)]
    fn neutral(&self) -> f32 {
        match self.weights {
            Some(_) => 0.0,
            None => f32::NEG_INFINITY,
        }
    }

    /// The weight of a tap in a channel, and the floats to the next row's and the next tap's.
    #[inline(always)]
    fn weights_from(&self, [row, col]: [usize; 2], channel: usize) -> (*const f32, [isize; 2]) {
        let width = self.image.axes[1].taps;
        match self.weights {
            Some(weights) => (
                weights.at(row * width + col, channel).cast(),
                [weights.row_stride * width as isize, weights.row_stride],
            ),
            None => (std::ptr::null(), [0; 2]),
        }
    }
}

/// An image and results of `f32` with adjacent channels, on the terms of [`Reduce::compute`].
struct AlongChannels<'a>(&'a Reduce);

impl Task for AlongChannels<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Reduce { image, results, .. } = *self.0;
        let ([down, across], pixel) = (image.axes, image.matrix.col_stride);
        let apart = |pixels: usize| pixel.wrapping_mul(pixels as isize);
        let offsets = Vec::from_iter((0..across.taps).map(|tap| apart(tap * across.dilation)));
        // The pixels that the window below is the first to read, or the first few of them.
        let [rows, cols] = [down, across].map(|axis| axis.stride.min(axis.taps).min(2));
        let below = down.stride + down.taps.saturating_sub(rows) * down.dilation;
        let ahead = [[0, 0], [0, 1], [1, 0], [1, 1]]
            .into_iter()
            .filter(|it| it[0] < rows && it[1] < cols);
        let ahead = Vec::from_iter(
            ahead.map(|[row, col]| apart(image.pitch.wrapping_mul(below + row).wrapping_add(col))),
        );
        let interior = across.interior();
        for row in 0..down.positions {
            let (tap_rows, mut col) = (down.taps_inside(row), 0);
            while col < across.positions {
                let (count, tap_cols) = match interior.contains(&col) {
                    true => (interior.len(), 0..across.taps),
                    false => (1, across.taps_inside(col)),
                };
                let first = [tap_rows.start, tap_cols.start];
                let lines = Lines {
                    shape: [count, results.rows],
                    from: (
                        image.sample(0, [row, col], first).cast(),
                        apart(across.stride),
                    ),
                    to: (
                        results
                            .at(0, row * across.positions + col)
                            .cast_mut()
                            .cast(),
                        results.col_stride,
                    ),
                    tap_rows: (
                        tap_rows.len(),
                        apart(image.pitch.wrapping_mul(down.dilation)),
                    ),
                    tap_cols: &offsets[..tap_cols.len()],
                    weights: self.0.weights_from(first, 0),
                    ahead: &ahead,
                    keeps: self.0.keeps,
                };
                match self.0.weights {
                    Some(_) => simd.enter(Reducing::<WEIGHT_PER_LANE>(&lines)),
                    None => simd.enter(Reducing::<MAX>(&lines)),
                }
                col += count;
            }
        }
    }
}

/// One channel after another through its [padded plane](Reduce::padded_plane) in the room, on the
/// terms of [`Reduce::compute`].
struct AlongRows<'a>(&'a Reduce, Isa, *mut f32, [usize; 2]);

impl Task for AlongRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(reduce, isa, room, [height, width]) = self;
        let (Reduce { image, results, .. }, plane) = (*reduce, height * width);
        let ([down, across], phases) = (image.axes, image.axes[1].stride);
        // SAFETY: the room holds a plane for each phase. Channels overwrite all but the padding.
        unsafe { std::slice::from_raw_parts_mut(room, phases * plane) }.fill(reduce.neutral());
        let offset = |col: usize| (col % phases * plane + col / phases) as isize;
        let offsets = Vec::from_iter((0..across.taps).map(|tap| offset(tap * across.dilation)));
        let rows = down.hits(down.first, 1, height);
        for channel in 0..results.rows {
            for phase in 0..phases {
                let first = across.first + phase as isize;
                let cols: Range<usize> = across.hits(first, phases, width);
                let corner = [
                    down.first + rows.start as isize,
                    first + (cols.start * phases) as isize,
                ];
                let padded = room.wrapping_add(phase * plane).cast();
                let to = Matrix::row_major(padded, DType::F32, height, width, width);
                let from = Matrix {
                    pointer: image.at(channel, corner),
                    dtype: image.matrix.dtype,
                    rows: rows.len(),
                    cols: cols.len(),
                    row_stride: image.pitch as isize,
                    col_stride: phases as isize,
                };
                // SAFETY: these rows and columns lie both in the plane and on the image.
                unsafe { copy(isa, to.block(rows.clone(), cols), from) };
            }
            let below = |rows: usize| rows.wrapping_mul(width) as isize;
            let lines = Lines {
                shape: [down.positions, across.positions],
                from: (room, below(down.stride)),
                to: (
                    results.at(channel, 0).cast_mut().cast(),
                    across.positions as isize,
                ),
                tap_rows: (down.taps, below(down.dilation)),
                tap_cols: &offsets,
                weights: reduce.weights_from([0; 2], channel),
                ahead: &[],
                keeps: reduce.keeps,
            };
            match reduce.weights {
                Some(_) => simd.enter(Reducing::<ONE_WEIGHT>(&lines)),
                None => simd.enter(Reducing::<MAX>(&lines)),
            }
        }
    }
}
