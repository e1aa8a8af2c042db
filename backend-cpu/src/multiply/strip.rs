//! The register block: up to six rows of A times panels of B.

use std::marker::PhantomData;

use half::{bf16, f16};
use tilepipe_tile::DType;
use tilepipe_tile::FloatType::{Bf16, F16, F32};

use super::format::{ByColumns, ByteWords, Bytes, Format, Pairs, TwoRows};
use super::lookahead::{Cursor, STEPS};
use super::{Problem, Product, Words};
use crate::simd::{Isa, Simd, Task};

/// The most rows in a strip.
pub const ROWS: usize = 6;

/// Registers across a whole panel. With six rows, the sums fill three quarters of the registers.
pub const fn panel_vectors<S: Simd>() -> usize {
    S::REGISTERS / 8
}

/// Columns in a whole panel. A B of aligned `f32` rows that are this wide is never packed.
pub fn panel_width(isa: Isa) -> usize {
    struct Width;
    impl Task for Width {
        type Output = usize;

        #[inline(always)]
        fn run<S: Simd>(self, _: S) -> usize {
            panel_vectors::<S>() * S::WIDTH
        }
    }
    isa.dispatch(Width)
}

/// One short strip of A or any number of whole ones, as contiguous rows of words, times some
/// panels of B. With whole panels of `f32`, A may have contiguous columns instead.
///
/// `problem.b` gives the type, the row stride and the first panel; its columns are those of all
/// panels. They are either whole panels or one narrower panel of words, whose rows are readable up
/// to a multiple of the register width.
#[derive(Clone, Copy)]
pub struct Strips<'a> {
    pub problem: Problem,
    /// Bytes from one panel to the next.
    pub panel_bytes: isize,
    /// How many bytes ahead of each load from B to prefetch, or 0 if B is in the caches.
    pub ahead: isize,
    /// If B has no gaps between its rows: how many calls each prefetch an equal part of as many
    /// bytes as B has, in order and at an even pace. A burst would stall the multiplies.
    pub shares: Option<usize>,
    /// Sums of earlier steps to go on from, for whole panels that stream from memory.
    pub carried: Option<Product>,
    /// What else to prefetch.
    pub cursor: Cursor<'a>,
}

