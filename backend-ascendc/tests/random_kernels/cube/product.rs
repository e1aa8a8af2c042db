//! From L1 through L0 to the accumulator.

use tilepipe_tile::position::Carries;
use tilepipe_tile::prelude::*;
use tilepipe_tile::{Allocated, Multiplies, QueueTile};

use super::{Mistake, Products};

pub struct Multiplier<'a, B: Backend, T: Multiplies<T>> {
    script: &'a Products,
    operands: Operands<B, T>,
    accumulators: Accumulators<B, T::Sum>,
    bias: BiasTiles<B, T::Sum>,
}

type BiasTiles<B, T> = (Scratch<B, T, C1>, Scratch<B, T, C2>);

enum Operands<B: Backend, T> {
    Queued(Queue<B, T, A2>, Queue<B, T, B2>),
    Scratch(Scratch<B, T, A2>, Scratch<B, T, B2>),
}

enum Accumulators<B: Backend, S> {
    Queued(Queue<B, S, Co1>),
    Scratch(Scratch<B, S, Co1>),
}

/// One task's accumulator.
pub enum Sum<'a, B: Backend, S> {
    Queued(QueueTile<B, S, Co1, Allocated>),
    Scratch(View<'a, B, S, Co1>),
}

type Factors<'a, B, T, L, R> = (View<'a, B, T, L>, View<'a, B, T, R>);

impl<'a, B: Backend, T: Multiplies<T>> Multiplier<'a, B, T>
where
    C1: Carries<T::Sum, T::Sum>,
{
    pub fn declare(script: &'a Products, pipe: &Pipe<'_, B>) -> Self {
        let [m, k, n] = script.tile;
        let (left, right) = ([m, k.min(script.slice)], [k.min(script.slice), n]);
        Self {
            script,
            operands: match script.is_queued[0] {
                true => {
                    Operands::Queued(pipe.queue("left_l0", left), pipe.queue("right_l0", right))
                }
                false => Operands::Scratch(
                    pipe.scratch_at("left_l0", left),
                    pipe.scratch_at("right_l0", right),
                ),
            },
            accumulators: match script.is_queued[1] {
                true => Accumulators::Queued(pipe.queue("sum", [m, n])),
                false => Accumulators::Scratch(pipe.scratch_at("sum", [m, n])),
            },
            bias: (
                pipe.scratch_at("bias_l1", [1, n]),
                pipe.scratch_at("bias_table", [1, n]),
            ),
        }
    }

    pub fn begin(
        &self,
        cube: Core<'_, B, Cube>,
        shape: [Int<B>; 2],
        bias: View<'_, B, T::Sum, Gm, Read>,
    ) -> Sum<'_, B, T::Sum> {
        if self.script.has_bias {
            let staged = self.bias.0.corner(bias.shape());
            cube.copy(staged, bias);
            cube.copy(self.bias.1.corner(bias.shape()), staged);
        }
        match &self.accumulators {
            Accumulators::Queued(queue) => Sum::Queued(cube.alloc(queue, shape)),
            Accumulators::Scratch(tile) => Sum::Scratch(tile.corner(shape)),
        }
    }

    /// Adds the product of two L1 tiles. `error` is by how much a mistake is wrong, or else 0.
    pub fn add(
        &self,
        cube: Core<'_, B, Cube>,
        sum: &Sum<'_, B, T::Sum>,
        (left, right): Factors<'_, B, T, A1, B1>,
        is_first: RuntimeBool<B>,
        error: &(dyn Fn(Mistake) -> Int<B> + Sync),
    ) {
        let sum = match sum {
            Sum::Queued(tile) => tile.view(),
            Sum::Scratch(view) => *view,
        };
        let start = match self.script.has_bias {
            true => Start::bias(self.bias.1.corner((1, sum.shape()[1]))),
            false => Start::zero(),
        };
        cube.for_each(left.shape()[1].tiles(self.script.slice), |cube, slice| {
            let moved = Span::new(
                slice.start() + error(Mistake::SliceOutside) * 16,
                slice.len(),
            );
            let shorter = Span::new(slice.start(), slice.len() - error(Mistake::InnerLengths));
            let start = start.when(is_first & slice.start().equals(0));
            self.multiply(cube, sum, (left.cols(moved), right.rows(shorter)), start);
        });
        let ([rows, _], inner) = (sum.shape(), left.shape()[1].min(self.script.slice));
        let mistaken = |mistake, [rows, inner]: [Span<B>; 2], start| {
            if self.script.mistake == Some(mistake) {
                let factors = (left.rows(rows).cols(inner), right.rows(inner));
                self.multiply(cube, sum.rows(Span::new(0, rows.len())), factors, start);
            }
        };
        let first = |length: Int<B>| Span::between(0, length);
        let fewer = rows - error(Mistake::PartOfAccumulator).max(0);
        mistaken(
            Mistake::PartOfAccumulator,
            [fewer, inner].map(first),
            Start::accumulate(),
        );
        let later = Span::between(error(Mistake::Misaligned).max(0), inner);
        mistaken(
            Mistake::Misaligned,
            [first(rows), later],
            Start::accumulate(),
        );
        let shorter = inner - error(Mistake::EmptyStart).max(0) * 16;
        mistaken(
            Mistake::EmptyStart,
            [rows, shorter].map(first),
            Start::zero(),
        );
    }

    fn multiply(
        &self,
        cube: Core<'_, B, Cube>,
        sum: View<'_, B, T::Sum, Co1>,
        (left, right): Factors<'_, B, T, A1, B1>,
        start: Start<'_, B, T::Sum>,
    ) {
        match &self.operands {
            Operands::Queued(lefts, rights) => {
                let (left, right) = (cube.fetch(lefts, left), cube.fetch(rights, right));
                cube.multiply(sum, &left, &right, start);
                cube.free(left);
                cube.free(right);
            }
            Operands::Scratch(lefts, rights) => {
                let operands = (lefts.corner(left.shape()), rights.corner(right.shape()));
                cube.copy(operands.0, left);
                cube.copy(operands.1, right);
                cube.multiply(sum, operands.0, operands.1, start);
            }
        }
    }

    pub fn end(
        &self,
        cube: Core<'_, B, Cube>,
        sum: Sum<'_, B, T::Sum>,
        store: impl Fn(View<'_, B, T::Sum, Co1>),
    ) {
        match sum {
            Sum::Scratch(view) => store(view),
            Sum::Queued(tile) => {
                let tile = cube.deque(cube.enque(tile));
                store(tile.view());
                cube.free(tile);
            }
        }
    }
}
