//! The cube unit: `C = start + A · B` on one thread, summed in `f32`, or in `i32` for factors of `i8`.
//!
//! There are three methods, chosen by shapes and strides alone:
//!
//! - Many rows: a block of B is packed into panels that stay in the second-level cache, and each
//!   strip of a few rows of A sweeps across them. A is read where it lies.
//! - A few rows, and B in rows: the same strips sweep across B where it lies, a few of its rows at a
//!   time, so that it streams from memory once.
//! - A few rows, and B in columns: dot products, again with B where it lies.
//!
//! The first two sum in the same order, so they give the same bits.
//!
//! 16-bit factors are widened, unless both are `bf16` and the CPU multiplies those in pairs. Then
//! all three methods work on words of two, and a subnormal factor or sum counts as zero. Bytes
//! go through them in words of four, or widened in words of two. Their sums wrap, and are moved as
//! the bits of an `f32`.
#![allow(unsafe_code)]

mod blocked;
mod bytes;
mod dots;
mod format;
mod gathered;
mod lookahead;
mod orientation;
mod panel_cache;
mod panels;
pub mod quantized;
mod streamed;
mod strip;
#[cfg(test)]
mod tests;
mod workspace;

use std::ops::Range;

pub use gathered::Gathered;
pub use orientation::prefers_transpose;
use tilepipe_tile::DType;
pub use workspace::Workspace;

use crate::matrix::{Matrix, copy};
use crate::simd::Isa;

/// The rows and columns of sums that `isa` keeps in registers.
pub fn register_block(isa: Isa) -> [usize; 2] {
    [strip::ROWS, strip::panel_width(isa)]
}

/// Where a product goes: rows of 32-bit sums that are `pitch` elements apart.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub pointer: *mut f32,
    pub pitch: usize,
}

/// What a product is added to.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// Nothing. The old contents are not read.
    Zero,
    /// The old contents.
    Keep,
    /// One contiguous row, for every row.
    Bias(*const f32),
}

/// A multiply, or a block of one, for which the terms of [`multiply`] hold.
#[derive(Clone, Copy)]
struct Problem {
    c: Product,
    a: Matrix,
    b: Matrix,
    start: Start,
    /// The inner dimension is a whole number of these, and with more than one element in each, B
    /// has contiguous rows or columns.
    words: Words,
}

/// What a 32-bit word of a factor holds: the part of the inner dimension that one step takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Words {
    Float,
    Bf16Pairs,
    /// Two `i8`, widened to `i16`.
    I8Pairs,
    I8Quads,
}

impl Words {
    #[inline(always)]
    const fn are_integers(self) -> bool {
        matches!(self, Self::I8Pairs | Self::I8Quads)
    }
}

impl Problem {
    /// The share of these rows and columns that comes from this range of the inner dimension.
    #[inline(always)]
    fn block(self, rows: Range<usize>, cols: Range<usize>, depth: Range<usize>) -> Self {
        let offset = rows.start * self.c.pitch + cols.start;
        Self {
            c: Product {
                pointer: self.c.pointer.wrapping_add(offset),
                ..self.c
            },
            start: match self.start {
                _ if depth.start > 0 => Start::Keep,
                Start::Bias(bias) => Start::Bias(bias.wrapping_add(cols.start)),
                start => start,
            },
            a: self.a.block(rows, depth.clone()),
            b: self.b.block(depth, cols),
            ..self
        }
    }

    /// How much of the inner dimension one step of an inner loop takes.
    #[inline(always)]
    fn step(self) -> usize {
        match self.words {
            Words::Float => 1,
            Words::Bf16Pairs | Words::I8Pairs => 2,
            Words::I8Quads => 4,
        }
    }

    /// The parts of the inner dimension that strips sum from 0, step by step, and then add to C.
    /// They follow from its length alone, so a sum's bits do not depend on the other rows and columns.
    fn chains(self) -> impl Iterator<Item = Range<usize>> {
        /// Longer chains would gather more rounding errors, and their panels would leave the cache.
        const STEPS: usize = 512;
        even_ranges(self.b.rows, STEPS * self.step(), 32)
    }

