//! Memory for packed operands.

use std::mem::MaybeUninit;

use tilepipe_tile::DType;

use super::Problem;
use super::lookahead::Lookahead;
use crate::matrix::{Matrix, copy};
use crate::simd::Isa;

/// One thread's room for packed operands. It grows on demand, to about half the second-level cache.
#[derive(Default)]
pub struct Workspace {
    pub(super) a: Buffer,
    pub(super) b: Buffer,
    pub(super) lookahead: Lookahead,
}

impl Workspace {
    /// Says that `matrix` will be read or written soon. The next multiplies bring it into the
    /// second-level cache as they compute, at about 3 bytes a cycle. It is never dereferenced.
    pub fn expect(&mut self, matrix: Matrix) {
        self.lookahead.push(matrix);
    }
}

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "reached through pointers")] [f32; 16]);

#[derive(Default)]
pub(super) struct Buffer(Box<[MaybeUninit<CacheLine>]>);

impl Buffer {
    /// Room for `length` floats, aligned to a cache line. Earlier contents may be lost.
    pub fn reserve(&mut self, length: usize) -> *mut f32 {
        let lines = length.div_ceil(16);
        if self.0.len() < lines {
            self.0 = Box::new_uninit_slice(lines);
        }
        self.0.as_mut_ptr().cast()
    }

    /// A as contiguous rows of words: itself if it is that, else [held](Self::hold).
    ///
    /// # Safety
    ///
    /// As for `hold`.
    #[inline(always)]
    pub unsafe fn words(&mut self, isa: Isa, problem: Problem) -> Matrix {
        let a = problem.a;
        let in_place = if problem.is_paired {
            a.pairs()
        } else {
            (a.dtype == DType::F32 && a.has_contiguous_rows()).then_some(a)
        };
        // SAFETY: the caller's promise.
        in_place.unwrap_or_else(|| unsafe { self.hold(isa, problem) })
    }

    /// A copy of A as aligned rows of words, valid until this buffer is next used.
    ///
    /// # Safety
    ///
    /// A is a readable float matrix outside this buffer.
    pub unsafe fn hold(&mut self, isa: Isa, problem: Problem) -> Matrix {
        let (a, step) = (problem.a, problem.step());
        let pitch = (a.cols / step).next_multiple_of(16);
        let pointer = self.reserve(a.rows * pitch).cast();
        let dtype = if problem.is_paired {
            a.dtype
        } else {
            DType::F32
        };
        // SAFETY: the room was just reserved, and the caller vouches for A.
        unsafe {
            copy(
                isa,
                Matrix::row_major(pointer, dtype, a.rows, a.cols, pitch * step),
                a,
            )
        };
        Matrix::row_major(pointer, DType::F32, a.rows, a.cols / step, pitch)
    }
}
