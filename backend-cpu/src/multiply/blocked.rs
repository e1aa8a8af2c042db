//! Cutting a multiply into strips of A and cached blocks of B.

use std::ops::Range;

use tilepipe_tile::DType;

use super::strip::{self, Strip};
use super::workspace::Buffer;
use super::{Problem, Workspace, even_ranges, ranges};
use crate::matrix::{Matrix, copy};
use crate::simd::{Isa, Simd, Task};

/// Up to this many rows, packing B costs more than it saves.
const FEW_ROWS: usize = 2 * strip::ROWS;
/// The most of the inner dimension that is summed in registers.
const DEPTH: usize = 512;
/// The most elements in a packed block of B.
const BLOCK: usize = 128 * 1024;

/// # Safety
///
/// The terms of [`multiply`](super::multiply) hold, and no dimension is zero.
pub unsafe fn multiply(isa: Isa, workspace: &mut Workspace, problem: Problem) {
    isa.dispatch(Blocked {
        isa,
        workspace,
        problem,
    });
}

struct Blocked<'a> {
    isa: Isa,
    workspace: &'a mut Workspace,
    problem: Problem,
}

impl Task for Blocked<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let Problem { a, b, .. } = self.problem;
        let panel = strip::panel_vectors::<S>() * S::WIDTH;
        let streams = a.rows <= FEW_ROWS && b.col_stride == 1;
        let depth = if streams { streamed_rows(b) } else { DEPTH };
        let width = if streams {
            b.cols
        } else {
            BLOCK / DEPTH.min(b.rows)
        };
        for cols in even_ranges(b.cols, width, panel) {
            for depth in even_ranges(b.rows, depth, 1) {
                let block = self.problem.block(0..a.rows, cols.clone(), depth);
                // SAFETY: the block lies within the problem.
                unsafe { self.multiply_block(simd, block, streams) };
            }
        }
    }
}

/// How many rows of a streamed B to take at a time: about 8 KB, which stays in the first-level
/// cache beside the next 8 KB, but enough rows to outweigh the pass over C.
fn streamed_rows(b: Matrix) -> usize {
    (8192 / (b.cols * b.dtype.size())).clamp(8, DEPTH)
}

/// A block of B as whole panels, and a narrower one for the columns left over.
struct Panels {
    whole: Matrix,
    panel_bytes: isize,
    ahead: isize,
    rest: Matrix,
}

impl Blocked<'_> {
    #[inline(always)]
    unsafe fn multiply_block<S: Simd>(&mut self, simd: S, block: Problem, streams: bool) {
        let width = strip::panel_vectors::<S>() * S::WIDTH;
        let in_place = streams || is_panel_already(block);
        // SAFETY: the panels hold the block of B in the layout that a strip needs.
        unsafe {
            let panels = Panels::new(self.isa, &mut self.workspace.b, block.b, width, in_place);
            for rows in strips(block.a.rows) {
                let mut problem = block.rows(rows);
                if problem.a.dtype != DType::F32 {
                    problem.a = self.workspace.a.hold(self.isa, problem.a);
                }
                for (b, col) in [(panels.whole, 0), (panels.rest, panels.whole.cols)] {
                    let strip = Strip {
                        problem: Problem {
                            b,
                            ..problem.cols(col..col + b.cols)
                        },
                        panel_bytes: panels.panel_bytes,
                        ahead: panels.ahead,
                    };
                    if b.cols > 0 {
                        strip.multiply(simd);
                    }
                }
            }
        }
    }
}

/// Whether B is as good as packed: narrow, dense `f32`, and aligned unless it is little used.
fn is_panel_already(Problem { a, b, .. }: Problem) -> bool {
    let dense = b.dtype == DType::F32 && b.col_stride == 1 && b.row_stride.unsigned_abs() <= 128;
    let aligned = (b.pointer.addr() | b.row_bytes() as usize).is_multiple_of(64);
    dense && (aligned || a.rows <= 48)
}

/// Cuts rows into strips. A strip of one or two rows is slow, so the last two share theirs.
fn strips(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let size = match rows - start {
            0 => return None,
            left if left <= strip::ROWS => left,
            left if left < 2 * strip::ROWS => left.div_ceil(2),
            _ => strip::ROWS,
        };
        start += size;
        Some(start - size..start)
    })
}

impl Panels {
    /// Lays out `b` in panels of `width` columns, leaving the whole ones `in_place` if told to.
    ///
    /// # Safety
    ///
    /// `b` is a readable float matrix, and has contiguous rows if it stays in place.
    unsafe fn new(isa: Isa, buffer: &mut Buffer, b: Matrix, width: usize, in_place: bool) -> Self {
        let whole_cols = b.cols - b.cols % width;
        let whole = b.block(0..b.rows, 0..whole_cols);
        let rest = b.block(0..b.rows, whole_cols..b.cols);
        let packed_cols = if in_place { 0 } else { whole_cols };
        let rest_pitch = rest.cols.next_multiple_of(isa.width());
        let room = buffer.reserve(b.rows * (packed_cols + rest_pitch));
        let packed = |col: usize, cols, pitch| {
            let pointer = room.wrapping_add(col * b.rows).cast();
            Matrix::row_major(pointer, DType::F32, b.rows, cols, pitch)
        };
        let packed_rest = packed(packed_cols, rest.cols, rest_pitch);
        // SAFETY: every panel lies in the room just reserved.
        unsafe {
            for cols in ranges(packed_cols, width) {
                copy(
                    isa,
                    packed(cols.start, width, width),
                    b.block(0..b.rows, cols),
                );
            }
            if rest.cols < rest_pitch {
                room.add(packed_cols * b.rows)
                    .write_bytes(0, b.rows * rest_pitch);
            }
            copy(isa, packed_rest, rest);
        }
        if in_place {
            Self {
                whole,
                panel_bytes: (width * b.dtype.size()) as isize,
                ahead: b.row_bytes().wrapping_mul(streamed_rows(b) as isize),
                rest: packed_rest,
            }
        } else {
            Self {
                whole: packed(0, whole_cols, width),
                panel_bytes: (width * b.rows * size_of::<f32>()) as isize,
                ahead: 2048,
                rest: packed_rest,
            }
        }
    }
}
