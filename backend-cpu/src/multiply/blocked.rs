//! Any multiply, as strips of A that sweep across cached blocks of B.

use std::ops::Range;

use super::lookahead::Lookahead;
use super::orientation::reads_columns;
use super::strip::{self, Strips};
use super::{Problem, Workspace, even_ranges};
use crate::matrix::Matrix;
use crate::simd::{Isa, Simd, Task};

/// An A and a C this small together are tiles that were just used, or were asked for in advance.
const CACHED_ELEMENTS: usize = 48 << 10;
/// Strips are grouped until a group takes this many steps, which outweighs setting it up.
const GROUP_STEPS: usize = 2048;

/// # Safety
///
/// The terms of [`multiply`](super::multiply) hold, and no dimension is zero.
pub unsafe fn multiply(isa: Isa, workspace: &mut Workspace, problem: Problem) {
    let Problem { a, b, .. } = problem;
    // With few rows, the next block is on its way in for most of this one's time, and needs room.
    let share = if a.rows <= 256 { 4 } else { 2 };
    let elements = crate::caches::second_level_bytes() / share / size_of::<f32>();
    let panel = strip::panel_width(isa);
    let steps = problem
        .chains()
        .next()
        .map_or(1, |first| first.len() / problem.step());
    let width = (elements / steps / panel).max(1) * panel;
    let mut due = None;
    for cols in even_ranges(b.cols, width, panel) {
        for depth in problem.chains() {
            let next = problem.block(0..a.rows, cols.clone(), depth);
            if let Some(block) = due.replace(next) {
                let next_b = Some(next.b).filter(|&b| !workspace.panel_cache.keeps(b));
                isa.dispatch(CacheBlock::new(isa, workspace, block, next_b));
            }
        }
    }
    if let Some(block) = due {
        isa.dispatch(CacheBlock::new(isa, workspace, block, None));
    }
}

/// The part of a multiply whose B fits the second-level cache.
struct CacheBlock<'a> {
    isa: Isa,
    workspace: &'a mut Workspace,
    problem: Problem,
    /// The next block's B, until it is queued for prefetching.
    next: Option<Matrix>,
}

impl Task for CacheBlock<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let Problem { a, b, .. } = self.problem;
        let width = strip::panel_vectors::<S>() * S::WIDTH;
        // SAFETY: the terms of `multiply`.
        let panels = unsafe { self.workspace.panels(self.isa, self.problem, width) };
        let strip_steps = panels.whole.rows * (b.cols / width).max(1);
        let by_columns = reads_columns(a, b.cols, width);
        // Transposing A goes by whole squares.
        let fewest = if a.has_contiguous_rows() { 1 } else { 8 };
        let group = strip::ROWS * (GROUP_STEPS / strip_steps).clamp(fewest, 16);
        for rows in groups(a.rows, group) {
            self.look_ahead::<S>(rows.clone(), group, strip_steps, by_columns);
            let steps = strip_steps * rows.len().div_ceil(strip::ROWS);
            let mut cursor = self.workspace.lookahead.take::<S>(steps);
            let mut problem = self.problem.rows(rows);
            if !by_columns {
                // SAFETY: the terms of `multiply`.
                problem.a = unsafe { self.workspace.a.words(self.isa, problem) };
            }
            for (b, col) in [(panels.whole, 0), (panels.rest, panels.whole.cols)] {
                if b.cols == 0 {
                    continue;
                }
                let strips = Strips {
                    problem: Problem {
                        a: problem.a,
                        b,
                        ..problem.cols(col..col + b.cols)
                    },
                    panel_bytes: panels.panel_bytes,
                    ahead: 0,
                    shares: None,
                    carried: None,
                    cursor: std::mem::take(&mut cursor),
                };
                // SAFETY: the panels hold B in the layout that strips need.
                unsafe { strips.multiply(simd) };
            }
        }
    }
}

impl<'a> CacheBlock<'a> {
    fn new(isa: Isa, workspace: &'a mut Workspace, problem: Problem, next: Option<Matrix>) -> Self {
        Self {
            isa,
            workspace,
            problem,
            next,
        }
    }

    /// Asks for the next group's rows of A and C, and for the next block of B once it is due: any
    /// earlier, A and C would push it out of the cache again.
    #[inline(always)]
    fn look_ahead<S: Simd>(
        &mut self,
        rows: Range<usize>,
        group: usize,
        strip_steps: usize,
        by_columns: bool,
    ) {
        let lookahead = &mut self.workspace.lookahead;
        let Problem { a, b, .. } = self.problem;
        let steps_after = (a.rows - rows.end) / strip::ROWS * strip_steps;
        let is_due = |next: &mut Matrix| steps_after < 2 * Lookahead::steps_for::<S>(*next);
        if let Some(next) = self.next.take_if(is_due) {
            lookahead.push(next);
        }
        if rows.end < a.rows && a.rows * (a.cols + b.cols) > CACHED_ELEMENTS {
            let next = self.problem.rows(rows.end..a.rows.min(rows.end + group));
            // A few rows of contiguous columns are too scattered to be worth listing.
            let a = next
                .a
                .block(0..next.a.rows, 0..if by_columns { 0 } else { next.a.cols });
            lookahead.push_urgent([a, next.product()]);
        }
    }
}

/// Cuts rows into groups of whole strips, and one or two short strips. A very short strip is slow,
/// so it takes rows from the one before.
fn groups(rows: usize, group: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let left = rows - start;
        let size = match (left / strip::ROWS, left % strip::ROWS) {
            (0, 0) => return None,
            (0, _) => left,
            (1, 1..=3) => left.div_ceil(2),
            (whole, 1..=3) => group.min((whole - 1) * strip::ROWS),
            (whole, _) => group.min(whole * strip::ROWS),
        };
        start += size;
        Some(start - size..start)
    })
}
