//! The loops over a statement's rows and columns.
//!
//! They are compiled for every expression and instruction set, so each holds as few copies of the
//! expression as it can.

use std::cell::Cell;
use std::marker::PhantomData;

use tilepipe_tile::DType;
use tilepipe_tile::backend::{Sink, Tagged};
use tilepipe_tile::expr::{Axis, Node, Reduction};

use super::cursor::Cursor;
use super::{Layout, MAX_INPUTS, Prefetch, Rows};
use crate::simd::{Simd, Task};

/// Rows this long repay a first partial register that aligns the other stores.
const ALIGNED_FROM: usize = 256;

/// Independent accumulators, which hide the latency of a reduction that does little else.
const CHAINS: usize = 4;

/// Registers that are summed before the sum joins the row's total, which bounds rounding error.
const RUN: usize = 64;

/// Made only by [`run`](super::run), whose terms it carries.
pub struct Sweep<'a, N, K> {
    pub layout: &'a Layout,
    pub expression: &'a N,
    pub sink: PhantomData<K>,
}

/// A local copy of all that the loops read, which the compiler can then keep in registers: no
/// store through a raw pointer can change it.
struct Loops<S, N, K> {
    simd: S,
    expression: N,
    inputs: [Rows; MAX_INPUTS],
    destination: Rows,
    reduced: *mut u8,
    cols: usize,
    is_streamed: bool,
    prefetch: Prefetch,
    bad_gather: Cell<Option<usize>>,
    sink: PhantomData<K>,
}

impl<N: Node<i64>, K: Sink> Task for Sweep<'_, N, K> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> Option<usize> {
        let Layout {
            shape: [rows, cols],
            inputs,
            destination,
            is_streamed,
            reduced,
            prefetch,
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
            sink: self.sink,
        };
        if const { matches!(K::REDUCE, Some((_, Axis::Col))) } {
            // SAFETY: the terms of `run`: there is a result for each column.
            unsafe { std::slice::from_raw_parts_mut(reduced.cast(), cols) }
                .fill(reduction::<K>().identity());
        }
        for row in 0..rows {
            if const { matches!(K::REDUCE, Some((_, Axis::Row))) } {
                loops.reduce_row(row);
            } else {
                loops.sweep_row(row);
            }
        }
        if loops.is_streamed {
            simd.fence();
        }
        loops.bad_gather.get()
    }
}

impl<S: Simd, N: Node<i64>, K: Sink> Loops<S, N, K> {
    /// Computes `count` elements, stores them, and adds them to their columns' results.
    #[inline(always)]
    fn step<const PARTIAL: bool>(&mut self, row: usize, col: usize, count: usize) -> S::Float {
        let simd = self.simd;
        self.prefetch.step(simd);
        let cursor = Cursor::<S, PARTIAL> {
            simd,
            inputs: &self.inputs,
            bad_gather: &self.bad_gather,
            row,
            col,
            count,
        };
        let value = self.expression.eval(&cursor);
        if let Some(dtype) = K::STORE {
            // SAFETY: the terms of `run`. A streamed row was aligned by `sweep_row`.
            unsafe { cursor.store(self.destination.row(row), dtype, value, self.is_streamed) };
        }
        let Tagged::Float(value) = value else {
            return simd.splat(0.0);
        };
        if const { matches!(K::REDUCE, Some((_, Axis::Col))) } {
            // SAFETY: the terms of `run`: there is a result for each column.
            unsafe {
                let result =
                    reduction::<K>().combine(simd, cursor.load(self.reduced, DType::F32), value);
                cursor.store(self.reduced, DType::F32, Tagged::Float(result), false);
            }
        }
        value
    }

    #[inline(always)]
    fn sweep_row(&mut self, row: usize) {
        let (mut col, mut ragged) = (0, 0);
        if let Some(dtype) = K::STORE
            && self.cols >= ALIGNED_FROM
        {
            ragged = (self.destination.row(row).addr() / dtype.size()).wrapping_neg() % S::WIDTH;
        }
        // The head and the tail share one copy of the partial step.
        loop {
            if ragged > 0 {
                self.step::<true>(row, col, ragged);
                col += ragged;
            }
            while col + S::WIDTH <= self.cols {
                self.step::<false>(row, col, S::WIDTH);
                col += S::WIDTH;
            }
            ragged = self.cols - col;
            if ragged == 0 {
                return;
            }
        }
    }

    #[inline(always)]
    fn reduce_row(&mut self, row: usize) {
        let (simd, reduction) = (self.simd, reduction::<K>());
        let identity = simd.splat(reduction.identity());
        let (mut total, mut col) = (identity, 0);
        let whole = self.cols - self.cols % S::WIDTH;
        while col < whole {
            let end = whole.min(col + RUN * S::WIDTH);
            total = reduction.combine(simd, total, self.reduce_run(row, col, end));
            col = end;
        }
        if whole < self.cols {
            let count = self.cols - whole;
            let tail = self.step::<true>(row, whole, count);
            total = reduction.combine(
                simd,
                total,
                simd.select(simd.first_lanes(count), tail, identity),
            );
        }
        let result = match reduction {
            Reduction::Max => simd.reduce_max(total),
            Reduction::Min => simd.reduce_min(total),
            _ => simd.reduce_sum(total),
        };
        // SAFETY: the terms of `run`: there is a result for each row.
        unsafe { self.reduced.cast::<f32>().add(row).write(result) };
    }

    #[inline(always)]
    fn reduce_run(&mut self, row: usize, mut col: usize, end: usize) -> S::Float {
        let (simd, reduction) = (self.simd, reduction::<K>());
        let mut result = simd.splat(reduction.identity());
        if const { K::STORE.is_none() } && col + CHAINS * S::WIDTH <= end {
            let mut chains = [result; CHAINS];
            while col + CHAINS * S::WIDTH <= end {
                for chain in &mut chains {
                    *chain =
                        reduction.combine(simd, self.step::<false>(row, col, S::WIDTH), *chain);
                    col += S::WIDTH;
                }
            }
            let [a, b, c, d] = chains;
            result = reduction.combine(
                simd,
                reduction.combine(simd, a, b),
                reduction.combine(simd, c, d),
            );
        }
        while col < end {
            result = reduction.combine(simd, self.step::<false>(row, col, S::WIDTH), result);
            col += S::WIDTH;
        }
        result
    }
}

#[inline(always)]
const fn reduction<K: Sink>() -> Reduction {
    match K::REDUCE {
        Some((reduction, _)) => reduction,
        None => Reduction::Sum,
    }
}
