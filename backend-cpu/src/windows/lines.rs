//! The inner loops of a [`Reduce`](super::Reduce), with all taps summed in registers.

use tilepipe_tile::DType;

use crate::pool::CACHE_LINE;
use crate::simd::{Simd, Task};

/// Runs of adjacent results that all have the same taps, none of them on padding.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    /// The number of lines, and their length.
    pub shape: [usize; 2],
    /// The first line's first sample, and the floats to the next line's.
    pub from: (*const f32, isize),
    /// The same for the results.
    pub to: (*mut f32, isize),
    /// The rows of taps, and the floats between their samples.
    pub tap_rows: (usize, isize),
    /// The floats from the first sample in a row of taps to each.
    pub tap_cols: &'a [isize],
    /// The first tap's weight, and the floats to the next row's and the next tap's.
    pub weights: (*const f32, [isize; 2]),
    /// The floats from a first sample to those that should be prefetched.
    pub ahead: &'a [isize],
    pub keeps: bool,
}

pub const MAX: u8 = 0;
pub const ONE_WEIGHT: u8 = 1;
pub const WEIGHT_PER_LANE: u8 = 2;

/// Made only of lines whose samples and weights are readable, and whose results are writable.
pub struct Reducing<'a, const KIND: u8>(pub &'a Lines<'a>);

impl<const KIND: u8> Task for Reducing<'_, KIND> {
    type Output = ();

    /// Eight registers of results hide the latency of the arithmetic.
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (lines, count) = (*self.0, self.0.shape[0]);
        match Self::slide(&lines) {
            Some(1) if KIND != MAX => return Self::slide_all::<S, 1>(simd, &lines),
            Some(2) if KIND != MAX => return Self::slide_all::<S, 2>(simd, &lines),
            _ => {}
        }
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

    /// By how many taps a window of 3 × 3 moves from line to line, if the lines share samples so.
    #[inline(always)]
    fn slide(lines: &Lines<'_>) -> Option<isize> {
        let (3, &[0, second, third]) = (lines.tap_rows.0, lines.tap_cols) else {
            return None;
        };
        let tap = match KIND {
            ONE_WEIGHT => lines.tap_rows.1,
            _ => Some(second).filter(|_| third == 2 * second)?,
        };
        [1, 2]
            .into_iter()
            .find(|taps| lines.from.1 == taps * tap && !lines.keeps)
    }

    #[inline(always)]
    fn slide_all<S: Simd, const STRIDE: usize>(simd: S, lines: &Lines<'_>) {
        let len = lines.shape[1];
        for at in (0..len).step_by(S::WIDTH) {
            // SAFETY: the registers add up to whole lines.
            unsafe {
                match len - at < S::WIDTH {
                    true => Self::slide_one::<S, STRIDE>(simd, lines, at, Some(len - at)),
                    false => Self::slide_one::<S, STRIDE>(simd, lines, at, None),
                }
            }
        }
    }

    /// One register of every line. The weights, and the samples that the next line needs too, stay
    /// in registers.
    #[inline(always)]
    unsafe fn slide_one<S: Simd, const STRIDE: usize>(
        simd: S,
        lines: &Lines<'_>,
        at: usize,
        lanes: Option<usize>,
    ) {
        let (mut from, mut to) = (lines.from.0.wrapping_add(at), lines.to.0.wrapping_add(at));
        let (mut weights, mut window) = ([simd.splat(0.0); 9], [simd.splat(0.0); 9]);
        let cols = [0, lines.tap_cols[1], lines.tap_cols[2]];
        let offset = |tap: usize| (tap / 3) as isize * lines.tap_rows.1 + cols[tap % 3];
        // Taps are numbered row by row. Lines lie below each other if all lanes have one weight.
        let apart = if KIND == ONE_WEIGHT { 3 } else { 1 };
        let is_kept = |tap: usize| tap / apart % 3 + STRIDE < 3;
        let ahead = *lines.ahead.first().unwrap_or(&0);
        // SAFETY: the register lies within the lines.
        unsafe {
            for tap in 0..9 {
                let (first, [down, across]) = lines.weights;
                let weight = first.offset((tap / 3) as isize * down + (tap % 3) as isize * across);
                weights[tap] = match KIND {
                    ONE_WEIGHT => simd.splat(*weight),
                    _ => load(simd, weight.add(at), lanes),
                };
                if is_kept(tap) {
                    window[tap + STRIDE * apart] = load(simd, from.offset(offset(tap)), lanes);
                }
            }
            for _ in 0..lines.shape[0] {
                let mut sum = simd.splat(0.0);
                for tap in 0..9 {
                    window[tap] = match is_kept(tap) {
                        true => window[tap + STRIDE * apart],
                        false => load(simd, from.offset(offset(tap)), lanes),
                    };
                    sum = simd.mul_add(window[tap], weights[tap], sum);
                }
                if KIND != ONE_WEIGHT && STRIDE == 1 {
                    simd.prefetch_far(from.wrapping_offset(ahead).cast());
                }
                match lanes {
                    Some(lanes) => simd.store_float_partial(to.cast(), DType::F32, sum, lanes),
                    None => simd.store_float(to.cast(), DType::F32, sum),
                }
                (from, to) = (
                    from.wrapping_offset(lines.from.1),
                    to.wrapping_offset(lines.to.1),
                );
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