    #[inline(always)]
    fn rows(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.b.cols, 0..self.b.rows)
    }

    #[inline(always)]
    fn cols(self, cols: Range<usize>) -> Self {
        self.block(0..self.a.rows, cols, 0..self.b.rows)
    }

    #[inline(always)]
    fn depth(self, depth: Range<usize>) -> Self {
        self.block(0..self.a.rows, 0..self.b.cols, depth)
    }

    #[inline(always)]
    fn product(self) -> Matrix {
        let Self { c, a, b, .. } = self;
        Matrix::row_major(c.pointer.cast(), DType::F32, a.rows, b.cols, c.pitch)
    }

    /// The first row of what the product is added to, and the pitch of its rows.
    #[inline(always)]
    fn addend(self) -> Option<(*const f32, usize)> {
        match self.start {
            Start::Zero => None,
            Start::Keep => Some((self.c.pointer, self.c.pitch)),
            Start::Bias(bias) => Some((bias, 0)),
        }
    }
}

/// Cuts `0..length` into the fewest ranges of at most `limit`, of about one size, which is a
/// multiple of `unit`.
fn even_ranges(length: usize, limit: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let size = length.div_ceil(length.div_ceil(limit).max(1));
    ranges(length, size.next_multiple_of(unit).max(1))
}

/// Cuts `0..length` into ranges of `size` and a shorter last one.
fn ranges(length: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..length).step_by(size);
    starts.map(move |start| start..length.min(start + size))
}

/// Sets `c`, of `a.rows` by `b.cols`, to `start + a · b`.
///
/// The order of the sums depends on shapes, strides and `isa`, never on addresses.
///
/// # Safety
///
/// `a` and `b` are readable, both floats or both `i8`, with `a.cols == b.rows`. A bias is readable
/// for `b.cols` sums. The rows of `c` are writable, initialised for [`Start::Keep`], and overlap
/// neither each other nor any input.
pub unsafe fn multiply(
    isa: Isa,
    workspace: &mut Workspace,
    c: Product,
    a: Matrix,
    b: Matrix,
    start: Start,
) {
    debug_assert_eq!(a.cols, b.rows);
    if a.rows == 0 || b.cols == 0 {
        return;
    }
    let problem = Problem {
        c,
        a,
        b,
        start,
        words: Words::Float,
    };
    let can_pair = [a.dtype, b.dtype] == [DType::Bf16; 2]
        && isa.has_pairs()
        && (b.col_stride == 1 || b.transposed().words().is_some());
    let paired = if can_pair { a.cols & !1 } else { 0 };
    // SAFETY: the caller's promise.
    unsafe {
        if a.cols == 0 {
            return write_start(isa, problem);
        }
        if a.dtype == DType::I8 {
            let words = bytes::best_words(isa);
            return bytes::multiply(isa, workspace, Problem { words, ..problem });
        }
        if paired > 0 {
            let part = Problem {
                words: Words::Bf16Pairs,
                ..problem.depth(0..paired)
            };
            by_best_method(isa, workspace, part);
        }
        if paired < a.cols {
            by_best_method(isa, workspace, problem.depth(paired..a.cols));
        }
    }
}

/// # Safety
///
/// The terms of [`multiply`] hold, and no dimension is zero.
unsafe fn by_best_method(isa: Isa, workspace: &mut Workspace, problem: Problem) {
    // SAFETY: the caller's promise.
    unsafe {
        if dots::suits(isa, problem) {
            dots::multiply(isa, workspace, problem);
        } else if streamed::suits(problem) {
            streamed::multiply(isa, workspace, problem);
        } else {
            blocked::multiply(isa, workspace, problem);
        }
    }
}

/// An empty sum leaves only the start.
unsafe fn write_start(isa: Isa, problem: Problem) {
    let c = problem.product();
    let (pointer, col_stride): (*const f32, _) = match problem.start {
        Start::Keep => return,
        Start::Zero => (&0.0, 0),
        Start::Bias(bias) => (bias, 1),
    };
    let source = Matrix {
        pointer: pointer.cast(),
        row_stride: 0,
        col_stride,
        ..c
    };
    // SAFETY: the terms of `multiply`.
    unsafe { copy(isa, c, source) }
}
