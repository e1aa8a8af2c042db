//! A few rows of A times a B whose rows, or whose columns, each lie at an address of their own, as
//! in the pages of a cache. B is read once, where it lies.
//!
//! The hardware cannot foresee such addresses, so the loops prefetch the lines that come next.

use std::marker::PhantomData;

use half::{bf16, f16};
use tilepipe_tile::{DType, Float, FloatType};

use super::{Product, Workspace, ranges};
use crate::matrix::{Matrix, copy};
use crate::pool::CACHE_LINE;
use crate::simd::{Isa, Simd, Task};

/// Up to this many rows, packing B costs more than it saves.
const FEW_ROWS: usize = 16;
/// Registers of sums for each row of A.
const VECTORS: usize = 4;
/// Every strip of A visits this many lines of B while they are in the first-level cache.
const CHUNK: usize = 16;
/// How far ahead of the arithmetic lines are prefetched.
const AHEAD_BYTES: usize = 8 << 10;

/// A matrix of floats whose lines are contiguous, and may lie anywhere.
#[derive(Clone, Copy)]
pub struct Gathered<'a> {
    pub lines: &'a [*const u8],
    pub length: usize,
    pub dtype: DType,
    /// Whether the lines are its columns, and not its rows.
    pub are_columns: bool,
}

impl Gathered<'_> {
    /// Whether [`multiply`](Self::multiply) takes lines like this `line`, for an A of `rows`.
    pub fn suits(isa: Isa, rows: usize, line: Matrix) -> bool {
        let is_whole = line.col_stride == 1 && line.cols.is_multiple_of(isa.width());
        (1..=FEW_ROWS).contains(&rows) && is_whole && line.dtype.is_float()
    }

    /// Sets `c` to `a · self`.
    ///
    /// # Safety
    ///
    /// The terms of [`multiply`](super::multiply) hold, this is not empty, and it [`suits`](Self::suits).
    pub unsafe fn multiply(self, isa: Isa, workspace: &mut Workspace, c: Product, a: Matrix) {
        let pitch = a.cols.next_multiple_of(16);
        let room = workspace.a.reserve(a.rows * pitch).cast();
        let wide = Matrix::row_major(room, DType::F32, a.rows, a.cols, pitch);
        // SAFETY: the room was just reserved, and the caller vouches for A.
        unsafe { copy(isa, wide, a) };
        isa.dispatch(Problem {
            c,
            a: wide,
            b: self,
        });
    }
}

/// A multiply that suits, with A as rows of `f32`.
#[derive(Clone, Copy)]
struct Problem<'a> {
    c: Product,
    a: Matrix,
    b: Gathered<'a>,
}

impl Task for Problem<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        match self.b.dtype.float_type() {
            FloatType::F32 => self.with_type::<S, f32>(simd),
            FloatType::F16 => self.with_type::<S, f16>(simd),
            FloatType::Bf16 => self.with_type::<S, bf16>(simd),
        }
    }
}

impl Problem<'_> {
    #[inline(always)]
    fn with_type<S: Simd, B: Float>(&self, simd: S) {
        // Beside the sums, a strip needs a register for each row and one for B.
        let most_rows = ((S::REGISTERS - 1) / (VECTORS + 1)).min(4);
        match self.a.rows.div_ceil(self.a.rows.div_ceil(most_rows)) {
            1 => simd.enter(Strips::<B, 1>(self, PhantomData)),
            2 => simd.enter(Strips::<B, 2>(self, PhantomData)),
            4 if const { S::REGISTERS > 20 } => simd.enter(Strips::<B, 4>(self, PhantomData)),
            _ => simd.enter(Strips::<B, 3>(self, PhantomData)),
        }
    }
}

/// The whole problem in strips of `ROWS`. A short last strip repeats its last row.
struct Strips<'a, B, const ROWS: usize>(&'a Problem<'a>, PhantomData<B>);

impl<B: Float, const ROWS: usize> Task for Strips<'_, B, ROWS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Problem { a, b, c } = *self.0;
        let strips = a.rows.div_ceil(ROWS);
        let (chunk, blocks) = match b.are_columns {
            true => (VECTORS, 1),
            false => (CHUNK, b.length.div_ceil(VECTORS * S::WIDTH)),
        };
        let mut ahead = Prefetcher::new(simd, b, chunk.div_ceil(strips * blocks));
        for lines in ranges(b.lines.len(), chunk) {
            ahead.allow(lines.end);
            for strip in 0..strips {
                let rows: [usize; ROWS] =
                    std::array::from_fn(|row: usize| (strip * ROWS + row).min(a.rows - 1));
                let left = rows.map(|row| a.at(row, 0).cast::<f32>());
                let sums = rows.map(|row| c.pointer.wrapping_add(row * c.pitch));
                // SAFETY: the terms of `Gathered::multiply`, and these rows and lines are the problem's.
                unsafe {
                    if b.are_columns {
                        ahead.advance(simd);
                        let sums = sums.map(|row| row.add(lines.start));
                        Self::dots(simd, sums, left, &b.lines[lines.clone()], b.length);
                        continue;
                    }
                    let left = left.map(|row| row.add(lines.start));
                    for block in 0..blocks {
                        ahead.advance(simd);
                        // A short last block repeats its last register.
                        let col = |vector: usize| {
                            ((block * VECTORS + vector) * S::WIDTH).min(b.length - S::WIDTH)
                        };
                        let (right, cols) = (&b.lines[lines.clone()], std::array::from_fn(col));
                        Self::combine(simd, sums, left, right, cols, lines.start == 0);
                    }
                }
            }
        }
    }
}

