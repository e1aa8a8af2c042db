//! Which core runs which tasks, and the steps that it takes through their keys.

use tilepipe_tile::Indices;
use tilepipe_tile::expr::Comparison::Equal;
use tilepipe_tile::prelude::*;
use tilepipe_tile::side::SideKind;

use super::queries::Queries;
use super::schedule::{Member, Schedule, Task, part};

/// Multiply-adds that cost about as much as light vector work on one element.
const MULTIPLIES_PER_ELEMENT: usize = 16;

/// Tasks that pass through one pipeline, each in the same number of steps.
pub(super) struct Run<'a, B: Backend> {
    schedule: &'a Schedule<'a, B>,
    tasks: Int<B>,
    task: FindTask<'a, B>,
    steps_per_task: Int<B>,
    keys_per_step: Int<B>,
}

/// One block of a task's keys, which may be empty.
pub(super) struct Step<B: Backend> {
    pub(super) task: Task<B>,
    pub(super) keys: Span<B>,
    /// Counts through the whole run.
    pub(super) number: Int<B>,
    pub(super) is_first: RuntimeBool<B>,
    pub(super) is_last: RuntimeBool<B>,
}

/// The tasks that a core takes from sequences like `member`, which have `splits`.
struct Share<'a, B: Backend> {
    member: &'a Member<B>,
    splits: Int<B>,
    count: Int<B>,
    task: FindTask<'a, B>,
}

/// How the tasks of each sequence of a ragged batch are shared among lanes of work.
struct Deal<B: Backend> {
    lanes: Int<B>,
    /// How many neighbouring tasks stay in one lane, unless single ones are dealt in turn.
    bundle: Option<Int<B>>,
}

impl<B: Backend> Deal<B> {
    /// For the lane at `place`: its first of `tasks`, their stride and their count. And then its
    /// place for the next sequence, where the lanes that got one more here are the last.
    fn hand(&self, place: Int<B>, tasks: Int<B>) -> ([Int<B>; 3], Int<B>) {
        let bundles = self.bundle.map_or(tasks, |bundle| tasks.div_ceil(bundle));
        let (each, extra) = (bundles / self.lanes, bundles % self.lanes);
        let mine = each + place.lt(extra).select(1, 0);
        let hand = self.bundle.map_or([place, self.lanes, mine], |bundle| {
            let first = (place * each + place.min(extra)) * bundle;
            [first, 1.into(), (mine * bundle).min(tasks - first)]
        });
        (hand, (place + self.lanes - extra) % self.lanes)
    }
}

