//! The phases of a product, and the routes of its tiles.

use tilepipe_tile::position::Carries;
use tilepipe_tile::prelude::*;
use tilepipe_tile::side::Side;
use tilepipe_tile::stages::ToCube;
use tilepipe_tile::{Blocks, ColumnScales, Dequeued, Multiplies, QueueTile, Scale};

use super::number::{Number, Total};
use super::product::Multiplier;
use super::{COUNTS, Mistake, Products, Route, Scaling, stored};

pub fn run<B: Backend, T: Number + Multiplies<T, Sum: Total>>(
    script: &Products,
    pipe: &Pipe<'_, B>,
) -> Result<()>
where
    Co1: Carries<T::Sum, T::Sum>,
    C1: Carries<T::Sum, T::Sum>,
{
    let state = State::<B, T>::declare(script, pipe)?;
    if script.source == Route::Workspace {
        pipe.vector_phase(script.cores, |core| state.prepare(core))?;
    }
    match [script.source, script.sink].contains(&Route::Channel) {
        true => pipe.mixed_phase(script.cores, |core| state.multiply(core))?,
        false => pipe.cube_phase(script.cores, |core| state.multiply(core))?,
    }
    if script.sink == Route::Workspace {
        pipe.vector_phase(script.cores, |core| state.finish(core))?;
    }
    Ok(())
}

/// Lets one text serve a cube phase and a mixed one.
trait Sections: Side + Sized {
    fn cube<B: Backend, R>(
        core: Core<'_, B, Self>,
        body: impl FnOnce(Core<'_, B, Cube>) -> R + Sync,
    ) -> R;

    fn vector<B: Backend>(core: Core<'_, B, Self>, body: impl Fn(Core<'_, B, Vector>) + Sync);
}

impl Sections for Cube {
    fn cube<B: Backend, R>(
        core: Core<'_, B, Self>,
        body: impl FnOnce(Core<'_, B, Cube>) -> R + Sync,
    ) -> R {
        body(core)
    }

    fn vector<B: Backend>(_: Core<'_, B, Self>, _: impl Fn(Core<'_, B, Vector>) + Sync) {
        unreachable!("a kernel with a channel has a mixed phase")
    }
}

impl Sections for Mixed {
    fn cube<B: Backend, R>(
        core: Core<'_, B, Self>,
        body: impl FnOnce(Core<'_, B, Cube>) -> R + Sync,
    ) -> R {
        core.cube(body)
    }

    fn vector<B: Backend>(core: Core<'_, B, Self>, body: impl Fn(Core<'_, B, Vector>) + Sync) {
        core.vector(body);
    }
}

struct State<'a, B: Backend, T: Multiplies<T>> {
    script: &'a Products,
    a: Global<B, T>,
    b: Global<B, T>,
    bias: Global<B, T::Sum>,
    counts: Global<B, i32>,
    out: Global<B, T::Sum, ReadWrite>,
    scaled: Global<B, i8, ReadWrite>,
    column_scales: Option<ColumnScales<B, i8>>,
    prepared: Global<B, T, ReadWrite>,
    sums: Global<B, T::Sum, ReadWrite>,
    /// The rows, the inner length and the columns of the whole product.
    lengths: [Int<B>; 3],
    left: Queue<B, T, A1>,
    right: Queue<B, T, B1>,
    /// Parts of `a` on their way through UB, and of the product.
    factors: Scratch<B, T>,
    results: Scratch<B, T::Sum>,
    to_cube: Option<ToCube<B, T>>,
    to_vector: Option<Queue<B, T::Sum, CubeToVector>>,
    multiplier: Multiplier<'a, B, T>,
}

