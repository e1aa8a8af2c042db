//! The loops over a statement's rows and columns.
//!
//! They are compiled for every expression and instruction set, so each holds as few copies of the
//! expression as it can.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

use tilepipe_tile::DType;
use tilepipe_tile::backend::{Sink, Tagged};
use tilepipe_tile::expr::{Axis, Lanes, Node, Reduction, Value};

use super::cursor::Cursor;
use super::totals::{self, Finish, Total};
use super::unrolled::{Cursors, Unrolled};
use super::{Layout, MAX_INPUTS, PartialTable, Prefetch, Rows};
use crate::pool::CACHE_LINE;
use crate::simd::{Simd, Task};

/// Rows this long repay a ragged start that aligns the other stores.
const ALIGNED_FROM: usize = 256;

/// Steps that are summed before the sum joins the row's total, which bounds rounding error.
const RUN: usize = 32;

/// Rows that are walked together. Their columns' results stay in registers meanwhile, and their
/// ragged ends share one loop.
const BAND: usize = 8;

/// Rows whose totals are finished together.
const TOTALS: usize = 32;

/// Made only by [`run`](super::run), whose terms it carries.
pub struct Sweep<'a, N, K> {
    pub layout: &'a Layout,
    pub expression: &'a N,
    pub sink: PhantomData<K>,
}

/// A local copy of all that the loops read, which the compiler can then keep in registers: no
/// store through a raw pointer can change it.
struct Loops<'a, S, N, K> {
    simd: S,
    expression: N,
    inputs: [Rows; MAX_INPUTS],
    destination: Rows,
    reduced: *mut u8,
    cols: usize,
    is_streamed: bool,
    prefetch: Prefetch,
    bad_gather: Cell<Option<usize>>,
    partial_tables: &'a [PartialTable],
    sink: PhantomData<K>,
}

impl<N: Node<i64>, K: Sink> Task for Sweep<'_, N, K> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> Option<usize> {
        let Layout {
            shape: [rows, cols],
            matrices,
            matrix_rows,
            run_rows,
            reduced_pitch,
            inputs,
            destination,
            is_streamed,
            reduced,
            prefetch,
            ref partial_tables,
        } = *self.layout;
        let mut loops = Loops {
            simd,
            expression: *self.expression,
            inputs,
            destination,
            reduced,
            cols,
            is_streamed: is_streamed && K::REDUCE.is_none() && cols >= ALIGNED_FROM,
            prefetch,
            bad_gather: Cell::new(None),
            partial_tables,
            sink: self.sink,
        };
        if const { matches!(K::REDUCE, Some((_, Axis::Col))) } {
            for matrix in 0..matrices {
                loops.reduce_columns(matrix * matrix_rows..(matrix + 1) * matrix_rows);
                loops.reduced = loops.reduced.wrapping_offset(reduced_pitch);
            }
        } else if const { K::REDUCE.is_some() } {
            let mut top = 0;
            while top < rows {
                loops.reduce_rows(top..rows.min(top + TOTALS));
                top += TOTALS;
            }
        } else {
            // Each long row has its own alignment.
            let band = if cols < ALIGNED_FROM { 2 * BAND } else { 1 };
            let (mut top, mut end_of_run) = (0, if run_rows > 0 { run_rows } else { rows });
            while top < rows {
                let bottom = end_of_run.min(rows).min(top + band);
                loops.sweep_rows(top..bottom);
                if bottom == end_of_run {
                    for input in &mut loops.inputs[..N::INPUTS] {
                        input.pointer = input.pointer.wrapping_offset(input.jump);
                    }
                    end_of_run += run_rows;
                }
                top = bottom;
            }
        }
        if loops.is_streamed {
            simd.fence();
        }
        loops.bad_gather.get()
    }
}