type FindTask<'a, B> = &'a (dyn Fn(Core<'_, B, Mixed>, Int<B>) -> Task<B> + Sync);
type Attend<'a, B> = &'a (dyn Fn(Core<'_, B, Mixed>, &Run<'_, B>) + Sync);

impl<B: Backend> Schedule<'_, B> {
    /// Runs a phase that gives `attend` all the tasks.
    pub(super) fn for_runs(&self, pipe: &Pipe<'_, B>, attend: Attend<'_, B>) -> Result<()> {
        if let Some(starts) = &self.q_starts {
            return self.for_ragged_runs(pipe, starts, attend);
        }
        let member = &self.splittable();
        let splits = pipe.named("splits", self.most_splits(member));
        let each = pipe.named("sequence_tasks", member.blocks() * splits);
        let tasks = pipe.named("tasks", self.shape[0] * each);
        let cores = pipe.cores_for(tasks, self.elements(self.shape[0] * self.shape[2]));
        let lanes = pipe.named(
            "lanes",
            self.dealt_cores.map_or(tasks, |cores| tasks.min(cores)),
        );
        pipe.mixed_phase(cores, |core| {
            core.for_tiles(lanes, |core, lane| {
                let task = &|core: Core<'_, B, Mixed>, turn: Int<B>| {
                    let number = (lane + turn * lanes).called("task_number");
                    self.task(
                        core,
                        &self.member(core, number / each),
                        splits,
                        number % each,
                    )
                };
                let count = (tasks - lane).div_ceil(lanes);
                self.run(
                    core,
                    &Share {
                        member,
                        splits,
                        count,
                        task,
                    },
                    attend,
                );
            });
        })
    }

    /// Only `q_starts` tells how many tasks a sequence has. So each lane of work walks through all
    /// sequences, and takes its share of each one's tasks.
    fn for_ragged_runs(
        &self,
        pipe: &Pipe<'_, B>,
        starts: &Indices<B>,
        attend: Attend<'_, B>,
    ) -> Result<()> {
        let deal @ Deal { lanes, .. } = self.ragged_deal(pipe);
        let [sequences, _, queries, _] = self.shape;
        pipe.mixed_phase(lanes, |core| {
            let [first, last] = [0.into(), sequences].map(|entry| starts.read(core, [entry]));
            core.require("the first of `q_starts`", first, Equal, 0);
            core.require("the last of `q_starts`", last, Equal, queries);
            core.for_tiles(lanes, |core, lane| {
                let [_] = core.fold(sequences, [lane], |core, index, [place]| {
                    let member = &self.member(core, index);
                    let splits = self.most_splits(member);
                    let tasks = member.blocks() * splits;
                    let ([first, stride, count], next_place) = deal.hand(place, tasks);
                    let task = &|core: Core<'_, B, Mixed>, turn: Int<B>| {
                        self.task(core, member, splits, first + turn * stride)
                    };
                    self.run(
                        core,
                        &Share {
                            member,
                            splits,
                            count,
                            task,
                        },
                        attend,
                    );
                    [next_place]
                });
            });
        })
    }

    fn ragged_deal(&self, pipe: &Pipe<'_, B>) -> Deal<B> {
        let ([sequences, heads, queries, _], chip) = (self.shape, pipe.chip());
        let decoding = self.splittable();
        let each = decoding.blocks() * self.most_splits(&decoding);
        let tasks =
            each * sequences + (queries - 1).max(0).div_ceil(self.plan.tiling.queries) * heads;
        let lanes_of = |most: Int<B>| {
            pipe.named(
                "lanes",
                pipe.cores_for(most.min(tasks), self.elements(queries)),
            )
        };
        if let Some(cores) = self.dealt_cores {
            let (lanes, bundle) = (lanes_of(cores.into()), None);
            return Deal { lanes, bundle };
        }
        // Many more lanes than a sequence has tasks would spend their time walking.
        let worthwhile = (4 * tasks / sequences.max(1)).max(chip.host_cores());
        let lanes = lanes_of(worthwhile.min(chip.busy_tasks(SideKind::Mixed)));
        // The heads of a page may lie side by side, and so share a CPU's caches.
        let bundle = Some((tasks / lanes.max(1)).min(self.kv_heads).max(1));
        Deal { lanes, bundle }
    }

    /// Where there is a pipeline, tasks of about one length share it, so that it never drains.
    fn run(&self, core: Core<'_, B, Mixed>, share: &Share<'_, B>, attend: Attend<'_, B>) {
        let (plan, member) = (self.plan, share.member);
        let keys_per_step = member
            .folds_heads
            .select(plan.folded_keys, plan.tiling.keys);
        let steps = |keys: Int<B>| keys.div_ceil(keys_per_step).max(1);
        let run = |core: Core<'_, B, Mixed>, tasks, task: FindTask<'_, B>, steps_per_task| {
            attend(
                core,
                &Run {
                    schedule: self,
                    tasks,
                    task,
                    steps_per_task,
                    keys_per_step,
                },
            );
        };
        let knows_lengths = self.q_starts.is_some() || self.kv_lens.is_none();
        if plan.tiling.lead == 0 || !knows_lengths || self.hidden.is_some() {
            return core.for_each(share.count, |core, turn| {
                let task = (share.task)(core, turn);
                let same = &|_: Core<'_, B, Mixed>, _| Task {
                    queries: Queries { ..task.queries },
                    ..task
                };
                run(
                    core,
                    task.queries.count.min(1),
                    same,
                    steps(task.keys.len()),
                );
            });
        }
        let most_steps = steps(self.split_size(self.most_visible(member), share.splits))
            .called("most_key_blocks");
        let is_triangle = plan.reach[0].is_some() != plan.reach[1].is_some();
        let are_alike = member.folds_heads | !is_triangle | most_steps.le(plan.tiling.lead);
        let runs = are_alike.select(share.count.min(1), share.count);
        core.for_each(runs, |core, first| {
            let task = &|core: Core<'_, B, Mixed>, turn| (share.task)(core, first + turn);
            let own_steps = steps((share.task)(core, first).keys.len()).called("key_blocks");
            run(
                core,
                are_alike.select(share.count, 1),
                task,
                are_alike.select(most_steps, own_steps),
            );
        });
    }

    /// The cost of the launch, if it has this many queries in each head.
    pub(super) fn elements(&self, queries: Int<B>) -> Int<B> {
        // A key costs its trip from memory even if few queries use it, and a task costs some keys.
        let rows = (queries * self.group).max(self.shape[0] * 8);
        let keys = self.most_visible(&self.splittable()) + 32;
        let width = self.plan.head_size + self.plan.value_size;
        self.kv_heads * rows * keys * width / MULTIPLIES_PER_ELEMENT
    }
}

impl<B: Backend> Run<'_, B> {
    pub(super) fn steps(&self) -> Int<B> {
        self.tasks * self.steps_per_task
    }

    pub(super) fn step(&self, core: Core<'_, B, Mixed>, number: Int<B>) -> Step<B> {
        let (turn, index) = (number / self.steps_per_task, number % self.steps_per_task);
        let task = (self.task)(core, turn);
        let keys = part(task.keys, index.called("key_block"), self.keys_per_step);
        let mut keys = Span::new(
            keys.start().called("first_key"),
            keys.len().called("key_count"),
        );
        if let Some(hidden) = &self.schedule.hidden {
            let is_seen = hidden.sees_any(core, &task.queries, keys);
            keys = Span::new(keys.start(), is_seen.select(keys.len(), 0));
        }
        Step {
            task,
            keys,
            number,
            is_first: index.equals(0),
            is_last: index.equals(self.steps_per_task - 1),
        }
    }
}

impl<B: Backend> Step<B> {
    pub(super) fn has_scores(&self) -> RuntimeBool<B> {
        self.keys.len().gt(0)
    }
}
