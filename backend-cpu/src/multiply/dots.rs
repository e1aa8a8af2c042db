//! A few rows of A times a B whose columns are contiguous: dot products, with nothing packed.

use std::marker::PhantomData;

use half::{bf16, f16};
use tilepipe_tile::{DType, FloatType};

use super::format::{Bytes, Format, Pairs, sum_of_lanes};
use super::{Problem, Words, Workspace, even_ranges, ranges};
use crate::simd::{Isa, Simd, Task};

/// Columns of B that are summed together.
const COLS: usize = 4;
/// The most rows of A.
const MOST_ROWS: usize = 16;
/// The most of the inner dimension that is summed in registers.
const DEPTH: usize = 4096;
/// How far ahead of the arithmetic B is prefetched.
const AHEAD_BYTES: usize = 16 << 10;

/// Whether summing across lanes for each result is cheaper than transposing B.
pub fn suits(isa: Isa, problem: Problem) -> bool {
    let Problem { a, b, .. } = problem;
    let vectors = b.rows / problem.step() / isa.width();
    let in_words = problem.words != Words::Bf16Pairs || b.transposed().words().is_some();
    b.row_stride == 1 && in_words && vectors > 0 && a.rows <= (2 * vectors).min(MOST_ROWS)
}

/// # Safety
///
/// The terms of [`multiply`](super::multiply) hold, and the problem [`suits`].
pub unsafe fn multiply(isa: Isa, workspace: &mut Workspace, problem: Problem) {
    for depth in even_ranges(problem.b.rows, DEPTH, 32) {
        let mut problem = problem.depth(depth);
        // SAFETY: the caller vouches for A.
        problem.a = unsafe { workspace.a.hold(isa, problem) };
        if problem.words == Words::Bf16Pairs
            && let Some(columns) = problem.b.transposed().words()
        {
            problem.b = columns.transposed();
        }
        isa.dispatch(Dots(problem));
    }
}

/// A problem with A as contiguous rows of words, and B as contiguous columns, of words too for `bf16` pairs.
struct Dots(Problem);

impl Task for Dots {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Problem { a, b, .. } = self.0;
        let most_rows = S::REGISTERS / 8;
        // Every strip of A visits these columns while they are in the first-level cache.
        let cached_cols = (8192 / (b.rows * b.dtype.size())).max(1);
        let together = if a.rows <= most_rows {
            b.cols
        } else {
            cached_cols
        };
        let mut initial = [0.0; MOST_ROWS];
        if self.0.words == Words::I8Quads {
            for (row, sum) in initial[..a.rows].iter_mut().enumerate() {
                // SAFETY: the terms of `multiply`.
                [*sum] =
                    unsafe { Bytes::<4>::initial_sums(simd, [a.at(row, 0).cast()], b.rows / 4) };
            }
        }
        let strips = a.rows.div_ceil(most_rows);
        for cols in ranges(b.cols, together.next_multiple_of(COLS)) {
            for (index, rows) in even_ranges(a.rows, most_rows, 1).enumerate() {
                let block = Strip {
                    initial: &initial[rows.clone()],
                    problem: self.0.block(rows, cols.clone(), 0..b.rows),
                    prefetches: std::array::from_fn(|col| col * strips / COLS == index),
                };
                match block.problem.words {
                    Words::I8Quads if const { S::MAY_HAVE_QUADS } => {
                        with_type::<S, Bytes<4>>(simd, &block)
                    }
                    Words::I8Quads | Words::I8Pairs => with_type::<S, Bytes<2>>(simd, &block),
                    Words::Bf16Pairs if const { S::MAY_HAVE_PAIRS } => {
                        with_type::<S, Pairs>(simd, &block)
                    }
                    Words::Bf16Pairs | Words::Float => match b.dtype.float_type() {
                        FloatType::F32 => with_type::<S, f32>(simd, &block),
                        FloatType::F16 => with_type::<S, f16>(simd, &block),
                        FloatType::Bf16 => with_type::<S, bf16>(simd, &block),
                    },
                }
            }
        }
    }
}

/// Some rows and columns of [`Dots`].
struct Strip<'a> {
    problem: Problem,
    /// Each row's [`Format::initial_sums`].
    initial: &'a [f32],
    /// For which of the columns it prefetches. Strips take turns, since a burst would stall the first.
    prefetches: [bool; COLS],
}

#[inline(always)]
fn with_type<S: Simd, B: Format>(simd: S, block: &Strip<'_>) {
    let rows = block.problem.a.rows;
    if rows == 1 {
        simd.enter(DotBlock::<B, 1>(block, PhantomData));
    } else if rows == 2 {
        simd.enter(DotBlock::<B, 2>(block, PhantomData));
    } else if const { S::REGISTERS >= 32 } {
        match rows {
            3 => simd.enter(DotBlock::<B, 3>(block, PhantomData)),
            _ => simd.enter(DotBlock::<B, 4>(block, PhantomData)),
        }
    }
}

/// [`Dots`] for `ROWS` rows of A, with `B` the type of B.
struct DotBlock<'a, B, const ROWS: usize>(&'a Strip<'a>, PhantomData<B>);