impl<B: Float, const ROWS: usize> Strips<'_, B, ROWS> {
    /// Writes the dot products of each row of `left` with up to four `columns` of `length`.
    #[inline(always)]
    unsafe fn dots<S: Simd>(
        simd: S,
        to: [*mut f32; ROWS],
        left: [*const f32; ROWS],
        columns: &[*const u8],
        length: usize,
    ) {
        let right: [_; VECTORS] = std::array::from_fn(|col| columns[col.min(columns.len() - 1)]);
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        let mut factors = [simd.splat(0.0); ROWS];
        // SAFETY: the caller's promise; `length` is a whole number of registers.
        unsafe {
            for at in (0..length / S::WIDTH).map(|step| step * S::WIDTH) {
                for row in 0..ROWS {
                    factors[row] = simd.load_float(left[row].add(at).cast(), DType::F32);
                }
                for col in 0..VECTORS {
                    let value = simd.load_float(right[col].add(at * size_of::<B>()), B::DTYPE);
                    for row in 0..ROWS {
                        sums[row][col] = simd.mul_add(factors[row], value, sums[row][col]);
                    }
                }
            }
            for row in 0..ROWS {
                if columns.len() == VECTORS {
                    simd.store_four_sums(to[row], sums[row]);
                } else {
                    let mut totals = [0.0; VECTORS];
                    simd.store_four_sums(totals.as_mut_ptr(), sums[row]);
                    to[row].copy_from_nonoverlapping(totals.as_ptr(), columns.len());
                }
            }
        }
    }

    /// Adds `rows`, weighted by each row of `left`, to the registers of `to` that start at `cols`.
    #[inline(always)]
    unsafe fn combine<S: Simd>(
        simd: S,
        to: [*mut f32; ROWS],
        left: [*const f32; ROWS],
        rows: &[*const u8],
        cols: [usize; VECTORS],
        is_first: bool,
    ) {
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        let mut factors = [simd.splat(0.0); ROWS];
        // SAFETY: the caller's promise. All sums are loaded before any is stored, so a row or a
        // register that is repeated gets the same value twice.
        unsafe {
            if !is_first {
                for row in 0..ROWS {
                    for col in 0..VECTORS {
                        sums[row][col] = simd.load_float(to[row].add(cols[col]).cast(), DType::F32);
                    }
                }
            }
            for (at, right) in rows.iter().enumerate() {
                for row in 0..ROWS {
                    factors[row] = simd.splat(*left[row].add(at));
                }
                for col in 0..VECTORS {
                    let value = simd.load_float(right.add(cols[col] * size_of::<B>()), B::DTYPE);
                    for row in 0..ROWS {
                        sums[row][col] = simd.mul_add(factors[row], value, sums[row][col]);
                    }
                }
            }
            for row in 0..ROWS {
                for col in 0..VECTORS {
                    simd.store_float(to[row].add(cols[col]).cast(), DType::F32, sums[row][col]);
                }
            }
        }
    }
}

/// Asks for a few lines of B at a time, so that memory is busy all through the arithmetic.
struct Prefetcher<'a> {
    lines: &'a [*const u8],
    bytes: usize,
    /// The lines to stay ahead by, and to ask for at a time.
    distance: usize,
    batch: usize,
    next: usize,
    end: usize,
}

impl<'a> Prefetcher<'a> {
    #[inline(always)]
    fn new<S: Simd>(simd: S, b: Gathered<'a>, batch: usize) -> Self {
        let bytes = b.length * b.dtype.size();
        let distance = AHEAD_BYTES.div_ceil(bytes);
        let mut ahead = Self {
            lines: b.lines,
            bytes,
            distance,
            batch: distance,
            next: 0,
            end: 0,
        };
        ahead.allow(0);
        ahead.advance(simd);
        Self { batch, ..ahead }
    }

    /// The arithmetic is about to use the lines up to `end`.
    #[inline(always)]
    fn allow(&mut self, end: usize) {
        self.end = self.lines.len().min(end + self.distance);
    }

    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S) {
        let end = self.end.min(self.next + self.batch);
        for line in &self.lines[self.next..end] {
            let mut at = line.map_addr(|address| address & !(CACHE_LINE - 1));
            while at < line.wrapping_add(self.bytes) {
                simd.prefetch_far(at);
                at = at.wrapping_add(CACHE_LINE);
            }
        }
        self.next = end;
    }
}