impl Strips<'_> {
    /// # Safety
    ///
    /// The terms of [`multiply`](super::multiply) hold, with B laid out as this type says.
    #[inline(always)]
    pub unsafe fn multiply<S: Simd>(self, simd: S) {
        match self.problem.words {
            Words::I8Quads if const { S::MAY_HAVE_QUADS } => return self.of_bytes::<S, 4>(simd),
            Words::I8Quads | Words::I8Pairs => return self.of_bytes::<S, 2>(simd),
            Words::Float | Words::Bf16Pairs => {}
        }
        let vectors = self.problem.b.cols.div_ceil(S::WIDTH);
        let by_columns = !self.problem.a.has_contiguous_rows();
        let dtype = self.problem.b.dtype.float_type();
        // Only the blocks that stream go on from carried sums, and a B that repeats one row has
        // those with nothing to prefetch.
        let streams = self.ahead != 0 || self.carried.is_some();
        // Constant conditions keep the blocks that a set cannot use out of the build.
        if const { S::MAY_HAVE_PAIRS } && self.problem.words == Words::Bf16Pairs {
            match (dtype, vectors) {
                (Bf16, _) => self.with_shape::<S, TwoRows, 4, true>(simd),
                (F32 | F16, 1) => self.with_shape::<S, Pairs, 1, false>(simd),
                (F32 | F16, 2) => self.with_shape::<S, Pairs, 2, false>(simd),
                (F32 | F16, 3) => self.with_shape::<S, Pairs, 3, false>(simd),
                (F32 | F16, _) => self.with_shape::<S, Pairs, 4, false>(simd),
            }
        } else if const { panel_vectors::<S>() == 4 } {
            match (dtype, vectors) {
                (F16, _) => self.streaming::<S, f16, 4>(simd),
                (Bf16, _) => self.streaming::<S, bf16, 4>(simd),
                (F32, _) if by_columns => self.with_shape::<S, ByColumns, 4, false>(simd),
                (F32, 1) => self.with_shape::<S, f32, 1, false>(simd),
                (F32, 2) => self.with_shape::<S, f32, 2, false>(simd),
                (F32, 3) => self.with_shape::<S, f32, 3, false>(simd),
                (F32, _) if streams => self.streaming::<S, f32, 4>(simd),
                (F32, _) => self.with_shape::<S, f32, 4, false>(simd),
            }
        } else {
            match (dtype, vectors) {
                (F16, _) => self.streaming::<S, f16, 2>(simd),
                (Bf16, _) => self.streaming::<S, bf16, 2>(simd),
                (F32, _) if by_columns => self.with_shape::<S, ByColumns, 2, false>(simd),
                (F32, 1) => self.with_shape::<S, f32, 1, false>(simd),
                (F32, _) if streams => self.streaming::<S, f32, 2>(simd),
                (F32, _) => self.with_shape::<S, f32, 2, false>(simd),
            }
        }
    }

    #[inline(always)]
    fn of_bytes<S: Simd, const STEP: usize>(&self, simd: S) {
        let b = self.problem.b;
        let (is_plain, vectors) = (b.dtype == DType::I8, b.cols.div_ceil(S::WIDTH));
        if const { panel_vectors::<S>() == 4 } {
            match vectors {
                _ if is_plain => self.streaming::<S, Bytes<STEP>, 4>(simd),
                1 => self.with_shape::<S, ByteWords<STEP>, 1, false>(simd),
                2 => self.with_shape::<S, ByteWords<STEP>, 2, false>(simd),
                3 => self.with_shape::<S, ByteWords<STEP>, 3, false>(simd),
                _ => self.with_shape::<S, ByteWords<STEP>, 4, false>(simd),
            }
        } else {
            match vectors {
                _ if is_plain => self.streaming::<S, Bytes<STEP>, 2>(simd),
                1 => self.with_shape::<S, ByteWords<STEP>, 1, false>(simd),
                _ => self.with_shape::<S, ByteWords<STEP>, 2, false>(simd),
            }
        }
    }

    /// For a B that is read where it lies. One or two rows take several panels at once: their sums
    /// would otherwise each wait for the step before.
    #[inline(always)]
    fn streaming<S: Simd, B: Format, const VECTORS: usize>(&self, simd: S) {
        let Problem { a, b, .. } = self.problem;
        let wide = |vectors: usize| {
            let panel_bytes = (vectors * S::WIDTH * B::DTYPE.size()) as isize;
            (b.cols.is_multiple_of(vectors * S::WIDTH)).then_some(Self {
                panel_bytes,
                ..*self
            })
        };
        if const { S::WIDTH < 16 }
            && a.rows == 1
            && let Some(wide) = wide(8)
        {
            simd.enter(RegisterBlock::<B, 1, 8, true>(&wide, PhantomData));
        } else if const { VECTORS < 4 }
            && a.rows == 2
            && let Some(wide) = wide(4)
        {
            simd.enter(RegisterBlock::<B, 2, 4, true>(&wide, PhantomData));
        } else {
            self.with_shape::<S, B, VECTORS, true>(simd);
        }
    }

    #[inline(always)]
    fn with_shape<S: Simd, B: Format, const VECTORS: usize, const STREAMS: bool>(&self, simd: S) {
        match self.problem.a.rows {
            1 => simd.enter(RegisterBlock::<B, 1, VECTORS, STREAMS>(self, PhantomData)),
            2 => simd.enter(RegisterBlock::<B, 2, VECTORS, STREAMS>(self, PhantomData)),
            3 => simd.enter(RegisterBlock::<B, 3, VECTORS, STREAMS>(self, PhantomData)),
            4 => simd.enter(RegisterBlock::<B, 4, VECTORS, STREAMS>(self, PhantomData)),
            5 => simd.enter(RegisterBlock::<B, 5, VECTORS, STREAMS>(self, PhantomData)),
            _ => simd.enter(RegisterBlock::<B, ROWS, VECTORS, STREAMS>(
                self,
                PhantomData,
            )),
        }
    }
}