impl<B: Format, const ROWS: usize> Task for DotBlock<'_, B, ROWS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Strip {
            problem,
            initial,
            prefetches,
        } = *self.0;
        let b = problem.b;
        let column_bytes = b.col_stride.wrapping_mul(B::DTYPE.size() as isize);
        let columns_ahead = (AHEAD_BYTES / (b.rows * B::DTYPE.size())).max(COLS);
        let ahead = column_bytes.wrapping_mul(columns_ahead as isize);
        let ahead = prefetches.map(|prefetches| if prefetches { ahead } else { 0 });
        let mut col = 0;
        while col < b.cols {
            // The last few columns go one by one, each computed four times over.
            let is_whole = col + COLS <= b.cols;
            let first = b.pointer.wrapping_offset(col as isize * column_bytes);
            let apart = if is_whole { column_bytes } else { 0 };
            let mut totals = [[0.0; COLS]; ROWS];
            // SAFETY: the terms of `multiply`, for four columns or one from `col`.
            unsafe {
                let sums = Self::sums(simd, problem, first, apart, ahead);
                for (row, sums) in sums.into_iter().enumerate() {
                    if B::WORDS.are_integers() {
                        for (total, sum) in totals[row].iter_mut().zip(sums) {
                            let sum = f32::from_bits(sum_of_lanes(simd, simd.to_bits(sum)));
                            *total = B::add_one(initial[row], sum);
                        }
                    } else {
                        simd.store_four_sums(totals[row].as_mut_ptr(), sums);
                    }
                }
                if is_whole {
                    write::<B, ROWS, COLS>(problem, col, totals);
                } else {
                    write::<B, ROWS, 1>(problem, col, totals);
                }
            }
            col += if is_whole { COLS } else { 1 };
        }
    }
}

#[expect(clippy::needless_range_loop, reason = "constant loops over registers")]
impl<B: Format, const ROWS: usize> DotBlock<'_, B, ROWS> {
    /// The lanes of the dot products with four columns that are `apart` bytes apart. Each load
    /// prefetches its column's `ahead` bytes further on.
    #[inline(always)]
    unsafe fn sums<S: Simd>(
        simd: S,
        problem: Problem,
        first: *const u8,
        apart: isize,
        ahead: [isize; COLS],
    ) -> [[S::Float; COLS]; ROWS] {
        let Problem { a, b, .. } = problem;
        let mut columns = [first; COLS];
        for index in 0..COLS {
            columns[index] = first.wrapping_offset(index as isize * apart);
        }
        let mut sums = [[simd.splat(0.0); COLS]; ROWS];
        let mut left = [simd.splat(0.0); ROWS];
        let mut right = [simd.splat(0.0); COLS];
        let (mut step, steps, step_bytes) = (0, b.rows / B::ROWS, B::ROWS * B::DTYPE.size());
        // SAFETY: the steps add up to a row of A and a column of B.
        unsafe {
            let rows = a.pointer.cast::<f32>();
            while step + S::WIDTH <= steps {
                for index in 0..COLS {
                    let pointer = columns[index].add(step * step_bytes);
                    simd.prefetch(pointer.wrapping_offset(ahead[index]));
                    right[index] = B::load_column(simd, pointer);
                }
                for row in 0..ROWS {
                    let pointer = rows.add(row * a.row_stride as usize + step);
                    left[row] = simd.load_float(pointer.cast(), DType::F32);
                }
                Self::accumulate(simd, &mut sums, left, right);
                step += S::WIDTH;
            }
            if step < steps {
                for index in 0..COLS {
                    let pointer = columns[index].add(step * step_bytes);
                    right[index] = B::load_column_partial(simd, pointer, steps - step);
                }
                for row in 0..ROWS {
                    let pointer = rows.add(row * a.row_stride as usize + step);
                    left[row] = simd.load_float_partial(pointer.cast(), DType::F32, steps - step);
                }
                Self::accumulate(simd, &mut sums, left, right);
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn accumulate<S: Simd>(
        simd: S,
        sums: &mut [[S::Float; COLS]; ROWS],
        left: [S::Float; ROWS],
        right: [S::Float; COLS],
    ) {
        for row in 0..ROWS {
            for col in 0..COLS {
                // SAFETY: a problem has only words that the CPU can multiply.
                sums[row][col] = unsafe { B::mul_add(simd, left[row], right[col], sums[row][col]) };
            }
        }
    }
}

/// Writes the first `COUNT` of each row's `totals`, plus their start, to C from this column.
#[inline(always)]
unsafe fn write<B: Format, const ROWS: usize, const COUNT: usize>(
    problem: Problem,
    col: usize,
    mut totals: [[f32; COLS]; ROWS],
) {
    // SAFETY: the caller keeps within the rows of C, and so of their start.
    unsafe {
        if let Some((addend, pitch)) = problem.addend() {
            for (row, totals) in totals.iter_mut().enumerate() {
                for (index, total) in totals[..COUNT].iter_mut().enumerate() {
                    *total = B::add_one(*total, *addend.add(row * pitch + col + index));
                }
            }
        }
        for (row, totals) in totals.iter().enumerate() {
            let to = problem.c.pointer.add(row * problem.c.pitch + col);
            to.copy_from_nonoverlapping(totals.as_ptr(), COUNT);
        }
    }
}
