//! The algorithm: for each block of queries, one pass over the keys with an online softmax.

use tilepipe_tile::expr::Sum;
use tilepipe_tile::prelude::*;

use super::hidden_blocks::HiddenBlocks;
use super::keys::Cache;
use super::output::Totals;
use super::products::{Factor, Products};
use super::repair::Repair;
use super::runs::{Run, Step};
use super::schedule::Schedule;
use super::scoring::Scoring;
use super::splits::Partials;
use super::tiling::{AttentionPlan, AttentionTiling};

/// The caller's queries, and the workspace that they are rounded into.
type Unrounded<B, L> = (Global<B, f32>, Global<B, L, Write>);

/// The caller's queries hold `T`, and the cube multiplies `L` by the cache's `C`.
pub(super) struct Flash<'p, B: Backend, T, L, C> {
    plan: &'p AttentionPlan,
    schedule: Schedule<'p, B>,
    q: Global<B, L>,
    /// Set if `L` is not `T`.
    unrounded: Option<Unrounded<B, L>>,
    cache: Cache<B, C>,
    q_queue: Queue<B, L, A1>,
    k_queue: Queue<B, C, B1>,
    v_queue: Queue<B, C, B1>,
    products: Products<B, L, C>,
    scores_channel: Queue<B, f32, CubeToVector>,
    scores: Queue<B, f32, VecIn>,
    weights: Queue<B, L, VecOut>,
    weights_channel: Queue<B, L, VectorToCube>,
    weights_l1: Queue<B, L, A1>,
    products_channel: Queue<B, f32, CubeToVector>,
    /// Each row's largest score and sum of weights, for the blocks that are under way.
    statistics: [Scratch<B, f32>; 2],
    scoring: Scoring<B, T>,
    totals: Totals<B, T>,
    repair: Repair<B, L, C>,
    partials: Option<Partials<B>>,
}

impl<'p, B: Backend, T: Float, L: Float, C: Float> Flash<'p, B, T, L, C> {
    pub(super) fn run(mut self, pipe: &Pipe<'_, B>) -> Result<()> {
        self.round_queries(pipe)?;
        self.schedule.hidden = HiddenBlocks::find(self.plan, pipe, &self.scoring.mask)?;
        (self.schedule).for_runs(pipe, &|core, run| self.attend(core, run))?;
        let merge = |partials: &Partials<B>| partials.merge(pipe, &self.schedule, &self.totals);
        self.partials.as_ref().map_or(Ok(()), merge)
    }

    /// Scoring runs `lead` blocks ahead of accumulating, so that on a chip the cube multiplies
    /// for one block while the vector cores work on another.
    fn attend(&self, core: Core<'_, B, Mixed>, run: &Run<'_, B>) {
        core.pipeline(
            run.steps(),
            self.plan.tiling.lead,
            |core, number| self.score(core, &run.step(core, number)),
            |core, number| self.accumulate(core, &run.step(core, number)),
        );
    }

    /// `weights = exp(q·kᵀ - the block's maximum)`
    fn score(&self, core: Core<'_, B, Mixed>, step: &Step<B>) {
        let (queries, keys) = (&step.task.queries, step.keys);
        let shape = [queries.count, keys.len()];
        core.cube(|cube| {
            cube.send(&self.scores_channel, shape, |scores| {
                cube.when(step.has_scores(), |cube| {
                    let q = cube.alloc(&self.q_queue, (queries.count, self.plan.head_size));
                    queries.with_rows(cube, &self.q, &|cube, rows| cube.copy(&q, rows));
                    let q = cube.deque(cube.enque(q));
                    let k = Factor {
                        stored: self.cache.k.rows(queries, keys),
                        is_transposed: true,
                        queue: &self.k_queue,
                    };
                    self.products.multiply(cube, scores.view(), q.view(), &k);
                    cube.free(q)
                });
            });
        });
        core.vector(|vector| {
            let all_scores = vector.deque_next(&self.scores_channel, shape);
            let mine = vector.share(queries.count);
            vector.send(&self.weights_channel, shape, |all_weights| {
                let strips = step
                    .has_scores()
                    .select(mine.len(), 0)
                    .tiles(self.plan.strip);
                vector.for_each(strips, |vector, strip| {
                    let rows = mine.slice(strip);
                    let scores = vector.fetch(&self.scores, all_scores.rows(rows));
                    (self.scoring).adjust(vector, scores.view(), &queries.slice(rows), keys);
                    let [maximum, sum] = self.statistics(step, strip);
                    vector.row_max(maximum, &scores);
                    // A finite maximum keeps a row of hidden keys from computing ∞ − ∞.
                    vector.set(maximum, maximum.max(f32::MIN));
                    let scale = self.scoring.remaining_scale();
                    let weight = ((&scores - maximum.per_row()) * scale).exp();
                    let weights = vector.alloc(&self.weights, scores.shape());
                    vector.set_and_reduce(&weights, Sum, PerRow, sum, weight);
                    let weights = vector.deque(vector.enque(weights));
                    vector.copy(all_weights.rows(rows), &weights);
                    vector.free((scores, weights))
                });
            });
            vector.free(all_scores)
        });
    }