/// Strips of `ROWS` rows, whose panels are `VECTORS` registers of `B` wide, and are
/// prefetched if B `STREAMS` from memory.
struct RegisterBlock<'a, B, const ROWS: usize, const VECTORS: usize, const STREAMS: bool>(
    &'a Strips<'a>,
    PhantomData<B>,
);

impl<B: Format, const ROWS: usize, const VECTORS: usize, const STREAMS: bool> Task
    for RegisterBlock<'_, B, ROWS, VECTORS, STREAMS>
{
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Problem { a, b, c, .. } = self.0.problem;
        let mut cursor = self.0.cursor;
        // How far the prefetches move on with each row of B, and with each panel.
        let (pace, panel_pace) = match self.0.shares {
            Some(shares) if STREAMS => {
                let pace = (VECTORS * S::WIDTH * B::DTYPE.size()).div_ceil(shares);
                (pace as isize, (pace * b.rows) as isize)
            }
            _ => (b.row_stride * B::DTYPE.size() as isize, self.0.panel_bytes),
        };
        for row in (0..a.rows / ROWS).map(|strip| strip * ROWS) {
            let mut left = [a.pointer.cast::<f32>(); ROWS];
            for (index, pointer) in left.iter_mut().enumerate() {
                *pointer = opaque(pointer.wrapping_offset((row + index) as isize * a.row_stride));
            }
            // SAFETY: the terms of `Strips::multiply`, which alone makes blocks.
            let initial = unsafe { B::initial_sums(simd, left, b.rows / B::ROWS) };
            let mut panel = b.pointer;
            let mut ahead = panel.wrapping_offset(self.0.ahead);
            let mut col = 0;
            while col < b.cols {
                for index in 0..ROWS {
                    let start = opaque(c.pointer.wrapping_add((row + index) * c.pitch + col));
                    for line in 0..(VECTORS * S::WIDTH).div_ceil(16) {
                        simd.prefetch(start.wrapping_add(16 * line).cast());
                    }
                }
                // SAFETY: the terms of `Strips::multiply`, which alone makes blocks.
                unsafe {
                    let sums = self.first_sums(simd, initial, row, col);
                    self.write(
                        simd,
                        self.sums(simd, left, sums, [panel, ahead], pace, &mut cursor),
                        row,
                        col,
                    )
                };
                panel = panel.wrapping_offset(self.0.panel_bytes);
                ahead = ahead.wrapping_offset(panel_pace);
                col += VECTORS * S::WIDTH;
            }
        }
    }
}

