//! Shadow memory: numbers kept about each element of a tensor.
//!
//! Elements that no window has told apart share a cell. The cells are the coarsest regular grid
//! that has the edges of all windows so far on its lines, so a tile is usually one cell, whatever
//! its shape. A window that does not fit the grid refines it. That at least halves the cells along
//! one axis, so the cost of all refining is in proportion to the elements touched.

use std::collections::TryReserveError;
use std::ops::ControlFlow::{self, Break, Continue};

use tilepipe_tile::MAX_RANK;

use super::cells::Cells;
use super::window::{Steps, Window, Windows, whole};

pub struct Shadow {
    pub grid: Grid,
    /// Each has a number for every cell of the grid.
    pub planes: Vec<Cells>,
}

/// Its cells are numbered in row-major order. The last along an axis may be smaller.
#[derive(Clone, Copy)]
pub struct Grid {
    rank: usize,
    shape: [usize; MAX_RANK],
    cell_shape: [usize; MAX_RANK],
    cell_counts: [usize; MAX_RANK],
}

/// The cells of a window: `line`, repeated along some outer axes.
#[derive(Clone, Copy)]
pub struct Lines {
    line: Steps,
    /// The count and the pitch of each repetition, from the innermost.
    repeats: [(usize, usize); MAX_RANK],
    rank: usize,
}

impl Shadow {
    /// For a tensor that is not empty.
    pub fn new(shape: &[usize]) -> Self {
        let (rank, shape) = (shape.len(), whole(shape).map(|all| all.end));
        let grid = Grid {
            rank,
            shape,
            cell_shape: shape,
            cell_counts: [1; MAX_RANK],
        };
        Self {
            grid,
            planes: Vec::new(),
        }
    }

    /// Adds a plane of zeros.
    pub fn add_plane(&mut self) {
        self.planes.push(self.grid.plane());
    }

    /// The cells that make up each of `windows`. They hold until the next call.
    pub fn cover<'a>(
        &mut self,
        windows: Windows<'a>,
    ) -> Result<impl Iterator<Item = Lines> + use<'a>, TryReserveError> {
        let Windows {
            window,
            axis,
            shifts,
        } = windows;
        if let Some(finer) = self.grid.refined_for(window) {
            let planes = self.planes.iter().map(|old| self.grid.copy(old, &finer));
            (self.planes, self.grid) = (planes.collect::<Result<_, _>>()?, finer);
        }
        let lines = self.grid.lines(window);
        let pitch: usize = self.grid.cell_counts[axis + 1..].iter().product();
        Ok(shifts.iter().map(move |shift| lines.moved(shift * pitch)))
    }

    /// The first element of `lines` whose number in `plane` is `wanted`, and that number.
    pub fn find(
        &self,
        plane: usize,
        lines: &Lines,
        wanted: impl Fn(u32) -> bool,
    ) -> Option<(Vec<usize>, u32)> {
        let mut visitor = |cells: Steps, value| match wanted(value) {
            true => Break((cells.start, value)),
            false => Continue(()),
        };
        let visit = |line| self.planes[plane].visit(line, &mut visitor);
        let (cell, value) = lines.iter().try_for_each(visit).break_value()?;
        let first = self.grid.elements(cell).map(|along| along.start);
        Some((first[..self.grid.rank].to_vec(), value))
    }

    /// Sets those cells of `lines` that are still 0 in `plane`.
    pub fn fill(&mut self, plane: usize, lines: &Lines, value: u32) -> Result<(), TryReserveError> {
        let plane = &mut self.planes[plane];
        lines.iter().try_for_each(|line| plane.fill(line, value))
    }
}

impl Grid {
    pub fn all_cells(&self) -> Steps {
        Steps::new(0, self.cell_counts.iter().product(), 1)
    }

    pub fn elements(&self, mut cell: usize) -> Window {
        let mut window = [Steps::single(0); MAX_RANK];
        for axis in (0..self.rank).rev() {
            let (len, count) = (self.cell_shape[axis], self.cell_counts[axis]);
            let start = cell % count * len;
            window[axis] = Steps::new(start, len.min(self.shape[axis] - start), 1);
            cell /= count;
        }
        window
    }

    fn plane(&self) -> Cells {
        Cells::new(self.all_cells().end)
    }

    /// A grid with the edges of `window` too, unless this one has them.
    fn refined_for(&self, window: &Window) -> Option<Self> {
        let mut finer = None;
        for (axis, along) in window[..self.rank].iter().enumerate() {
            let (extent, old) = (self.shape[axis], self.cell_shape[axis]);
            if old == 1 {
                continue;
            }
            // Every grid has both ends of an axis on its lines.
            let edges = [along.start, along.end, old].map(|at| if at == extent { 0 } else { at });
            let len = match along.step {
                1 => gcd(edges[0], gcd(edges[1], edges[2])),
                _ => 1,
            };
            if len != 0 && len != old {
                let finer = finer.get_or_insert(*self);
                (finer.cell_shape[axis], finer.cell_counts[axis]) = (len, extent.div_ceil(len));
            }
        }
        finer
    }

    /// A plane of this grid, on a finer one.
    fn copy(&self, plane: &Cells, finer: &Self) -> Result<Cells, TryReserveError> {
        let mut copy = finer.plane();
        let outcome = plane.visit(self.all_cells(), &mut |cells, value| {
            if value == 0 {
                return Continue(());
            }
            proceed(cells.iter().try_for_each(|cell| {
                let lines = finer.lines(&self.elements(cell));
                lines.iter().try_for_each(|line| copy.fill(line, value))
            }))
        });
        outcome.break_value().map_or(Ok(copy), Err)
    }

    /// The cells of a window whose edges are on the grid.
    fn lines(&self, window: &Window) -> Lines {
        let (mut repeats, mut rank) = ([(1, 1); MAX_RANK], 0);
        let (mut first, mut pitch) = (0, 1);
        let (mut line_count, mut line_step) = (1, 1);
        for axis in (0..self.rank).rev() {
            let along = window[axis];
            let (start, count) = match self.cell_shape[axis] {
                1 => (along.start, along.count()),
                len => (along.start / len, along.count().div_ceil(len)),
            };
            let step = along.step * pitch;
            match count {
                1 => {}
                _ if line_count == 1 => (line_count, line_step) = (count, step),
                _ if line_count * line_step == step => line_count *= count,
                _ => (repeats[rank], rank) = ((count, step), rank + 1),
            }
            first += start * pitch;
            pitch *= self.cell_counts[axis];
        }
        Lines {
            line: Steps::new(first, line_count, line_step),
            repeats,
            rank,
        }
    }
}

impl Lines {
    #[inline]
    fn moved(mut self, offset: usize) -> Self {
        self.line = self.line.moved(offset);
        self
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Steps> {
        let repeats = &self.repeats[..self.rank];
        (0..repeats.iter().map(|&(count, _)| count).product()).map(move |mut index: usize| {
            let mut line = self.line;
            for (count, pitch) in repeats {
                line = line.moved(index % count * pitch);
                index /= count;
            }
            line
        })
    }
}

/// Stops a visit at an error.
pub fn proceed<E>(outcome: Result<(), E>) -> ControlFlow<E> {
    outcome.map_or_else(Break, Continue)
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
