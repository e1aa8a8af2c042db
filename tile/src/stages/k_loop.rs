//! The cube's side of a product: from GM, through L1 and L0, to an accumulator.

use super::MatmulStage;
use crate::prelude::*;
use crate::{Dequeued, Multiplies, QueueTile, Readable};

/// Which operands of a [`KLoop`] are stored transposed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transposed {
    /// The left one is `[K, M]`.
    pub left: bool,
    /// The right one is `[N, K]`.
    pub right: bool,
}

/// Multiplies parts of tensors of any inner length, in steps through L1. On a chip it loads each
/// step while the one before is multiplied.
pub struct KLoop<B: Backend, L, R = L> {
    transposed: Transposed,
    step: usize,
    lead: usize,
    left: Queue<B, L, A1>,
    right: Queue<B, R, B1>,
    stage: MatmulStage<B, L, R>,
}

impl<B: Backend, L: Multiplies<R>, R: Element> KLoop<B, L, R> {
    /// Declares the L1 and L0 queues for results of up to `m × n`, in steps of `k`.
    #[track_caller]
    pub fn new(pipe: &Pipe<'_, B>, tile: [usize; 3]) -> Self {
        Self::with_transposed(pipe, tile, Transposed::default())
    }

    /// Like [`new`](Self::new), for operands that may be stored transposed.
    #[track_caller]
    pub fn with_transposed(
        pipe: &Pipe<'_, B>,
        [m, k, n]: [usize; 3],
        transposed: Transposed,
    ) -> Self {
        // A second buffer is not enough on a chip: one step's instructions fill MTE1's queue, so
        // the next loads would be issued only when that step is nearly done.
        let lead = usize::from(pipe.chip().overlaps_copies());
        let left = if transposed.left { [k, m] } else { [m, k] };
        let right = if transposed.right { [n, k] } else { [k, n] };
        Self {
            transposed,
            step: k,
            lead,
            left: pipe.queue("a_l1", Buffers::leading_by(lead, left)),
            right: pipe.queue("b_l1", Buffers::leading_by(lead, right)),
            stage: MatmulStage::new(pipe, [m, k, n]),
        }
    }

    /// The stage that owns the L0 queues, for a kernel's other multiplies.
    pub fn stage(&self) -> &MatmulStage<B, L, R> {
        &self.stage
    }

    /// `start + left · right`, ready to be copied out. The caller frees it.
    ///
    /// The operands are as they are stored, and their inner length must not be 0.
    #[track_caller]
    pub fn product(
        &self,
        cube: Core<'_, B, Cube>,
        left: View<'_, B, L, Gm, impl Readable>,
        right: View<'_, B, R, Gm, impl Readable>,
        start: Start<'_, B, L::Sum>,
    ) -> QueueTile<B, L::Sum, Co1, Dequeued> {
        self.product_from(cube, left, right, start, None)
    }

    /// Like [`product`](Self::product), but the steps may begin at `first_step` and wrap around.
    ///
    /// Cores that load the same bytes at the same time all wait for HBM. If they begin at different
    /// steps, one of them waits, and the others find those bytes in L2.
    #[track_caller]
    pub fn product_from(
        &self,
        cube: Core<'_, B, Cube>,
        left: View<'_, B, L, Gm, impl Readable>,
        right: View<'_, B, R, Gm, impl Readable>,
        start: Start<'_, B, L::Sum>,
        first_step: Option<Int<B>>,
    ) -> QueueTile<B, L::Sum, Co1, Dequeued> {
        let transposed = self.transposed;
        let (left_axis, right_axis) =
            (usize::from(!transposed.left), usize::from(transposed.right));
        let shape = [left.shape()[1 - left_axis], right.shape()[1 - right_axis]];
        // If the lengths differ, the shorter operand is read out of bounds, which is a fault.
        let inner = left.shape()[left_axis].max(right.shape()[right_axis]);
        let steps = inner.tiles(self.step);
        let operands = |turn: Int<B>| {
            let step = steps.get(first_step.map_or(turn, |first| (first + turn) % steps.count()));
            let left = if transposed.left {
                left.rows(step)
            } else {
                left.cols(step)
            };
            (
                left,
                if transposed.right {
                    right.cols(step)
                } else {
                    right.rows(step)
                },
            )
        };
        cube.as_one_step(|| {
            let sums = self.stage.accumulator(cube, shape);
            let load = |cube: Core<B, Cube>, turn| {
                let (a, b) = operands(turn);
                cube.prefetch(&self.left, a);
                cube.prefetch(&self.right, b);
            };
            let multiply = |cube: Core<B, Cube>, turn: Int<B>| {
                let (a, b) = operands(turn);
                let a = cube.deque_next(&self.left, a.shape());
                let b = cube.deque_next(&self.right, b.shape());
                let (left, right) = (a.t_if(transposed.left), b.t_if(transposed.right));
                let start = start.when(turn.equals(0));
                self.stage.accumulate(cube, sums.view(), left, right, start);
                cube.free((a, b))
            };
            cube.pipeline(steps.count(), self.lead, load, multiply);
            cube.deque(cube.enque(sums))
        })
    }
}
