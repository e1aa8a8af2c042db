//! The maximum or the weighted sum of each window, with all taps summed in registers.
//!
//! Registers run along the channels, or along the rows of one channel where that saves transposing.

use std::ops::Range;

use tilepipe_tile::{DType, ImageLayout};

use super::{Axis, Image};
use crate::matrix::{Matrix, copy};
use crate::pool::CACHE_LINE;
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

    /// The weight of a tap in a channel, and the floats to the next tap's and the next row's.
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

/// Runs of adjacent results that all have the same taps, none of them on padding.
#[derive(Clone, Copy)]
struct Lines<'a> {
    /// The number of lines, and their length.
    shape: [usize; 2],
    /// The first line's first sample, and the floats to the next line's.
    from: (*const f32, isize),
    /// The same for the results.
    to: (*mut f32, isize),
    /// The rows of taps, and the floats between their samples.
    tap_rows: (usize, isize),
    /// The floats from the first sample in a row of taps to each.
    tap_cols: &'a [isize],
    /// From [`Reduce::weights_from`].
    weights: (*const f32, [isize; 2]),
    /// The floats from a first sample to those that should be prefetched.
    ahead: &'a [isize],
    keeps: bool,
}

const MAX: u8 = 0;
const ONE_WEIGHT: u8 = 1;
const WEIGHT_PER_LANE: u8 = 2;

/// Made only of lines whose samples and weights are readable, and whose results are writable.
struct Reducing<'a, const KIND: u8>(&'a Lines<'a>);

impl<const KIND: u8> Task for Reducing<'_, KIND> {
    type Output = ();

    /// Eight registers of results hide the latency of the arithmetic.
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (lines, count) = (*self.0, self.0.shape[0]);
        for line in (0..count / 4).map(|group| 4 * group) {
            Self::sweep::<S, 4, 2>(simd, &lines, line);
        }
        for line in count - count % 4..count {
            Self::sweep::<S, 1, 6>(simd, &lines, line);
        }
    }
}

#[expect(clippy::needless_range_loop, reason = "constant loops over registers")]
impl<const KIND: u8> Reducing<'_, KIND> {
    #[inline(always)]
    fn sweep<S: Simd, const LINES: usize, const VECTORS: usize>(
        simd: S,
        lines: &Lines<'_>,
        line: usize,
    ) {
        let (len, mut at) = (lines.shape[1], 0);
        // SAFETY: the blocks add up to whole lines.
        unsafe {
            while at + VECTORS * S::WIDTH <= len {
                Self::block::<S, LINES, VECTORS>(simd, lines, [line, at], None);
                at += VECTORS * S::WIDTH;
            }
            while at + S::WIDTH <= len {
                Self::block::<S, LINES, 1>(simd, lines, [line, at], None);
                at += S::WIDTH;
            }
            if at < len {
                Self::block::<S, LINES, 1>(simd, lines, [line, at], Some(len - at));
            }
        }
    }

    /// `LINES` by `VECTORS` registers of results, each with only `lanes` lanes if that is given.
    #[inline(always)]
    unsafe fn block<S: Simd, const LINES: usize, const VECTORS: usize>(
        simd: S,
        lines: &Lines<'_>,
        [first, at]: [usize; 2],
        lanes: Option<usize>,
    ) {
        let Lines { from, to, .. } = *lines;
        let place = |pitch: isize, line: usize, vector: usize| {
            let above = pitch.wrapping_mul((first + line) as isize);
            above.wrapping_add((at + vector * S::WIDTH) as isize)
        };
        let neutral = if KIND == MAX { f32::NEG_INFINITY } else { 0.0 };
        let mut results = [[simd.splat(neutral); VECTORS]; LINES];
        let (mut samples, (mut weights, [weights_down, weights_across])) = (from.0, lines.weights);
        // SAFETY: the block lies within the lines.
        unsafe {
            for line in 0..if lines.keeps { LINES } else { 0 } {
                for vector in 0..VECTORS {
                    results[line][vector] =
                        load(simd, to.0.offset(place(to.1, line, vector)), lanes);
                }
            }
            for &ahead in lines.ahead {
                for line in 0..LINES {
                    for vector in (0..VECTORS).step_by(CACHE_LINE / size_of::<S::Float>()) {
                        let sample = samples.wrapping_offset(place(from.1, line, vector));
                        simd.prefetch_far(sample.wrapping_offset(ahead).cast());
                    }
                }
            }
            for _ in 0..lines.tap_rows.0 {
                let mut weight = weights;
                for &offset in lines.tap_cols {
                    for vector in 0..VECTORS {
                        let factor = match KIND {
                            MAX => simd.splat(0.0),
                            ONE_WEIGHT => simd.splat(*weight),
                            _ => load(simd, weight.add(at + vector * S::WIDTH), lanes),
                        };
                        for line in 0..LINES {
                            let sample = samples.wrapping_offset(place(from.1, line, vector));
                            let sample = load(simd, sample.wrapping_offset(offset), lanes);
                            results[line][vector] = match KIND {
                                MAX => simd.max(sample, results[line][vector]),
                                _ => simd.mul_add(sample, factor, results[line][vector]),
                            };
                        }
                    }
                    weight = weight.wrapping_offset(weights_across);
                }
                samples = samples.wrapping_offset(lines.tap_rows.1);
                weights = weights.wrapping_offset(weights_down);
            }
            for line in 0..LINES {
                for vector in 0..VECTORS {
                    let (to, result) = (
                        to.0.offset(place(to.1, line, vector)).cast(),
                        results[line][vector],
                    );
                    match lanes {
                        Some(lanes) => simd.store_float_partial(to, DType::F32, result, lanes),
                        None => simd.store_float(to, DType::F32, result),
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn load<S: Simd>(simd: S, pointer: *const f32, lanes: Option<usize>) -> S::Float {
    // SAFETY: the caller vouches for these lanes.
    unsafe {
        match lanes {
            Some(lanes) => simd.load_float_partial(pointer.cast(), DType::F32, lanes),
            None => simd.load_float(pointer.cast(), DType::F32),
        }
    }
}
