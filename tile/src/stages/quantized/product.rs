//! Floats times a quantised matrix.

use super::Dequantize;
use super::input::{CodeFormat, Codes, QuantizedInput, Scales, with_scales};
use crate::backend::QuantizedProduct;
use crate::prelude::*;
use crate::stages::MatmulStage;
use crate::{Dequeued, QueueTile, Readable};

/// The weights that a vector core widens at a time. They take about half of UB.
const PIECE: usize = 12 * 1024;

/// Multiplies rows of floats by columns of a [`QuantizedInput`], as [`KLoop`](crate::stages::KLoop)
/// does for floats.
///
/// A CPU widens the codes in registers, inside its multiply. On a chip the vector cores round the
/// weights to `T` and send them to the cube, one step ahead of it.
pub struct QuantizedLoop<B: Backend, T> {
    weights: QuantizedInput<B>,
    may_round: bool,
    left: Queue<B, T, A1>,
    route: Route<B, T>,
}

#[allow(
    clippy::large_enum_variant,
    reason = "a box would cost each launch more"
)]
enum Route<B: Backend, T> {
    InRegisters(Queue<B, f32, Co1>),
    ThroughVectorCores(Widening<B, T>),
}

struct Widening<B: Backend, T> {
    dequantize: Dequantize<B>,
    staging: Queue<B, T, VecOut>,
    channel: Queue<B, T, VectorToCube>,
    right: Queue<B, T, B1>,
    stage: MatmulStage<B, T>,
}

type Sums<B> = QueueTile<B, f32, Co1, Dequeued>;

impl<B: Backend, T: Float> QuantizedLoop<B, T> {
    /// Declares the queues for results of up to `m × n`. A chip works in steps of `k`, rounded up to
    /// a multiple of 32. A CPU takes all of `K` at once, so there `k` must be at least that.
    #[track_caller]
    pub fn new(pipe: &Pipe<'_, B>, weights: QuantizedInput<B>, [m, k, n]: [usize; 3]) -> Self {
        let k = k.max(1).next_multiple_of(CodeFormat::SMALLEST_GROUP);
        let route = if pipe.chip().is_cpu() {
            Route::InRegisters(pipe.queue("accumulator", [m, n]))
        } else {
            let share = n.div_ceil(pipe.sub_cores()).max(1);
            let most = (PIECE * size_of::<f16>() / size_of::<T>() / k).max(1);
            let dequantize =
                Dequantize::new(pipe, weights, [share.div_ceil(share.div_ceil(most)), k]);
            Route::ThroughVectorCores(Widening {
                staging: pipe.queue("weights", dequantize.tile()),
                dequantize,
                channel: pipe.queue("weights_channel", Buffers::leading_by(1, [n, k])),
                right: pipe.queue("b_l1", [n, k]),
                stage: MatmulStage::new(pipe, [m, k, n]),
            })
        };
        Self {
            weights,
            may_round: false,
            left: pipe.queue("a_l1", [m, k]),
            route,
        }
    }

    /// Says whether the left operand may be rounded to 8 bits, with a scale for each 32 values of a
    /// row. A CPU then uses integer dot products. A chip ignores it.
    #[must_use]
    pub fn round_activations(self, may_round: bool) -> Self {
        Self { may_round, ..self }
    }

    /// `left · weights[.., cols]`, ready to be copied out in a cube section. The caller frees it.
    ///
    /// `left` has `K` columns, and `K` must not be 0.
    #[track_caller]
    pub fn product(
        &self,
        core: Core<'_, B, Mixed>,
        left: View<'_, B, T, Gm, impl Readable>,
        cols: Span<B>,
    ) -> Sums<B> {
        core.as_one_step(|| match &self.route {
            Route::InRegisters(accumulators) => core.cube(|cube| {
                let left = cube.fetch(&self.left, left);
                let sums = cube.alloc(accumulators, [left.shape()[0], cols.len()]);
                self.multiply(cube, sums.view(), left.view(), cols);
                cube.free(left);
                cube.pass(sums)
            }),
            Route::ThroughVectorCores(widening) => self.in_steps(core, widening, left, cols),
        })
    }

    fn multiply(
        &self,
        cube: Core<'_, B, Cube>,
        sums: View<'_, B, f32, Co1>,
        left: View<'_, B, T, A1>,
        cols: Span<B>,
    ) {
        let weights = &self.weights;
        let (length, groups) = (weights.code_length(), weights.groups());
        let (codes, skipped) = match &weights.codes {
            Codes::Rows(bytes) => (weights.rows_holding((bytes, length), cols).raw, 0.into()),
            Codes::Packed(words) => (
                weights.rows_holding((words, length), cols).raw,
                cols.start() % CodeFormat::PANEL_WIDTH,
            ),
        };
        cube.multiply_quantized(|site| QuantizedProduct {
            site,
            accumulator: sums.raw.operand(),
            left: left.raw.operand(),
            format: weights.format,
            codes,
            scales: with_scales!(&weights.scales, it => weights.rows_holding((it, groups), cols).raw),
            zeros: (weights.zeros).map(|it| weights.rows_holding((&it, groups), cols).raw),
            skipped: skipped.0,
            may_round: self.may_round,
        });
    }

    fn in_steps(
        &self,
        core: Core<'_, B, Mixed>,
        widening: &Widening<B, T>,
        left: View<'_, B, T, Gm, impl Readable>,
        cols: Span<B>,
    ) -> Sums<B> {
        let Widening { channel, stage, .. } = widening;
        let [rows, inner] = left.shape();
        // If the lengths differ, the shorter operand is read out of bounds, which is a fault.
        let steps = inner
            .max(self.weights.shape[0])
            .tiles(channel.capacity()[1]);
        let sums = core.cube(|cube| stage.accumulator(cube, [rows, cols.len()]));
        let accumulator = sums.view();
        let widen = |core: Core<'_, B, Mixed>, step| {
            core.vector(|vector| widening.send(vector, cols, step))
        };
        core.pipeline(steps, 1, widen, |core, step| {
            core.cube(|cube| {
                let a = cube.fetch(&self.left, left.cols(step));
                let sent = cube.deque_next(channel, [cols.len(), step.len()]);
                let b = cube.fetch(&widening.right, &sent);
                cube.free(sent);
                let start = Start::zero().when(step.start().equals(0));
                stage.accumulate(cube, accumulator, a.view(), b.t(), start);
                cube.free((a, b))
            })
        });
        core.cube(|cube| cube.pass(sums))
    }
}

impl<B: Backend, T: Float> Widening<B, T> {
    /// Sends this vector core's share of one step of the weights.
    fn send(&self, vector: Core<'_, B, Vector>, cols: Span<B>, step: Span<B>) {
        vector.send(&self.channel, [cols.len(), step.len()], |whole| {
            let (mine, whole) = (cols.slice(vector.share(cols.len())), whole.view());
            self.dequantize.for_pieces(vector, mine, |vector, piece| {
                let rows = whole.rows(Span::new(piece.start() - cols.start(), piece.len()));
                vector.store_with(&self.staging, rows, |tile| {
                    self.dequantize.fill(vector, tile, [piece, step])
                })
            })
        })
    }
}
