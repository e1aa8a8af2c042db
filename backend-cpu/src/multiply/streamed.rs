//! A few rows of A times a B whose rows are contiguous: B streams from memory once, unpacked.

use super::lookahead::Cursor;
use super::strip::{self, Strips};
use super::{Problem, Workspace, blocked, even_ranges, ranges};
use crate::simd::{Isa, Simd, Task};

/// Up to this many rows, packing B costs more than it saves.
const FEW_ROWS: usize = 3 * strip::ROWS;
/// The most of the inner dimension for which A is widened at once.
const DEPTH: usize = 4096;
/// About this much of B is visited at a time, while as much again is prefetched.
const CHUNK_BYTES: usize = 16 * 1024;

pub fn suits(Problem { a, b, .. }: Problem) -> bool {
    a.rows <= FEW_ROWS && b.col_stride == 1
}

/// # Safety
///
/// The terms of [`multiply`](super::multiply) hold, no dimension is zero, and the problem [`suits`].
pub unsafe fn multiply(isa: Isa, workspace: &mut Workspace, problem: Problem) {
    let cols = problem.b.cols;
    let whole_cols = cols - cols % strip::panel_width(isa);
    // SAFETY: both parts lie within the problem.
    unsafe {
        if whole_cols > 0 {
            for depth in even_ranges(problem.b.rows, DEPTH, 16) {
                let mut part = problem.cols(0..whole_cols).depth(depth);
                part.a = workspace.a.words(isa, part);
                isa.dispatch(Streamed(part));
            }
        }
        if whole_cols < cols {
            blocked::multiply(isa, workspace, problem.cols(whole_cols..cols));
        }
    }
}

/// A problem with A as contiguous rows of words, and B a whole number of panels wide.
struct Streamed(Problem);

impl Task for Streamed {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Problem { a, b, .. } = self.0;
        let panel = strip::panel_vectors::<S>() * S::WIDTH;
        let strip_rows = a.rows.div_ceil(a.rows.div_ceil(strip::ROWS));
        let row_bytes = b.cols * b.dtype.size();
        // Enough steps to outweigh the pass over C, which grows with its rows.
        let step = self.0.step();
        let fewest_rows = (4 * a.rows).clamp(16, 32) * step.min(2);
        let chunk_rows = (CHUNK_BYTES / row_bytes / step * step).max(fewest_rows);
        // Long rows are streams of their own. Short ones look ahead to the next chunk.
        let ahead = match row_bytes {
            4096.. => 512,
            _ => b.row_bytes().wrapping_mul(chunk_rows as isize),
        };
        for depth in ranges(b.rows, chunk_rows) {
            for rows in ranges(a.rows, strip_rows) {
                let strips = Strips {
                    problem: Problem {
                        a: a.block(rows.clone(), depth.start / step..depth.end / step),
                        ..self.0.block(rows, 0..b.cols, depth.clone())
                    },
                    panel_bytes: (panel * b.dtype.size()) as isize,
                    ahead,
                    cursor: Cursor::default(),
                };
                // SAFETY: the block lies within the problem, and is whole panels.
                unsafe { strips.multiply(simd) };
            }
        }
    }
}