    /// Adds `weights·v` to the totals, and writes those after a task's last block.
    fn accumulate(&self, core: Core<'_, B, Mixed>, step: &Step<B>) {
        let (task, keys) = (&step.task, step.keys);
        let queries = &task.queries;
        let shape = (queries.count, self.plan.value_size);
        core.cube(|cube| {
            let all_weights = cube.deque_next(&self.weights_channel, [queries.count, keys.len()]);
            cube.send(&self.products_channel, shape, |product| {
                cube.when(step.has_scores(), |cube| {
                    let weights = cube.fetch(&self.weights_l1, &all_weights);
                    let v = Factor {
                        stored: self.cache.v.rows(queries, keys),
                        is_transposed: false,
                        queue: &self.v_queue,
                    };
                    (self.products).multiply(cube, product.view(), weights.view(), &v);
                    cube.free(weights)
                });
            });
            cube.free(all_weights)
        });
        core.vector(|vector| {
            let product = vector.deque_next(&self.products_channel, shape);
            let mine = vector.share(queries.count);
            let statistics = self.statistics(step, Span::new(0, mine.len()));
            vector.branch(
                step.has_scores(),
                |vector| (self.totals).add(vector, step.is_first, statistics, product.rows(mine)),
                |vector| {
                    vector.when(step.is_first, |vector| {
                        self.totals.reset(vector, mine.len())
                    })
                },
            );
            vector.free(product);
            vector.when(step.is_last & mine.len().gt(0), |vector| {
                let queries = queries.slice(mine);
                let inputs = (&self.q, &self.cache);
                (self.repair).run(
                    vector,
                    inputs,
                    &self.scoring,
                    &self.totals,
                    &queries,
                    task.keys,
                );
                let Some(partials) = &self.partials else {
                    return self.totals.write(vector, &queries);
                };
                vector.branch(
                    task.splits.gt(1),
                    |vector| partials.save(vector, task, mine, &self.totals),
                    |vector| self.totals.write(vector, &queries),
                );
            });
        });
    }

    fn statistics(&self, step: &Step<B>, rows: Span<B>) -> [View<'_, B, f32, VecCalc>; 2] {
        let slot = step.number % (self.plan.tiling.lead + 1);
        self.statistics
            .each_ref()
            .map(|all| all.row(slot).cols(rows))
    }

    /// Rounds `f32` queries for a cube that multiplies one type.
    fn round_queries(&self, pipe: &Pipe<'_, B>) -> Result<()> {
        let Some((q, rounded)) = &self.unrounded else {
            return Ok(());
        };
        let blocks = q.blocks(self.scores.capacity());
        pipe.mixed_phase(blocks.count(), |core| {
            core.vector(|vector| {
                vector.for_tiles(blocks, |vector, block| {
                    let tile = vector.fetch(&self.scores, q.tile(block));
                    vector.store(&self.weights, rounded.tile(block), &tile);
                    vector.free(tile)
                });
            });
        })
    }

    pub(super) fn declare(plan: &'p AttentionPlan, pipe: &Pipe<'_, B>) -> Result<Self> {
        let cache = Cache::declare(plan, pipe)?;
        let (q, unrounded, schedule) = if T::DTYPE == L::DTYPE {
            let q = pipe.input("q")?;
            (q, None, Schedule::new(plan, pipe, &q, cache.shape)?)
        } else {
            let q = pipe.input("q")?;
            let schedule = Schedule::new(plan, pipe, &q, cache.shape)?;
            let (rounded, to_round) = pipe.workspace("rounded_q", q.extents())?.split();
            (rounded, Some((q, to_round)), schedule)
        };
        let scoring = Scoring::declare(plan, pipe, &schedule)?;
        let AttentionTiling {
            queries,
            lead,
            vector_buffers,
            ..
        } = plan.tiling;
        let (keys, value) = (plan.most_keys(), plan.value_size.max(1));
        let channel = |cols| Buffers::leading_by(lead, [queries, cols]);
        let strips = Buffers::new(vector_buffers, [plan.strip, keys]);
        let share = plan.share(pipe);
        let statistics =
            ["block_max", "block_sum"].map(|name| pipe.scratch(name, [lead + 1, share]));
        Ok(Self {
            q_queue: pipe.queue(
                "q_queue",
                Buffers::new(plan.q_buffers, [queries, plan.head_size]),
            ),
            k_queue: pipe.queue("k_queue", [plan.piece; 2]),
            v_queue: pipe.queue("v_queue", [plan.piece; 2]),
            products: Products::declare(plan, pipe),
            scores_channel: pipe.queue("scores_channel", channel(keys)),
            scores: pipe.queue("scores", strips),
            weights: pipe.queue("weights", strips),
            weights_channel: pipe.queue("weights_channel", channel(keys)),
            weights_l1: pipe.queue("weights_l1", [queries, keys]),
            products_channel: pipe.queue("products_channel", channel(value)),
            statistics,
            totals: Totals::declare(plan, pipe, &schedule, scoring.remaining_scale())?,
            repair: Repair::declare(plan, pipe),
            partials: Partials::declare(plan, pipe, &schedule)?,
            plan,
            schedule,
            q,
            unrounded,
            cache,
            scoring,
        })
    }
}
