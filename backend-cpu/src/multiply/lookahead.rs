//! Fetching what comes next while the multiply runs, as a chip's copy engine would.
//!
//! A multiply leaves the memory system idle. So its inner loop asks for a cache line every few
//! steps: first for the next strip's operands, then for whatever is queued.

use std::collections::VecDeque;

use crate::matrix::Matrix;
use crate::pool::CACHE_LINE;
use crate::simd::Simd;

/// The most regions queued. Older ones are dropped, as they have probably been read by now.
const QUEUE: usize = 8;

/// Steps of the inner loop between calls to [`Cursor::advance`].
pub const STEPS: usize = 4;

/// Cache lines fetched by each call, which comes to about 3 bytes a cycle.
const fn lines_per_call<S: Simd>() -> usize {
    S::WIDTH.div_ceil(8)
}

/// Runs of bytes at equal distances. The addresses are only ever prefetched, so may dangle.
#[derive(Clone, Copy)]
struct Region {
    /// Where `start` was at first.
    origin: usize,
    start: usize,
    bytes: usize,
    runs: usize,
    stride: isize,
}

impl Region {
    /// The memory of a matrix, if its rows or its columns are contiguous.
    #[inline(always)]
    fn of(matrix: Matrix) -> Option<Self> {
        let matrix = match (matrix.row_stride, matrix.col_stride) {
            (_, 1) => matrix,
            (1, _) => matrix.transposed(),
            _ => return None,
        };
        let matrix = matrix.flattened().unwrap_or(matrix);
        (matrix.rows > 0).then_some(Self {
            origin: matrix.pointer.addr(),
            start: matrix.pointer.addr(),
            bytes: matrix.cols * matrix.dtype.size(),
            runs: matrix.rows,
            stride: matrix.row_bytes(),
        })
    }
}

/// What to prefetch, most urgent first.
#[derive(Default)]
pub struct Lookahead {
    /// Regions for the running strip to fetch before any other.
    urgent: [Option<Region>; 2],
    queue: VecDeque<Region>,
    /// Bytes already taken from the first run of the queue.
    taken: usize,
    /// The running strip's work, as ranges of addresses.
    runs: Vec<(usize, usize)>,
}

impl Lookahead {
    /// Queues a matrix behind the others.
    pub fn push(&mut self, matrix: Matrix) {
        if self.queue.len() >= QUEUE {
            self.queue.pop_front();
            self.taken = 0;
        }
        self.queue.extend(Region::of(matrix));
    }

    /// Drops what is left of a matrix that is now being read, so that the queue never falls behind.
    pub fn cancel(&mut self, matrix: Matrix) {
        let is_it = |region: &Region| region.origin == matrix.pointer.addr();
        if let Some(index) = self.queue.iter().position(is_it) {
            self.queue.remove(index);
            self.taken = if index == 0 { 0 } else { self.taken };
        }
    }

    #[inline(always)]
    pub fn push_urgent(&mut self, [first, second]: [Matrix; 2]) {
        self.urgent = [Region::of(first), Region::of(second)];
    }

    /// How many steps of the inner loop it takes to fetch a matrix.
    pub fn steps_for<S: Simd>(matrix: Matrix) -> usize {
        matrix.rows * matrix.cols * matrix.dtype.size() * STEPS
            / (CACHE_LINE * lines_per_call::<S>())
    }

    /// Takes as much as `steps` of the inner loop can fetch.
    #[inline(always)]
    pub fn take<S: Simd>(&mut self, steps: usize) -> Cursor<'_> {
        let chunk = CACHE_LINE * lines_per_call::<S>();
        let mut calls = steps / STEPS;
        self.runs.clear();
        for region in self.urgent.iter_mut().filter_map(Option::take) {
            for run in 0..region.runs as isize {
                let start = region.start.wrapping_add_signed(run * region.stride);
                self.runs.push(lines(start, region.bytes));
                calls = calls.saturating_sub(region.bytes / chunk + 1);
            }
        }
        while calls > 0
            && let Some(region) = self.queue.front_mut()
        {
            let bytes = (region.bytes - self.taken).min(calls * chunk);
            self.runs.push(lines(region.start + self.taken, bytes));
            calls = calls.saturating_sub(bytes / chunk + 1);
            self.taken += bytes;
            if self.taken == region.bytes {
                self.taken = 0;
                region.start = region.start.wrapping_add_signed(region.stride);
                region.runs -= 1;
                if region.runs == 0 {
                    self.queue.pop_front();
                }
            }
        }
        Cursor {
            next: 0,
            end: 0,
            runs: &self.runs,
        }
    }
}

#[inline(always)]
fn lines(start: usize, bytes: usize) -> (usize, usize) {
    (start & !(CACHE_LINE - 1), start.wrapping_add(bytes))
}

/// A place in the running strip's prefetches.
#[derive(Clone, Copy, Default)]
pub struct Cursor<'a> {
    next: usize,
    end: usize,
    runs: &'a [(usize, usize)],
}

impl Cursor<'_> {
    #[inline(always)]
    pub fn advance<S: Simd>(&mut self, simd: S) {
        if self.next >= self.end {
            let Some((&run, rest)) = self.runs.split_first() else {
                return;
            };
            (self.next, self.end) = run;
            self.runs = rest;
        }
        for _ in 0..lines_per_call::<S>() {
            simd.prefetch_far(std::ptr::without_provenance(self.next));
            self.next = self.next.wrapping_add(CACHE_LINE);
        }
    }
}
