//! The register block: up to six rows of A times panels of B.

use std::marker::PhantomData;

use half::{bf16, f16};
use tilepipe_tile::{DType, Element};

use super::Problem;
use crate::simd::{Simd, Task};

/// The most rows in a strip.
pub const ROWS: usize = 6;

/// Registers across a whole panel. With six rows, the sums fill three quarters of the registers.
pub const fn panel_vectors<S: Simd>() -> usize {
    S::REGISTERS / 8
}

/// A few rows of A, as `f32`, times some panels of B.
///
/// `problem.b` gives the type, the row stride and the first panel; its columns are those of all
/// panels. They are either whole panels or one narrower panel of `f32`, whose rows are readable up
/// to a multiple of the register width.
#[derive(Clone, Copy)]
pub struct Strip {
    pub problem: Problem,
    /// Bytes from one panel to the next.
    pub panel_bytes: isize,
    /// How many bytes ahead of each load from B to prefetch.
    pub ahead: isize,
}

impl Strip {
    /// # Safety
    ///
    /// The terms of [`multiply`](super::multiply) hold, with B laid out as this type says.
    #[inline(always)]
    pub unsafe fn multiply<S: Simd>(self, simd: S) {
        let vectors = self.problem.b.cols.div_ceil(S::WIDTH);
        // Constant conditions keep the blocks that a set cannot use out of the build.
        if const { panel_vectors::<S>() == 4 } {
            match (self.problem.b.dtype, vectors) {
                (DType::F16, _) => self.with_shape::<S, f16, 4>(simd),
                (DType::Bf16, _) => self.with_shape::<S, bf16, 4>(simd),
                (_, 1) => self.with_shape::<S, f32, 1>(simd),
                (_, 2) => self.with_shape::<S, f32, 2>(simd),
                (_, 3) => self.with_shape::<S, f32, 3>(simd),
                _ => self.with_shape::<S, f32, 4>(simd),
            }
        } else {
            match (self.problem.b.dtype, vectors) {
                (DType::F16, _) => self.with_shape::<S, f16, 2>(simd),
                (DType::Bf16, _) => self.with_shape::<S, bf16, 2>(simd),
                (_, 1) => self.with_shape::<S, f32, 1>(simd),
                _ => self.with_shape::<S, f32, 2>(simd),
            }
        }
    }

    #[inline(always)]
    fn with_shape<S: Simd, B: Element, const VECTORS: usize>(&self, simd: S) {
        match self.problem.a.rows {
            1 => simd.enter(Block::<B, 1, VECTORS>(self, PhantomData)),
            2 => simd.enter(Block::<B, 2, VECTORS>(self, PhantomData)),
            3 => simd.enter(Block::<B, 3, VECTORS>(self, PhantomData)),
            4 => simd.enter(Block::<B, 4, VECTORS>(self, PhantomData)),
            5 => simd.enter(Block::<B, 5, VECTORS>(self, PhantomData)),
            _ => simd.enter(Block::<B, ROWS, VECTORS>(self, PhantomData)),
        }
    }
}

/// A strip of `ROWS` rows, whose panels are `VECTORS` registers of `B` wide.
struct Block<'a, B, const ROWS: usize, const VECTORS: usize>(&'a Strip, PhantomData<B>);

impl<B: Element, const ROWS: usize, const VECTORS: usize> Task for Block<'_, B, ROWS, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Problem { b, c, .. } = self.0.problem;
        let mut panel = b.pointer;
        let mut col = 0;
        while col < b.cols {
            for row in 0..ROWS {
                for vector in (0..VECTORS * S::WIDTH).step_by(16) {
                    simd.prefetch(c.pointer.wrapping_add(row * c.pitch + col + vector).cast());
                }
            }
            // SAFETY: the terms of `Strip::multiply`, which alone makes blocks.
            unsafe { self.write(simd, self.sums(simd, panel), col) };
            panel = panel.wrapping_offset(self.0.panel_bytes);
            col += VECTORS * S::WIDTH;
        }
    }
}

#[expect(clippy::needless_range_loop, reason = "constant loops over registers")]
impl<B: Element, const ROWS: usize, const VECTORS: usize> Block<'_, B, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn sums<S: Simd>(&self, simd: S, mut panel: *const u8) -> [[S::Float; VECTORS]; ROWS] {
        let Problem { a, b, .. } = self.0.problem;
        let vector_bytes = S::WIDTH * size_of::<B>();
        let (row_bytes, ahead) = (b.row_bytes(), self.0.ahead);
        let mut column = a.pointer.cast::<f32>();
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        for _ in 0..b.rows {
            let mut right = [simd.splat(0.0); VECTORS];
            for vector in 0..VECTORS {
                let pointer = panel.wrapping_add(vector * vector_bytes);
                if (vector * vector_bytes).is_multiple_of(64) {
                    simd.prefetch(pointer.wrapping_offset(ahead));
                }
                // SAFETY: a panel's rows are readable in whole registers.
                right[vector] = unsafe { simd.load_float(pointer, B::DTYPE) };
            }
            for row in 0..ROWS {
                // SAFETY: A has `ROWS` rows, and as many columns as B has rows.
                let left = simd.splat(unsafe { *column.offset(row as isize * a.row_stride) });
                for vector in 0..VECTORS {
                    sums[row][vector] = simd.mul_add(left, right[vector], sums[row][vector]);
                }
            }
            column = column.wrapping_offset(a.col_stride);
            panel = panel.wrapping_offset(row_bytes);
        }
        sums
    }

    #[inline(always)]
    unsafe fn write<S: Simd>(&self, simd: S, mut sums: [[S::Float; VECTORS]; ROWS], col: usize) {
        let problem = self.0.problem;
        let last = VECTORS - 1;
        let tail = (problem.b.cols - col - last * S::WIDTH).min(S::WIDTH);
        // SAFETY: each row is touched from `col` to the end of the panel or of the row.
        unsafe {
            if let Some((addend, pitch)) = problem.addend() {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let from = addend.add(row * pitch + col + vector * S::WIDTH).cast();
                        let old = if vector < last || tail == S::WIDTH {
                            simd.load_float(from, DType::F32)
                        } else {
                            simd.load_float_partial(from, DType::F32, tail)
                        };
                        sums[row][vector] = simd.add(old, sums[row][vector]);
                    }
                }
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let offset = row * problem.c.pitch + col + vector * S::WIDTH;
                    let to = problem.c.pointer.add(offset).cast();
                    if vector < last || tail == S::WIDTH {
                        simd.store_float(to, DType::F32, sums[row][vector]);
                    } else {
                        simd.store_float_partial(to, DType::F32, sums[row][vector], tail);
                    }
                }
            }
        }
    }
}
