//! The first `k` of each sorted line, without sorting the rest.
//!
//! Cut a line into at least `k` groups. The `k`-th largest of their maxima is a threshold that `k`
//! elements reach, and with twice as many groups few others do. Only those are sorted.
#![allow(unsafe_code)]

use std::slice;

use tilepipe_tile::DType;
use tilepipe_tile::expr::Comparison;

use crate::Isa;
use crate::matrix::{Matrix, copy};
use crate::simd::{MAX_WIDTH, Simd, Task};

/// Keys, which are larger for what comes earlier, in as many as any register holds.
type Keys = [i32; MAX_WIDTH];

/// The key of what follows the end of a line. No number has it.
const PADDING: i32 = i32::MIN;

/// Up to this many keys, comparing all pairs is quicker than a sort, whose branches are mispredicted.
const FEW: usize = 32;

/// Sorts each row of `source` into the same row of `values`, which may be shorter.
#[derive(Clone, Copy)]
pub struct Sort {
    pub is_descending: bool,
    pub source: Matrix,
    pub values: Matrix,
    pub indices: Matrix,
}

impl Sort {
    /// The 32-bit words of working memory: for each element a key, a maximum and a candidate of two.
    pub fn words(&self) -> usize {
        4 * self.source.cols.next_multiple_of(MAX_WIDTH)
    }

    /// # Safety
    ///
    /// `source` is readable floats, in contiguous rows of at most `i32::MAX` columns. `values` has its
    /// type and rows, and no more columns; `indices` is `i32`, of that shape. Both are writable, and
    /// apart from it. `memory` is [`words`](Self::words) initialised words on a cache line, which
    /// nothing else uses.
    pub unsafe fn compute(self, isa: Isa, memory: *mut u8) {
        let (source, k) = (self.source, self.values.cols);
        let length = self.words() / 4;
        // SAFETY: the caller's promise.
        let memory = unsafe { slice::from_raw_parts_mut(memory.cast::<u64>(), 2 * length) };
        let (candidates, rest) = memory.split_at_mut(length);
        let (keys, maxima) =
            bytemuck::cast_slice_mut::<_, Keys>(rest).split_at_mut(length / MAX_WIDTH);
        for row in (0..source.rows).take_while(|_| k > 0) {
            let mut line = source.block(row..row + 1, 0..source.cols);
            if line.dtype != DType::F32 {
                let wide =
                    Matrix::row_major(candidates.as_mut_ptr().cast(), DType::F32, 1, line.cols, 0);
                // SAFETY: the candidates have room for the line, and are not needed yet.
                unsafe { copy(isa, wide, line) };
                line = wide;
            }
            // SAFETY: the line is now contiguous `f32`.
            let line = unsafe { slice::from_raw_parts(line.pointer.cast(), line.cols) };
            isa.dispatch(MakeKeys(line, self.is_descending, keys));
            let threshold = isa.dispatch(Threshold(keys, k, maxima));
            let count = isa.dispatch(Filter(keys, k, threshold, candidates));
            let mut chosen = &mut candidates[..count];
            if count > 2 * k {
                chosen = chosen.select_nth_unstable(k).0;
            }
            match chosen.len() <= FEW {
                true => isa.dispatch(SortFew(chosen)),
                false => chosen.sort_unstable(),
            }
            // SAFETY: each candidate holds a column of `source`, and at least `k` reach a threshold.
            unsafe { self.write(row, &chosen[..k]) };
        }
    }

    /// # Safety
    ///
    /// As for `compute`. The low half of each of `chosen` is a column of `source`.
    unsafe fn write(self, row: usize, chosen: &[u64]) {
        for (col, &candidate) in chosen.iter().enumerate() {
            let index = candidate as u32;
            let (to, from) = (
                self.values.at(row, col).cast_mut(),
                self.source.at(row, index as usize),
            );
            // SAFETY: the caller's promise.
            unsafe {
                self.indices
                    .at(row, col)
                    .cast::<u32>()
                    .cast_mut()
                    .write(index);
                match self.source.dtype.size() {
                    2 => to.cast::<u16>().write(from.cast::<u16>().read()),
                    _ => to.cast::<u32>().write(from.cast::<u32>().read()),
                }
            }
        }
    }
}

