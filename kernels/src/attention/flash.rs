//! The algorithm: for each block of queries, one pass over the keys with an online softmax.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{MatmulStage, OnlineSoftmax, ToCube, ToVector};

use super::Attention;
use super::output::Totals;
use super::schedule::{KeyBlock, Queries, Schedule};
use super::scoring::Scoring;
use super::tiling::{AttentionPlan, AttentionTiling};

pub(super) struct Flash<B: Backend, T> {
    q: Global<B, T>,
    k: Global<B, T>,
    v: Global<B, T>,
    schedule: Schedule<B>,
    lead: usize,
    q_queue: Queue<B, T, A1>,
    k_queue: Queue<B, T, B1>,
    v_queue: Queue<B, T, B1>,
    matmul: MatmulStage<B, T>,
    scores: ToVector<B>,
    weights: ToCube<B, T>,
    products: ToVector<B>,
    scoring: Scoring<B, T>,
    softmax: OnlineSoftmax<B>,
    output: Totals<B, T>,
}

impl<B: Backend, T: Float> Flash<B, T> {
    pub(super) fn run(&self, pipe: &Pipe<'_, B>) -> Result<()> {
        pipe.mixed_phase(self.schedule.cores(pipe), |core| {
            core.for_tiles(self.schedule.tasks(), |core, task| self.attend(core, task));
        })?;
        self.output
            .merge_splits(pipe, &self.schedule, &self.softmax)
    }

    /// Scoring runs `lead` blocks ahead of accumulating, so that on a chip the cube multiplies
    /// for one block while the vector cores work on another.
    fn attend(&self, core: Core<'_, B, Mixed>, task: Int<B>) {
        let queries = self.schedule.queries(task);
        let keys = self.schedule.keys(core, &queries, task);
        let q = core.cube(|cube| cube.fetch(&self.q_queue, queries.rows_of(&self.q)));
        core.vector(|vector| {
            self.softmax.reset(vector);
            self.output.reset(vector, &queries);
        });
        core.pipeline(
            keys,
            self.lead,
            |core, keys| self.score(core, q.view(), &queries, &keys),
            |core, keys| self.accumulate(core, &queries, &keys),
        );
        core.cube(|cube| cube.free(q));
        core.vector(|vector| self.output.finish(vector, task, &queries, &self.softmax));
    }

    /// `weights = exp(q·kᵀ - running maximum)`
    fn score(
        &self,
        core: Core<'_, B, Mixed>,
        q: View<'_, B, T, A1>,
        queries: &Queries<B>,
        keys: &KeyBlock<B>,
    ) {
        let shape = [queries.count, keys.count()];
        core.cube(|cube| {
            let k = cube.fetch(&self.k_queue, keys.rows_of(&self.k));
            self.scores.send(cube, self.matmul.product(cube, q, k.t()));
            cube.free(k)
        });
        core.vector(|vector| {
            let scores = self.scores.receive(vector, shape);
            self.scoring.adjust(vector, scores.view(), queries, keys);
            self.weights.send(vector, shape, |weights| {
                self.softmax
                    .absorb(vector, keys.step, scores.view(), weights.view());
            });
            vector.free(scores)
        });
    }

    /// `total = total * correction + weights·v`
    fn accumulate(&self, core: Core<'_, B, Mixed>, queries: &Queries<B>, keys: &KeyBlock<B>) {
        core.cube(|cube| {
            let v = cube.fetch(&self.v_queue, keys.rows_of(&self.v));
            let weights = self.weights.receive(cube, [queries.count, keys.count()]);
            self.products
                .send(cube, self.matmul.product(cube, weights.view(), v.view()));
            cube.free((weights, v))
        });
        core.vector(|vector| {
            let product = self
                .products
                .receive(vector, (queries.count, self.output.width));
            let rows = product.shape()[0];
            let (total, correction) = (
                self.output.total(rows),
                self.softmax.correction(keys.step, rows),
            );
            vector.set(total, total.mul_add(correction.per_row(), &product));
            vector.free(product)
        });
    }

    pub(super) fn declare(
        kernel: &Attention<T>,
        plan: &AttentionPlan,
        pipe: &Pipe<'_, B>,
    ) -> Result<Self> {
        let (q, k, v) = (pipe.input("q")?, pipe.input("k")?, pipe.input("v")?);
        let schedule = Schedule::new(kernel, plan, pipe, [&q, &k, &v])?;
        let scoring = Scoring::declare(kernel, plan, pipe, &schedule)?;
        let AttentionTiling {
            queries,
            keys,
            lead,
            vector_buffers,
        } = plan.tiling;
        let (head, value) = (plan.head_size, plan.value_size.max(1));
        let channel = |cols| Buffers::leading_by(lead, [queries, cols]);
        let share = queries.div_ceil(pipe.sub_cores());
        Ok(Self {
            q_queue: pipe.queue("q_queue", Buffers::single([queries, head])),
            k_queue: pipe.queue("k_queue", [keys, head]),
            v_queue: pipe.queue("v_queue", [keys, value]),
            matmul: MatmulStage::new(pipe, [queries, head.max(keys), keys.max(value)]),
            scores: ToVector::new(pipe, "scores", channel(keys), vector_buffers),
            weights: ToCube::new(pipe, "weights", channel(keys), vector_buffers),
            products: ToVector::new(pipe, "products", channel(value), 1),
            softmax: OnlineSoftmax::new(pipe, share, scoring.remaining_scale(), lead + 1),
            output: Totals::declare(plan, pipe, &schedule)?,
            q,
            k,
            v,
            schedule,
            lead,
            scoring,
        })
    }
}