impl<'a, B: Backend, T: Number + Multiplies<T, Sum: Total>> State<'a, B, T>
where
    Co1: Carries<T::Sum, T::Sum>,
    C1: Carries<T::Sum, T::Sum>,
{
    fn declare(script: &'a Products, pipe: &Pipe<'_, B>) -> Result<Self> {
        let (a, bias) = (pipe.input("a")?, pipe.input("bias")?);
        let ([m, k, n], [turns_a, turns_b]) = (script.tile, script.transposes);
        let ([rows, inner], [_, cols]) = (stored(a.matrix_shape(), turns_a), bias.matrix_shape());
        let (left, right) = (stored([m, k], turns_a), stored([k, n], turns_b));
        let scales = pipe.input::<f32>("scales")?;
        let ahead = |capacity| Buffers::leading_by(script.lead, capacity);
        Ok(Self {
            script,
            a,
            b: pipe.input("b")?,
            bias,
            counts: pipe.input("counts")?,
            out: pipe.in_out("out")?,
            scaled: pipe.in_out("scaled")?,
            column_scales: (script.scaling == Some(Scaling::PerColumn))
                .then(|| pipe.column_scales("words", &scales, n))
                .transpose()?,
            prepared: pipe.workspace("prepared", a.extents())?,
            sums: pipe.workspace("sums", &[rows, cols])?,
            lengths: [rows, inner, cols],
            left: pipe.queue("left", ahead(left)),
            right: pipe.queue("right", ahead(right)),
            factors: pipe.scratch("factors", left),
            results: pipe.scratch("results", [m, n]),
            to_cube: (script.source == Route::Channel)
                .then(|| ToCube::new(pipe, "to_cube", ahead(left), 1)),
            to_vector: (script.sink == Route::Channel)
                .then(|| pipe.queue("to_vector", ahead([m, n]))),
            multiplier: Multiplier::declare(script, pipe),
        })
    }

    fn prepare(&self, core: Core<'_, B, Vector>) {
        core.for_tiles(self.a.blocks(self.factors.capacity()), |core, block| {
            let factors = self.factors.corner(block.shape());
            core.copy(factors, self.a.tile(block));
            T::increment(core, factors, factors);
            core.copy(self.prepared.tile(block), factors);
        });
    }

    fn finish(&self, core: Core<'_, B, Vector>) {
        self.for_blocks(core, |core, block, _| {
            let results = self.results.corner(block.shape());
            core.copy(results, self.sums.tile(block));
            T::Sum::increment(core, results, results);
            core.copy(self.out.tile(block), results);
        });
    }

    /// Runs `body` on each tile of the product, with its number from `counts`.
    fn for_blocks<S>(
        &self,
        core: Core<'_, B, S>,
        body: impl Fn(Core<'_, B, S>, Block<B>, Int<B>) + Sync,
    ) {
        let ([rows, _, cols], [m, _, n]) = (self.lengths, self.script.tile);
        let blocks = Blocks::new(1, [rows, cols], [m, n]);
        core.for_tiles(blocks.count(), |core, task| {
            let (block, count) = (blocks.get(task), core.read(&self.counts, [task % COUNTS]));
            let dropped = if self.script.shrinks {
                count.max(0)
            } else {
                0.into()
            };
            let rows = Span::between(block.rows().start(), block.rows().end() - dropped);
            body(
                core,
                if self.script.shrinks {
                    block.with_rows(rows)
                } else {
                    block
                },
                count,
            );
        });
    }

    fn multiply<S: Sections>(&self, core: Core<'_, B, S>) {
        let script = self.script;
        self.for_blocks(core, |core, block, count| {
            let error = |mistake| {
                if script.mistake == Some(mistake) {
                    count
                } else {
                    0.into()
                }
            };
            let bias = self.bias.matrix(0).cols(block.cols());
            let sum = S::cube(core, |cube| {
                self.multiplier.begin(cube, block.shape(), bias)
            });
            core.pipeline(
                self.lengths[1].tiles(script.tile[1]),
                script.lead,
                |core, inner| self.load(core, block, inner, error(Mistake::LoadOutside)),
                |core, inner| {
                    S::cube(core, |cube| {
                        let rows = block.rows().len() - error(Mistake::OtherShape);
                        let left = self.receive(cube, [rows, inner.len()]);
                        let shape = stored([inner.len(), block.cols().len()], script.transposes[1]);
                        let right = cube.deque_next(&self.right, shape);
                        let [turns_a, turns_b] = script.transposes;
                        let factors = (left.t_if(turns_a), right.t_if(turns_b));
                        (self.multiplier).add(cube, &sum, factors, inner.start().equals(0), &error);
                        cube.free(left);
                        cube.free(right)
                    })
                },
            );
            S::cube(core, |cube| {
                self.multiplier
                    .end(cube, sum, |sum| self.store(cube, block, sum))
            });
            if let Some(channel) = &self.to_vector {
                S::vector(core, |vector| self.pass_on(vector, channel, block));
            }
        });
    }

    fn load<S: Sections>(
        &self,
        core: Core<'_, B, S>,
        block: Block<B>,
        inner: Span<B>,
        error: Int<B>,
    ) {
        let ([turns_a, turns_b], source) = (self.script.transposes, self.script.source);
        let [rows, cols] = stored([block.rows(), inner], turns_a);
        let a = self.a.matrix(0).rows(rows).cols(cols);
        if let Some(channel) = &self.to_cube {
            S::vector(core, |vector| {
                let share = a.rows(vector.share(rows.len()));
                let factors = self.factors.corner(share.shape());
                vector.copy(factors, share);
                channel.send(vector, a.shape(), |tile| {
                    T::increment(vector, tile.view(), factors)
                });
            });
        }
        S::cube(core, |cube| {
            match source {
                Route::Direct => cube.prefetch(&self.left, a),
                Route::Workspace => {
                    cube.prefetch(&self.left, self.prepared.matrix(0).rows(rows).cols(cols))
                }
                Route::Channel => {}
            }
            let inner = Span::new(inner.start() + error, inner.len());
            let [rows, cols] = stored([inner, block.cols()], turns_b);
            let b = self.b.matrix(0).step_by(self.script.steps);
            cube.prefetch(&self.right, b.rows(rows).cols(cols));
        });
    }

    fn receive(
        &self,
        cube: Core<'_, B, Cube>,
        shape: [Int<B>; 2],
    ) -> QueueTile<B, T, A1, Dequeued> {
        let shape = stored(shape, self.script.transposes[0]);
        match &self.to_cube {
            Some(channel) => channel.receive(cube, shape),
            None => cube.deque_next(&self.left, shape),
        }
    }

    fn store(&self, cube: Core<'_, B, Cube>, block: Block<B>, sum: View<'_, B, T::Sum, Co1>) {
        let copy = |cube: Core<'_, B, Cube>, to| match self.script.relu {
            true => cube.copy_relu(to, sum),
            false => cube.copy(to, sum),
        };
        if self.script.scaling.is_some() {
            let scale = match &self.column_scales {
                Some(scales) => scales.fetch(cube, block.cols()),
                None => Scale::from(0.0037),
            };
            T::Sum::scale(
                cube,
                self.scaled.tile(block),
                sum,
                scale.after_relu(self.script.relu),
            );
        }
        let out = self.out.tile(block);
        match (&self.to_vector, self.script.sink, self.script.atomic) {
            (Some(channel), ..) => cube.send(channel, block.shape(), |tile| cube.copy(tile, sum)),
            (_, Route::Workspace, _) => copy(cube, self.sums.tile(block)),
            (_, _, Some(mode)) => cube.atomically(mode, |cube| copy(cube, out)),
            (_, _, None) => copy(cube, out),
        }
        if self.script.peeks && self.script.sink == Route::Direct {
            cube.when(block.rows().len().gt(0), |cube| {
                let first = [block.rows().start(), block.cols().start()];
                cube.when(T::Sum::is_positive(cube, &self.out, first), |cube| {
                    cube.copy_relu(out, sum)
                });
            });
        }
    }

    fn pass_on(
        &self,
        vector: Core<'_, B, Vector>,
        channel: &Queue<B, T::Sum, CubeToVector>,
        block: Block<B>,
    ) {
        let (sums, own) = (
            vector.deque_next(channel, block.shape()),
            vector.share(block.rows().len()),
        );
        let results = self.results.corner([own.len(), block.cols().len()]);
        vector.copy(results, sums.rows(own));
        vector.free(sums);
        T::Sum::increment(vector, results, results);
        vector.copy(self.out.tile(block).rows(own), results);
    }
}
