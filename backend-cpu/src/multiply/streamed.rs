//! A few rows of A times a B whose rows are contiguous: B streams from memory once, unpacked.

use super::lookahead::Cursor;
use super::orientation::PANEL_PITCH;
use super::strip::{self, Strips};
use super::{Problem, Product, Start, Workspace, blocked, even_ranges};
use crate::matrix::Matrix;
use crate::simd::{Isa, Simd, Task};

/// Up to this many rows, packing B costs more than it saves.
const FEW_ROWS: usize = 3 * strip::ROWS;
/// About this much of B is visited at a time, while as much again is prefetched.
const CHUNK_BYTES: usize = 16 * 1024;
/// The bytes from which the hardware follows a row of B as a stream of its own.
const LONG_ROW: usize = 4096;
/// The elements from which a panel is no tile that was just used.
const LONG_PANEL: usize = 64 << 10;
/// Keeps the rows of carried sums out of each other's cache sets.
const PADDING: usize = 16;

pub fn suits(Problem { a, b, .. }: Problem) -> bool {
    // Packing gains nothing for a panel that comes from memory, so more rows stream it.
    let is_panel = is_one_run(b) && b.cols <= PANEL_PITCH && b.rows * b.cols >= LONG_PANEL;
    b.col_stride == 1 && a.rows <= FEW_ROWS * (1 + usize::from(is_panel))
}

/// Whether the rows of B are short, and follow each other without gaps.
fn is_one_run(b: Matrix) -> bool {
    b.cols * b.dtype.size() < LONG_ROW && b.row_stride == b.cols as isize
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
            let carried = Product {
                pointer: workspace
                    .carried
                    .reserve(problem.a.rows * (whole_cols + PADDING)),
                pitch: whole_cols + PADDING,
            };
            for depth in problem.chains() {
                let mut chain = problem.cols(0..whole_cols).depth(depth);
                chain.a = workspace.a.words(isa, chain);
                isa.dispatch(Streamed { chain, carried });
            }
        }
        if whole_cols < cols {
            blocked::multiply(isa, workspace, problem.cols(whole_cols..cols));
        }
    }
}

/// One chain of a problem, with A as contiguous rows of words, and B a whole number of panels wide.
struct Streamed {
    chain: Problem,
    /// Room for as many sums as C has.
    carried: Product,
}

impl Task for Streamed {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { chain, carried } = self;
        let Problem { a, b, .. } = chain;
        let panel = strip::panel_vectors::<S>() * S::WIDTH;
        let row_bytes = b.cols * b.dtype.size();
        // Enough steps to outweigh the pass over the carried sums, which grows with their rows.
        let step = chain.step();
        let fewest_rows = (4 * a.rows).clamp(8, 32) * step.min(2);
        let chunk_rows = (CHUNK_BYTES / row_bytes / step * step).max(fewest_rows);
        // Long rows are streams of their own. Short ones look ahead to the next chunk.
        let ahead = match row_bytes {
            LONG_ROW.. => 256,
            _ => b.row_bytes().wrapping_mul(chunk_rows as isize),
        };
        let shares = is_one_run(b).then_some(a.rows.div_ceil(strip::ROWS));
        for depth in even_ranges(b.rows, chunk_rows, step) {
            let (c, start) = match depth.end == b.rows {
                true => (chain.c, chain.start),
                false => (carried, Start::Zero),
            };
            let chunk = Problem { c, start, ..chain };
            for (index, rows) in even_ranges(a.rows, strip::ROWS, 1).enumerate() {
                let earlier_shares =
                    shares.map_or(0, |shares| index * depth.len() * row_bytes / shares);
                let earlier = Product {
                    pointer: carried.pointer.wrapping_add(rows.start * carried.pitch),
                    ..carried
                };
                let strips = Strips {
                    problem: Problem {
                        a: a.block(rows.clone(), depth.start / step..depth.end / step),
                        b: b.block(depth.clone(), 0..b.cols),
                        ..chunk.block(rows, 0..b.cols, 0..0)
                    },
                    panel_bytes: (panel * b.dtype.size()) as isize,
                    ahead: ahead + earlier_shares as isize,
                    shares,
                    carried: (depth.start > 0).then_some(earlier),
                    cursor: Cursor::default(),
                };
                // SAFETY: the chunk lies within the problem and is whole panels, and the chunk
                // before it wrote the carried sums.
                unsafe { strips.multiply(simd) };
            }
        }
    }
}
