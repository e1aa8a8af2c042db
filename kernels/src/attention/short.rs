//! Short sequences on a CPU, where a task of the flash kernel would cost more than its arithmetic.
//!
//! A tile holds the queries of several heads, or of one head of several sequences. Each of these
//! *lanes* multiplies by its own keys and values, and all share the statements of one softmax.

use tilepipe_tile::expr::Sum;
use tilepipe_tile::prelude::*;

use super::keys::Cache;
use super::queries::Queries;
use super::schedule::Schedule;
use super::scoring::{HIDDEN, Scoring};
use super::tiling::{AttentionPlan, Lanes};

/// A row's sum keeps its bits if hidden columns are added to a multiple of this many. So a
/// sequence's result does not depend on the longest one beside it.
const STEP: usize = 32;

type Rows<'a, B> = View<'a, B, f32, VecCalc>;

pub(super) struct Short<'p, B: Backend, T, C> {
    lanes: Lanes,
    schedule: Schedule<'p, B>,
    scoring: Scoring<B, T>,
    /// `q` and `out` have the queries of all lanes on one axis.
    q: (Global<B, T>, Queue<B, T, VecIn>),
    out: (Global<B, T, Write>, Queue<B, T, VecOut>),
    lse: Option<Global<B, f32, Write>>,
    /// So do `k` and `v` with their keys. Only those that a lane sees are ever read.
    k: (Global<B, C>, Queue<B, C, VecIn>),
    v: (Global<B, C>, Queue<B, C, VecIn>),
    /// One lane's K, transposed.
    turned: (Cache<B, C>, Queue<B, C, VecIn>),
    scores: Scratch<B, f32>,
    weights: Scratch<B, f32>,
    totals: Scratch<B, f32>,
    maxima: Scratch<B, f32>,
    sums: Scratch<B, f32>,
    check: [Scratch<B, f32>; 2],
}

/// Some sequences in one head, or some key heads in one sequence.
struct Task<B: Backend> {
    lanes: Span<B>,
    other: Int<B>,
}

/// The rows of a task's tiles that use one head of K and V.
struct Lane<B: Backend> {
    rows: Span<B>,
    /// Those of its first head.
    queries: Queries<B>,
    keys: Span<B>,
    /// The same keys, in a tile of all the task's.
    stacked_keys: Span<B>,
}

impl<'p, B: Backend, T: Float, C: Float> Short<'p, B, T, C> {
    pub(super) fn run(&self, pipe: &Pipe<'_, B>) -> Result<()> {
        let Schedule {
            shape: [sequences, heads, ..],
            kv_heads,
            ..
        } = self.schedule;
        let spans = [sequences, kv_heads][self.lanes.axis].tiles(self.lanes.count);
        let others = [heads, sequences][self.lanes.axis];
        let tasks = spans.count() * others;
        let work = self.schedule.elements(sequences * self.schedule.shape[2]);
        pipe.vector_phase(pipe.cores_for(tasks, work), |core| {
            core.for_tiles(tasks, |core, task| {
                let (lanes, other) = (spans.get(task % spans.count()), task / spans.count());
                self.attend(core, &Task { lanes, other })
            })
        })
    }