impl<S: Simd, N: Node<i64>, K: Sink> Loops<'_, S, N, K> {
    /// The elements in a step of the main loops.
    const STEP: usize = 2 * S::WIDTH;

    /// The reduction's result for no values, as [`reducible`] would give it.
    #[inline(always)]
    fn identity() -> f32 {
        match N::Value::IS_INTEGER {
            true => f32::from_bits(reduction::<K>().integer_identity().cast_unsigned()),
            false => reduction::<K>().identity(),
        }
    }

    /// Combines two values from [`reducible`].
    #[inline(always)]
    fn combine<L: Lanes>(lanes: L, a: L::Float, b: L::Float) -> L::Float {
        totals::combine(lanes, (reduction::<K>(), N::Value::IS_INTEGER), a, b)
    }

    /// Reads the row's values of the per-row inputs. The compiler cannot take those loads out of a
    /// loop over the columns itself, since it cannot tell that no store changes them.
    #[inline(always)]
    fn start_row(&mut self, row: usize) {
        for input in &mut self.inputs[..N::INPUTS] {
            if input.is_per_row {
                // SAFETY: the terms of `run`: such an input has 32 bits for each row.
                input.word = unsafe { input.pointer.cast::<u32>().add(row).read() };
            }
        }
    }

    #[inline(always)]
    fn cursor<const PARTIAL: bool>(
        &self,
        row: usize,
        col: usize,
        count: usize,
    ) -> Cursor<'_, S, PARTIAL> {
        Cursor {
            simd: self.simd,
            inputs: &self.inputs,
            bad_gather: &self.bad_gather,
            partial_tables: self.partial_tables,
            row,
            col,
            lane: 0,
            count,
        }
    }

    /// Computes two registers of elements of a row that was [started](Self::start_row), and stores them.
    #[inline(always)]
    fn step(&mut self, row: usize, col: usize) -> [S::Float; 2] {
        self.prefetch.step(self.simd);
        let (lanes, cursors) = (
            Unrolled(self.simd),
            Cursors::new(self.cursor(row, col, S::WIDTH)),
        );
        let value = self.expression.eval(&cursors);
        if let Some(dtype) = K::STORE {
            // SAFETY: the terms of `run`. A streamed row was aligned by `sweep_rows`.
            unsafe { cursors.store(self.destination.row(row), dtype, value, self.is_streamed) };
        }
        reducible(lanes, value)
    }

    /// Computes at most one register of elements, and stores them.
    #[inline(always)]
    fn partial_step(&mut self, row: usize, col: usize, count: usize) -> S::Float {
        self.start_row(row);
        let cursor = self.cursor::<true>(row, col, count);
        let value = self.expression.eval(&cursor);
        if let Some(dtype) = K::STORE {
            // SAFETY: the terms of `run`.
            unsafe { cursor.store(self.destination.row(row), dtype, value, false) };
        }
        reducible(self.simd, value)
    }

    /// The columns after the last whole step keep their results apart until the end: a load would
    /// stall on the partial store of the band before.
    #[inline(always)]
    fn reduce_columns(&mut self, rows: Range<usize>) {
        let (simd, lanes) = (self.simd, Unrolled(self.simd));
        let (identity, tail) = (
            simd.splat(Self::identity()),
            self.cols - self.cols % Self::STEP,
        );
        let (mut last, mut top) = ([identity; 2], rows.start);
        loop {
            let (band, mut col) = (top..rows.end.min(top + BAND), 0);
            while col < tail {
                let mut results = [identity; 2];
                for row in band.clone() {
                    self.start_row(row);
                    results = Self::combine(lanes, self.step(row, col), results);
                }
                let cursors = Cursors::new(self.cursor(0, col, S::WIDTH));
                // SAFETY: the terms of `run`: there is a result for each column.
                unsafe {
                    if top > rows.start {
                        let above = cursors.load(self.reduced, DType::F32);
                        results = Self::combine(lanes, results, above);
                    }
                    cursors.store(self.reduced, DType::F32, Tagged::Float(results), false);
                }
                col += Self::STEP;
            }
            for above in &mut last[..(self.cols - tail).div_ceil(S::WIDTH)] {
                let (mut results, count) = (identity, (self.cols - col).min(S::WIDTH));
                for row in band.clone() {
                    results = Self::combine(simd, self.partial_step(row, col, count), results);
                }
                *above = Self::combine(simd, results, *above);
                col += S::WIDTH;
            }
            top = band.end;
            if top == rows.end {
                break;
            }
        }
        for (col, result) in (tail..self.cols).step_by(S::WIDTH).zip(last) {
            let cursor = self.cursor::<true>(0, col, (self.cols - col).min(S::WIDTH));
            // SAFETY: as above.
            unsafe { cursor.store(self.reduced, DType::F32, Tagged::Float(result), false) };
        }
    }

    #[inline(always)]
    fn sweep_rows(&mut self, rows: Range<usize>) {
        let mut head = 0;
        if let Some(dtype) = K::STORE
            && self.cols >= ALIGNED_FROM
        {
            let unit = Self::STEP.min(CACHE_LINE / dtype.size());
            head = (self.destination.row(rows.start).addr() / dtype.size()).wrapping_neg() % unit;
        }
        let tail = self.cols - (self.cols - head) % Self::STEP;
        // The head and the tail share one copy of the partial step.
        let (mut col, mut end) = (0, head);
        loop {
            while col < end {
                let count = (end - col).min(S::WIDTH);
                for row in rows.clone() {
                    self.partial_step(row, col, count);
                }
                col += count;
            }
            if col < tail {
                for row in rows.clone() {
                    self.start_row(row);
                    let mut col = col;
                    while col < tail {
                        self.step(row, col);
                        col += Self::STEP;
                    }
                }
                col = tail;
            }
            if col == self.cols {
                return;
            }
            end = self.cols;
        }
    }

    /// Reduces at most [`TOTALS`] rows.
    #[inline(always)]
    fn reduce_rows(&mut self, rows: Range<usize>) {
        let (simd, tail) = (self.simd, self.cols - self.cols % Self::STEP);
        let identity = simd.splat(Self::identity());
        let totals = &mut [Total::UNSET; TOTALS][..rows.len()];
        for (row, total) in (rows.start..).zip(&mut *totals) {
            total.set(simd, self.reduce_steps(row, tail));
        }
        let mut col = tail;
        while col < self.cols {
            let count = (self.cols - col).min(S::WIDTH);
            for (row, total) in (rows.start..).zip(&mut *totals) {
                let value = self.partial_step(row, col, count);
                let value = simd.select(simd.first_lanes(count), value, identity);
                // SAFETY: the loop above has set each.
                let before = unsafe { total.get(simd) };
                total.set(simd, Self::combine(simd, value, before));
            }
            col += count;
        }
        // By the terms of `run` there is a result for each row.
        simd.enter(Finish {
            totals,
            results: self.reduced.cast::<f32>().wrapping_add(rows.start),
            kind: (reduction::<K>(), N::Value::IS_INTEGER),
        });
    }

    /// Reduces the row's first `cols` columns, which are whole steps, to one register.
    #[inline(always)]
    fn reduce_steps(&mut self, row: usize, cols: usize) -> S::Float {
        let simd = self.simd;
        let identity = simd.splat(Self::identity());
        let (mut total, mut col) = (identity, 0);
        self.start_row(row);
        while col < cols {
            let (end, mut run) = (cols.min(col + RUN * Self::STEP), [identity; 2]);
            while col < end {
                run = Self::combine(Unrolled(simd), self.step(row, col), run);
                col += Self::STEP;
            }
            total = Self::combine(simd, Self::combine(simd, run[0], run[1]), total);
        }
        total
    }
}

/// Integers go through a reduction's loops as the bits of floats.
#[inline(always)]
fn reducible<L: Lanes>(lanes: L, value: Tagged<L>) -> L::Float {
    match value {
        Tagged::Float(value) => value,
        Tagged::Int(value) => lanes.with_bits(value),
        Tagged::Mask(_) => lanes.splat(0.0),
    }
}

#[inline(always)]
const fn reduction<K: Sink>() -> Reduction {
    match K::REDUCE {
        Some((reduction, _)) => reduction,
        None => Reduction::Sum,
    }
}
