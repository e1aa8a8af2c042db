//! Memory for packed operands.

use std::mem::MaybeUninit;

use tilepipe_tile::DType;

use super::bytes::Widen;
use super::lookahead::Lookahead;
use super::orientation::PANEL_PITCH;
use super::panel_cache::PanelCache;
use super::panels::Panels;
use super::{Problem, Words};
use crate::matrix::{Matrix, copy};
use crate::simd::Isa;

/// One thread's room for packed operands. It grows on demand, to a few second-level caches.
#[derive(Default)]
pub struct Workspace {
    pub(super) a: Buffer,
    b: Buffer,
    /// Sums that wait for the rest of their chain.
    pub(super) carried: Buffer,
    pub(super) panel_cache: PanelCache,
    is_b_constant: bool,
    pub(super) lookahead: Lookahead,
    pub(super) quantized: super::quantized::Room,
}

impl Workspace {
    /// Says that `matrix` will be read or written after `current`. The next multiplies bring it into the
    /// second-level cache as they compute, at about 3 bytes a cycle. It is never dereferenced.
    pub fn expect(&mut self, current: Matrix, matrix: Matrix) {
        self.lookahead.cancel(current);
        if !self.panel_cache.keeps(matrix) {
            self.lookahead.push(matrix);
        }
    }

    /// Says whether the B of the next multiplies may be kept packed.
    ///
    /// # Safety
    ///
    /// Such a B stays readable and unchanged until [`forget`](Self::forget).
    pub unsafe fn set_b_constant(&mut self, is_b_constant: bool) {
        self.is_b_constant = is_b_constant;
    }

    /// Lets go of every constant B.
    pub fn forget(&mut self) {
        self.is_b_constant = false;
        self.panel_cache.forget();
        self.quantized.forget();
    }

    /// B in panels of `width` columns, valid until the next call.
    ///
    /// # Safety
    ///
    /// The terms of [`multiply`](super::multiply) hold.
    pub(super) unsafe fn panels(&mut self, isa: Isa, problem: Problem, width: usize) -> Panels {
        let in_place = is_panel_already(problem);
        let floats = Panels::room(isa, problem, width, in_place);
        // SAFETY: B is this problem's or an earlier constant one, stays in place only with
        // contiguous rows, and gets the room that was asked for it.
        let pack =
            |b, room| unsafe { Panels::new(isa, room, Problem { b, ..problem }, width, in_place) };
        if self.is_b_constant
            && !in_place
            && let Some(kept) = self
                .panel_cache
                .panels(problem.b, problem.step(), floats, pack)
        {
            return kept;
        }
        pack(problem.b, self.b.reserve(floats))
    }
}

/// Whether B is as good as packed: narrow, dense `f32`, and aligned unless it is little used.
fn is_panel_already(Problem { a, b, .. }: Problem) -> bool {
    let dense =
        b.dtype == DType::F32 && b.col_stride == 1 && b.row_stride.unsigned_abs() <= PANEL_PITCH;
    let aligned = (b.pointer.addr() | b.row_bytes() as usize).is_multiple_of(64);
    dense && (aligned || a.rows <= 48)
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
        let in_place = match problem.words {
            Words::Float => (a.dtype == DType::F32 && a.has_contiguous_rows()).then_some(a),
            Words::Bf16Pairs | Words::I8Quads => a.words(),
            Words::I8Pairs => None,
        };
        // SAFETY: the caller's promise.
        in_place.unwrap_or_else(|| unsafe { self.hold(isa, problem) })
    }

    /// A copy of A as aligned rows of words, valid until this buffer is next used.
    ///
    /// # Safety
    ///
    /// A is readable, and outside this buffer.
    pub unsafe fn hold(&mut self, isa: Isa, problem: Problem) -> Matrix {
        let (a, step) = (problem.a, problem.step());
        let pitch = (a.cols / step).next_multiple_of(16);
        let pointer = self.reserve(a.rows * pitch).cast();
        let words = Matrix::row_major(pointer, DType::F32, a.rows, a.cols / step, pitch);
        let unchanged = Matrix::row_major(pointer, a.dtype, a.rows, a.cols, pitch * step);
        // SAFETY: the room was just reserved, and the caller vouches for A.
        unsafe {
            match problem.words {
                Words::Float => copy(isa, words, a),
                Words::Bf16Pairs | Words::I8Quads => copy(isa, unchanged, a),
                Words::I8Pairs => isa.dispatch(Widen { to: words, from: a }),
            }
        }
        words
    }
}