#[expect(clippy::needless_range_loop, reason = "constant loops over registers")]
impl<B: Format, const ROWS: usize, const VECTORS: usize, const STREAMS: bool>
    RegisterBlock<'_, B, ROWS, VECTORS, STREAMS>
{
    #[inline(always)]
    unsafe fn first_sums<S: Simd>(
        &self,
        simd: S,
        initial: [f32; ROWS],
        top: usize,
        col: usize,
    ) -> [[S::Float; VECTORS]; ROWS] {
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        for row in 0..ROWS {
            sums[row] = [simd.splat(initial[row]); VECTORS];
        }
        if STREAMS && let Some(Product { pointer, pitch }) = self.0.carried {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let at = (top + row) * pitch + col + vector * S::WIDTH;
                    // SAFETY: there is a carried sum for each element of C, which is whole panels.
                    let carried = unsafe { simd.load_float(pointer.add(at).cast(), DType::F32) };
                    sums[row][vector] = B::add(simd, sums[row][vector], carried);
                }
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn sums<S: Simd>(
        &self,
        simd: S,
        mut left: [*const f32; ROWS],
        mut sums: [[S::Float; VECTORS]; ROWS],
        [panel, ahead]: [*const u8; 2],
        pace: isize,
        cursor: &mut Cursor<'_>,
    ) -> [[S::Float; VECTORS]; ROWS] {
        let b = self.0.problem.b;
        let row_bytes = b.row_stride * B::DTYPE.size() as isize;
        let steps = b.rows / B::ROWS;
        let mut right = [panel, opaque(ahead)];
        // SAFETY: the steps add up to the rows of B.
        unsafe {
            for round in 0..steps / STEPS {
                if !STREAMS {
                    cursor.advance(simd);
                }
                for step in 0..STEPS {
                    self.step(
                        simd,
                        &mut left,
                        round * STEPS + step,
                        &mut right,
                        [row_bytes, pace],
                        &mut sums,
                    );
                }
            }
            for step in steps - steps % STEPS..steps {
                self.step(
                    simd,
                    &mut left,
                    step,
                    &mut right,
                    [row_bytes, pace],
                    &mut sums,
                );
            }
        }
        sums
    }

    /// Adds the product of a column of A and a row of the panel, and moves on to the next row.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        &self,
        simd: S,
        left: &mut [*const f32; ROWS],
        col: usize,
        [panel, ahead]: &mut [*const u8; 2],
        [row_bytes, pace]: [isize; 2],
        sums: &mut [[S::Float; VECTORS]; ROWS],
    ) {
        if STREAMS {
            B::prefetch::<S, VECTORS>(simd, *ahead, pace);
        }
        // SAFETY: a panel's rows are readable in whole registers, A has a word for each step, and
        // a problem has only words that the CPU can multiply.
        unsafe {
            let right = B::load::<S, VECTORS>(simd, *panel, row_bytes);
            for row in 0..ROWS {
                let word = if B::TAKES_COLUMNS {
                    left[0].add(row)
                } else {
                    left[row].add(col)
                };
                let left = simd.splat(word.read_unaligned());
                for vector in 0..VECTORS {
                    sums[row][vector] = B::mul_add(simd, left, right[vector], sums[row][vector]);
                }
            }
        }
        if B::TAKES_COLUMNS {
            // A later strip's words: the hardware does not foresee lines that lie so far apart.
            simd.prefetch(left[0].wrapping_add(2 * ROWS).cast());
            left[0] = opaque(left[0].wrapping_offset(self.0.problem.a.col_stride));
        }
        *panel = opaque(panel.wrapping_offset(B::ROWS as isize * row_bytes));
        *ahead = opaque(ahead.wrapping_offset(B::ROWS as isize * pace));
    }

    #[inline(always)]
    unsafe fn write<S: Simd>(
        &self,
        simd: S,
        mut sums: [[S::Float; VECTORS]; ROWS],
        top: usize,
        col: usize,
    ) {
        let problem = self.0.problem;
        let last = VECTORS - 1;
        let tail = (problem.b.cols - col - last * S::WIDTH).min(S::WIDTH);
        // With AVX-512 a mask is cheaper than the test.
        let whole = S::WIDTH < 16 && tail == S::WIDTH;
        // SAFETY: each row is touched from `col` to the end of the panel or of the row.
        unsafe {
            if let Some((addend, pitch)) = problem.addend() {
                let mut from = addend.add(top * pitch + col);
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let from = from.add(vector * S::WIDTH).cast();
                        let old = if vector < last || whole {
                            simd.load_float(from, DType::F32)
                        } else {
                            simd.load_float_partial(from, DType::F32, tail)
                        };
                        sums[row][vector] = B::add(simd, old, sums[row][vector]);
                    }
                    from = opaque(from.wrapping_add(pitch));
                }
            }
            let mut to = problem.c.pointer.add(top * problem.c.pitch + col);
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let to = to.add(vector * S::WIDTH).cast();
                    if vector < last || whole {
                        simd.store_float(to, DType::F32, sums[row][vector]);
                    } else {
                        simd.store_float_partial(to, DType::F32, sums[row][vector], tail);
                    }
                }
                to = opaque(to.wrapping_add(problem.c.pitch)).cast_mut();
            }
        }
    }
}

/// Hides where a pointer came from. The optimiser would otherwise derive related pointers from one
/// another inside the loop, with additions that compete with the multiplies.
#[inline(always)]
fn opaque<T>(#[allow(unused_mut)] mut pointer: *const T) -> *const T {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    #[allow(clippy::pointers_in_nomem_asm_block, reason = "it is not dereferenced")]
    // SAFETY: the assembly is empty.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) pointer, options(pure, nomem, nostack, preserves_flags));
    }
    pointer
}