    fn attend(&self, core: Core<'_, B, Vector>, task: &Task<B>) {
        let height = self.height();
        let rows = Span::new(task.lanes.start() * height, task.lanes.len() * height);
        let scores = self.score(core, task, rows);
        let maxima = core.row_max(&self.maxima, scores);
        // A finite maximum keeps a row of hidden keys from computing ∞ − ∞.
        core.set(maxima, maxima.max(f32::MIN));
        let scale = self.scoring.remaining_scale();
        let weights = self.weights.corner(scores.shape());
        let weight = ((scores - maxima.per_row()) * scale).exp();
        let sums = core.set_and_reduce(weights, Sum, PerRow, &self.sums, weight);

        let width = self.schedule.plan.value_size;
        let totals = self.totals.corner((rows.len(), width));
        let fetched = core.fetch(&self.v.1, self.keys_of(task, &self.v.0));
        let v = fetched.view();
        self.for_lanes(core, task, |core, lane| {
            let weights = weights.rows(lane.rows).cols(lane.keys);
            core.multiply_matrices(
                1,
                totals.rows(lane.rows),
                weights,
                v.rows(lane.stacked_keys),
            );
        });
        self.repair(core, task, v, [scores, weights, totals]);
        core.free(fetched);
        if let Some(lse) = &self.lse {
            let values = core.set(maxima, maxima.mul_add(scale, sums.ln()));
            self.for_lanes(core, task, |core, lane| {
                self.for_heads(core, lane, |core, queries, rows| {
                    queries.with_elements(core, lse, &|core, to| core.copy(to, values.cols(rows)))
                })
            });
        }
        let factors = core.set(sums, select(sums.differs(0.0), sums.recip(), 0.0));
        let out = self.out.0.at([task.other]).rows(rows);
        core.store(&self.out.1, out, totals * factors.per_row());
    }

    /// The scores of these stacked `rows`. Those of the keys that a lane leaves out are hidden.
    fn score(&self, core: Core<'_, B, Vector>, task: &Task<B>, rows: Span<B>) -> Rows<'_, B> {
        let whole_steps = self.schedule.longest.div_ceil(STEP) * STEP;
        let cols = whole_steps.min(self.schedule.shape[3]);
        let scores = self.scores.corner([rows.len(), cols]);
        if self.scoring.hides() || self.schedule.kv_lens.is_some() {
            core.set(scores, HIDDEN);
        }
        let fetched = core.fetch(&self.q.1, self.q.0.at([task.other]).rows(rows));
        let keys =
            (self.lanes.has_one_row).then(|| core.fetch(&self.k.1, self.keys_of(task, &self.k.0)));
        let (q, k) = (fetched.view(), keys.as_ref().map(Tile::view));
        self.for_lanes(core, task, |core, lane| {
            let (q, own) = (q.rows(lane.rows), scores.rows(lane.rows).cols(lane.keys));
            if let Some(k) = k {
                core.row_sum(own, k.rows(lane.stacked_keys) * q.per_col());
            } else {
                let (cache, queue) = &self.turned;
                let k = core.fetch(queue, cache.k.columns(&lane.queries, lane.keys));
                core.multiply_matrices(1, own, q, &k);
                core.free(k);
            }
            if self.scoring.adjusts() {
                self.for_heads(core, lane, |core, queries, rows| {
                    let scores = scores.rows(rows).cols(lane.keys);
                    self.scoring.adjust(core, scores, queries, lane.keys)
                });
            }
        });
        core.free((fetched, keys));
        scores
    }

    /// The rows of stacked K or V for all lanes of `task`.
    fn keys_of(&self, task: &Task<B>, stacked: &Global<B, C>) -> View<'static, B, C, Gm, Read> {
        let (lanes, keys) = (task.lanes, self.schedule.shape[3]);
        let other = [task.other / self.schedule.group, task.other][self.lanes.axis];
        stacked
            .at([other])
            .rows(Span::new(lanes.start() * keys, lanes.len() * keys))
    }