/// Turns a line into keys, and pads the last of them. The flag is whether the largest comes first.
struct MakeKeys<'a>(&'a [f32], bool, &'a mut [Keys]);

impl Task for MakeKeys<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let Self(line, is_descending, keys) = self;
        let (keys, padding) = keys.as_flattened_mut().split_at_mut(line.len());
        let flip = if is_descending { 0 } else { i32::MIN };
        for (key, number) in keys.iter_mut().zip(line) {
            let bits = number.to_bits() as i32 ^ flip;
            let magnitude = bits & i32::MAX;
            let signed = if bits < 0 { -magnitude } else { magnitude };
            *key = if number.is_nan() { i32::MAX } else { signed };
        }
        padding.fill(PADDING);
    }
}

/// A key above the padding that at least `k` of the keys reach. The last field is working memory.
struct Threshold<'a>(&'a [Keys], usize, &'a mut [Keys]);

impl Task for Threshold<'_> {
    type Output = i32;

    #[inline(always)]
    fn run<S: Simd>(self, _: S) -> i32 {
        let Self(keys, k, maxima) = self;
        let count = (2 * k).div_ceil(MAX_WIDTH).min(keys.len());
        let (first, rest) = keys.split_at(count);
        let maxima = maxima[..count].as_flattened_mut();
        maxima.copy_from_slice(first.as_flattened());
        for others in rest.chunks(count) {
            for (maxima, others) in maxima.chunks_exact_mut(MAX_WIDTH).zip(others) {
                for (maximum, &key) in maxima.iter_mut().zip(others) {
                    *maximum = key.max(*maximum);
                }
            }
        }
        if maxima.len() > FEW {
            return *maxima.select_nth_unstable(maxima.len() - k).1;
        }
        let mut threshold = PADDING;
        for own in maxima.chunks_exact(MAX_WIDTH) {
            let mut reached_by = [0; MAX_WIDTH];
            for &other in &*maxima {
                for (count, &key) in reached_by.iter_mut().zip(own) {
                    *count += u32::from(other >= key);
                }
            }
            for (&count, &key) in reached_by.iter().zip(own) {
                threshold = threshold.max(if count >= k as u32 { key } else { PADDING });
            }
        }
        threshold
    }
}

/// Lists the keys that reach a threshold and may be among the first `k`, and returns their number.
/// Each becomes a candidate that is smaller for what comes earlier, with its index in the low half.
struct Filter<'a>(&'a [Keys], usize, i32, &'a mut [u64]);

impl Task for Filter<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> usize {
        let Self(keys, k, threshold, candidates) = self;
        let (mut count, mut bar) = (0, threshold - 1);
        for (position, stretch) in keys.as_flattened().chunks(u64::BITS as usize).enumerate() {
            // One bit for each key, so that only those that pass cost a branch.
            let mut passed = 0;
            for (index, register) in stretch.chunks_exact(S::WIDTH).enumerate() {
                // SAFETY: the chunk holds a register.
                let lanes = unsafe { simd.load_int(register.as_ptr().cast()) };
                let passes = simd.compare_int(Comparison::Greater, lanes, simd.splat_int(bar));
                passed |= u64::from(simd.bits(passes)) << (index * S::WIDTH);
            }
            while passed != 0 {
                let offset = passed.trailing_zeros() as usize;
                let rank = u64::from(i32::MAX.abs_diff(stretch[offset]));
                candidates[count] = rank << 32 | (position * u64::BITS as usize + offset) as u64;
                (count, passed) = (count + 1, passed & (passed - 1));
            }
            // From here on a key that only ties with the threshold loses to `k` earlier ones.
            if count >= k {
                bar = threshold;
            }
        }
        count
    }
}

/// Sorts at most [`FEW`] candidates, which all differ, by counting those that come before each.
struct SortFew<'a>(&'a mut [u64]);

impl Task for SortFew<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let Self(candidates) = self;
        let mut unsorted = [u64::MAX; FEW];
        unsorted[..candidates.len()].copy_from_slice(candidates);
        let halves = &unsorted.as_chunks::<{ FEW / 2 }>().0[..candidates.len().div_ceil(FEW / 2)];
        for &own in &unsorted[..candidates.len()] {
            let mut place = 0;
            for half in halves {
                for &other in half {
                    place += usize::from(other < own);
                }
            }
            candidates[place] = own;
        }
    }
}
