//! The cube's inner loop.

use crate::backend::BufferId;
use crate::prelude::*;
use crate::{Allocated, Dequeued, IntoShape, Multiplies, QueueTile};

/// Multiplies L1 tiles of any inner length, by streaming slices of them through L0A and L0B.
///
/// Floats are summed in `f32`, and `i8` in `i32`.
///
/// It owns four of the five buffers that a chip allows in L0A, L0B and the bias table together, so
/// the multiplies of a kernel share one stage.
pub struct MatmulStage<B: Backend, L, R = L> {
    left: Queue<B, L, A2>,
    right: Queue<B, R, B2>,
    /// A queue of `L::Sum`. Naming that here would force a bound on every struct that holds a stage.
    accumulators: (BufferId, [usize; 2]),
}

impl<B: Backend, L: Multiplies<R>, R: Element> MatmulStage<B, L, R> {
    /// Declares the L0 queues for products of up to `m × k` by `k × n`.
    #[track_caller]
    pub fn new(pipe: &Pipe<'_, B>, [m, k, n]: [usize; 3]) -> Self {
        let (chip, fractal) = (pipe.chip(), pipe.chip().operand_side(L::DTYPE));
        let [padded_m, padded_n] =
            [m, n].map(|len| len.max(1).div_ceil(fractal).saturating_mul(fractal));
        // The inner length at which two buffers of `width` fill `memory`.
        let fitting = |memory, element: usize, width: usize| {
            let whole_fractals = |bytes: usize| (bytes / 2 / element / width / fractal).max(1);
            chip.limit(memory)
                .map_or(k, |bytes| whole_fractals(bytes) * fractal)
        };
        let slice = k
            .min(fitting(Memory::L0A, size_of::<L>(), padded_m))
            .min(fitting(Memory::L0B, size_of::<R>(), padded_n));
        let fit_twice = padded_m.saturating_mul(padded_n)
            <= chip.capacity(Memory::L0C) / 2 / size_of::<L::Sum>();
        let buffers = Buffers::new(1 + usize::from(fit_twice), [m, n]);
        Self {
            left: pipe.queue("left_l0", [m, slice]),
            right: pipe.queue("right_l0", [slice, n]),
            accumulators: (pipe.queue::<L::Sum, Co1>("accumulator", buffers).id, [m, n]),
        }
    }

    /// An accumulator of `shape` for [`accumulate`](Self::accumulate).
    #[track_caller]
    pub fn accumulator(
        &self,
        cube: Core<'_, B, Cube>,
        shape: impl IntoShape<B>,
    ) -> QueueTile<B, L::Sum, Co1, Allocated> {
        let (id, capacity) = self.accumulators;
        cube.alloc(&Queue::new(id, capacity), shape)
    }

    /// `accumulator = start + left · right`. Either operand may be [transposed](Tile::t). With an
    /// inner length of 0 the accumulator is left as it was.
    #[track_caller]
    pub fn accumulate(
        &self,
        cube: Core<'_, B, Cube>,
        accumulator: View<'_, B, L::Sum, Co1>,
        left: View<'_, B, L, A1>,
        right: View<'_, B, R, B1>,
        start: Start<'_, B, L::Sum>,
    ) {
        let slices = left.shape()[1]
            .max(right.shape()[0])
            .tiles(self.left.capacity()[1]);
        cube.as_one_step(|| {
            cube.for_each(slices, |cube, slice| {
                let (left, right) = (left.cols(slice), right.rows(slice));
                let start = start.when(slice.start().equals(0));
                if cube.multiplies_in_l1() {
                    return cube.product(&accumulator.raw, [&left.raw, &right.raw], start);
                }
                let tiles = (cube.fetch(&self.left, left), cube.fetch(&self.right, right));
                cube.multiply(accumulator, &tiles.0, &tiles.1, start);
                cube.free(tiles);
            });
        });
    }

    /// `left · right`, ready to be copied out. The caller frees it.
    #[track_caller]
    pub fn product(
        &self,
        cube: Core<'_, B, Cube>,
        left: View<'_, B, L, A1>,
        right: View<'_, B, R, B1>,
    ) -> QueueTile<B, L::Sum, Co1, Dequeued> {
        let accumulator = self.accumulator(cube, [left.shape()[0], right.shape()[1]]);
        self.accumulate(cube, accumulator.view(), left, right, Start::zero());
        cube.pass(accumulator)
    }
}