    /// A hidden key has the weight 0, but 0 times a value that is not finite is NaN. So if any total
    /// is not finite, each is summed again without its hidden keys.
    fn repair(
        &self,
        core: Core<'_, B, Vector>,
        task: &Task<B>,
        v: View<'_, B, C, VecIn>,
        [scores, weights, totals]: [Rows<'_, B>; 3],
    ) {
        if !self.scoring.hides() {
            return;
        }
        let sizes = core.col_sum(&self.check[0], totals.abs());
        let size = core.get(core.row_sum(&self.check[1], sizes), [0, 0]);
        core.when(!size.lt(f32::INFINITY), |core| {
            self.for_lanes(core, task, |core, lane| {
                let v = v.rows(lane.stacked_keys);
                core.for_each(lane.rows.len(), |core, row| {
                    let row = lane.rows.start() + row;
                    let [score, weight] =
                        [scores, weights].map(|all| all.row(row).cols(lane.keys).per_row());
                    let term = select(score.differs(HIDDEN), weight * v, 0.0);
                    core.col_sum(totals.row(row), term);
                });
            })
        });
    }

    fn for_lanes(
        &self,
        core: Core<'_, B, Vector>,
        task: &Task<B>,
        visit: impl Fn(Core<'_, B, Vector>, &Lane<B>) + Sync,
    ) {
        let (schedule, height) = (&self.schedule, self.height());
        let [.., count, capacity] = schedule.shape;
        let shared_length = (self.lanes.axis == 1).then(|| schedule.length(core, task.other));
        core.for_each(task.lanes.len(), |core, lane| {
            let index = task.lanes.start() + lane;
            let [sequence, kv_head, head] = match self.lanes.axis {
                0 => [index, task.other / schedule.group, task.other],
                _ => [task.other, index, index * schedule.group],
            };
            let length = shared_length.unwrap_or_else(|| schedule.length(core, sequence));
            let queries = Queries {
                sequence,
                kv_head,
                head,
                query: 0.into(),
                position: schedule.position(0.into(), [count, length]),
                count,
                are_heads: false.into(),
                is_packed: false,
            };
            let keys = schedule.visible(&queries, length);
            let rows = Span::new(lane * height, height);
            let stacked_keys = Span::new(lane * capacity + keys.start(), keys.len());
            visit(
                core,
                &Lane {
                    rows,
                    queries,
                    keys,
                    stacked_keys,
                },
            );
        });
    }

    /// Visits the queries of each of a lane's heads, and their rows.
    fn for_heads(
        &self,
        core: Core<'_, B, Vector>,
        lane: &Lane<B>,
        visit: impl Fn(Core<'_, B, Vector>, &Queries<B>, Span<B>) + Sync,
    ) {
        let (first, count) = (&lane.queries, lane.queries.count);
        core.for_each(self.heads(), |core, index| {
            let head = first.head + index;
            let rows = lane.rows.slice(Span::new(index * count, count));
            visit(core, &Queries { head, ..*first }, rows)
        });
    }

    /// The query heads of a lane.
    fn heads(&self) -> Int<B> {
        [1.into(), self.schedule.group][self.lanes.axis]
    }

    /// The rows of a lane.
    fn height(&self) -> Int<B> {
        self.heads() * self.schedule.shape[2]
    }

    pub(super) fn declare(
        plan: &'p AttentionPlan,
        lanes: Lanes,
        pipe: &Pipe<'_, B>,
    ) -> Result<Self> {
        let (q, cache) = (pipe.input("q")?, Cache::declare(plan, pipe)?);
        let schedule = Schedule::new(plan, pipe, &q, cache.shape)?;
        let (out, lse) = schedule.outputs(pipe)?;
        let (rows, keys, width) = (lanes.rows, plan.keys, plan.value_size);
        let [scores, weights] = ["scores", "weights"].map(|name| pipe.scratch(name, [rows, keys]));
        let [maxima, sums] = ["maxima", "sums"].map(|name| pipe.scratch(name, [1, rows]));
        let stacked = |tensor: Global<B, C>, name, width: usize| -> Result<_> {
            let queue = pipe.queue(name, [lanes.count * keys, width]);
            Ok((tensor.stacked_along(lanes.axis)?, queue))
        };
        Ok(Self {
            lanes,
            scoring: Scoring::declare(plan, pipe, &schedule)?,
            schedule,
            q: (
                q.stacked_along(lanes.axis)?,
                pipe.queue("q_queue", [rows, plan.head_size]),
            ),
            out: (
                out.stacked_along(lanes.axis)?,
                pipe.queue("out_queue", [rows, width]),
            ),
            lse,
            k: stacked(cache.k.tensor, "k_queue", plan.head_size)?,
            v: stacked(cache.v.tensor, "v_queue", width)?,
            turned: (cache, pipe.queue("turned_k", [plan.head_size, keys])),
            scores,
            weights,
            totals: pipe.scratch("totals", [rows, width]),
            maxima,
            sums,
            check: ["sizes", "size"].map(|name| pipe.scratch(name, [1, width])),
        })
    }
}
