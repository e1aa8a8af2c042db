//! Orders the accesses of one core in one phase.
//!
//! It follows the program with the set of [`Pending`] accesses, which takes in every path: both
//! arms of a branch, and any number of steps of a loop. A barrier or a flag goes just before the
//! first statement that needs it, or before a loop if the first step alone needs it.

use std::collections::HashMap;

use super::channels::filler;
use super::credits::EarlyAnswers;
use super::extent::Stepping;
use super::footprint::{Storage, Touch, Usage};
use super::pending::{Entry, Pending, Pipes};
use super::{Event, statement};
use crate::Site;
use crate::lowering::{
    BufferKind, Loop, Pipe, Pipeline, Program, QueueAction, QueueStep, Signal, Statement, walk,
};

/// A barrier or a flag that a statement needs.
#[derive(Clone, Copy, Debug)]
struct Need {
    site: Site,
    event: Event,
    /// The greatest [depth](Entry::depth) of the accesses that it waits for.
    depth: usize,
}

struct Analysis<'a> {
    program: &'a mut Program,
    /// By statement, in the order of [`walk`].
    usages: Vec<Option<Usage>>,
    /// What goes before each statement. A loop's last pass leaves the answer that holds.
    needs: Vec<Vec<Need>>,
    /// The pipes that write each storage anywhere, and those that touch it.
    users: HashMap<Storage, [Pipes; 2]>,
    early_answers: EarlyAnswers,
    /// The number of the next statement.
    position: usize,
    /// The loops around it.
    depth: usize,
}

pub(super) fn order(program: &mut Program, statements: &mut Vec<Statement>) -> EarlyAnswers {
    let mut usages = Vec::new();
    walk(statements, &mut |statement| {
        usages.push(Usage::of(program, statement))
    });
    let mut analysis = Analysis {
        program,
        needs: vec![Vec::new(); usages.len()],
        users: users(&usages),
        usages,
        early_answers: EarlyAnswers::new(),
        position: 0,
        depth: 0,
    };
    analysis.block(statements, Pending::default());
    insert(statements, &mut analysis.needs.into_iter());
    analysis.early_answers
}

fn users(usages: &[Option<Usage>]) -> HashMap<Storage, [Pipes; 2]> {
    let mut users = HashMap::<_, [Pipes; 2]>::new();
    for usage in usages.iter().flatten() {
        for footprint in &usage.footprints {
            let [writers, all] = users.entry(footprint.storage).or_default();
            all.add(usage.first_pipe);
            if footprint.touch != Touch::Read {
                writers.add(usage.first_pipe);
            }
        }
    }
    users
}

fn insert(statements: &mut Vec<Statement>, needs: &mut impl Iterator<Item = Vec<Need>>) {
    for mut original in std::mem::take(statements) {
        for Need { site, event, .. } in needs.next().unwrap_or_default() {
            let signal = match event {
                Event { from, to } if from == to => Signal::Barrier(to),
                Event { from, to } => Signal::Flag { from, to },
            };
            statements.push(statement(site, signal));
        }
        for body in original.bodies_mut() {
            insert(body, needs);
        }
        statements.push(original);
    }
}

impl Analysis<'_> {
    fn block(&mut self, statements: &[Statement], mut pending: Pending) -> Pending {
        for statement in statements {
            let position = self.position;
            self.position += 1;
            self.needs[position].clear();
            match statement {
                Statement::Work(work) => self.access(position, work.site, &mut pending),
                Statement::Read(read) => self.access(position, read.site, &mut pending),
                Statement::Queue(step) => self.queue_step(step, &mut pending),
                Statement::Branch(branch) => {
                    let then = self.block(&branch.then, pending.clone());
                    pending = self.block(&branch.otherwise, pending);
                    pending.join(then);
                }
                Statement::Loop(repeated) => {
                    pending = self.hoisting(position, pending, |analysis, pending| {
                        analysis.repeated(repeated, pending)
                    });
                }
                Statement::Pipeline(pipeline) => {
                    pending = self.hoisting(position, pending, |analysis, pending| {
                        analysis.pipeline(pipeline, pending)
                    });
                }
                Statement::Check(_) | Statement::Sync(_) => {}
            }
            pending.retain(|entry| self.still_matters(entry));
        }
        pending
    }

    fn queue_step(&mut self, step: &QueueStep, pending: &mut Pending) {
        let buffer = self.program.buffer(step.buffer);
        if let (BufferKind::Channel { .. }, QueueAction::Enque { .. }) = (buffer.kind, step.action)
        {
            let running = pending.freed_but_running(filler(buffer.place));
            (self.early_answers).extend(running.map(|freed| (freed, step.buffer)));
        }
        pending.queue_step(self.program, step);
    }

    /// Whether some pipe that could conflict with the access has not waited for it.
    fn still_matters(&self, entry: &Entry) -> bool {
        // For a channel's slot that includes the other core, which this one's next flag may release.
        if let Storage::Buffer(id) = entry.footprint.storage
            && matches!(self.program.buffer(id).kind, BufferKind::Channel { .. })
        {
            return true;
        }
        let [writers, all] = self.users[&entry.footprint.storage];
        let rivals = if entry.footprint.touch == Touch::Read {
            writers
        } else {
            all
        };
        !entry.waiters.includes(rivals)
    }

    fn access(&mut self, position: usize, site: Site, pending: &mut Pending) {
        let Some(usage) = &self.usages[position] else {
            return;
        };
        let to = usage.first_pipe;
        loop {
            let conflicts = pending.conflicts(to, &usage.footprints, &self.program.scalars);
            // One pipe has often waited for the others already, so that its flag covers them all.
            let covered = |pipe| {
                conflicts
                    .iter()
                    .filter(move |entry| entry.precedes_flag_of(pipe))
            };
            let pipes = conflicts.iter().map(|entry| entry.footprint.pipe);
            let Some(from) = pipes.max_by_key(|&pipe| (covered(pipe).count(), pipe != to, pipe))
            else {
                break;
            };
            let depth = covered(from).map(|entry| entry.depth).max().unwrap_or(0);
            for event in route(from, to) {
                pending.order(event);
                self.needs[position].push(Need { site, event, depth });
            }
        }
        for footprint in &usage.footprints {
            pending.issue(footprint.clone(), self.depth);
        }
    }

    /// Follows a loop. What its body needs only for accesses from before the loop moves in front of
    /// it, since inside it would hold back the copies of every step. A vector barrier stays: it
    /// holds nothing back, and may serve the steps too.
    fn hoisting(
        &mut self,
        position: usize,
        mut pending: Pending,
        follow: impl Fn(&mut Self, Pending) -> Pending,
    ) -> Pending {
        let outer = self.depth;
        self.depth += 1;
        let mut after = follow(self, pending.clone());
        let mut hoisted = Vec::<Need>::new();
        for need in self.needs[position + 1..self.position].iter().flatten() {
            let is_vector_barrier = [need.event.from, need.event.to] == [Pipe::Vector; 2];
            if need.depth > outer || is_vector_barrier {
                continue;
            }
            match hoisted.iter_mut().find(|other| other.event == need.event) {
                Some(other) => other.depth = other.depth.max(need.depth),
                None => hoisted.push(*need),
            }
        }
        if !hoisted.is_empty() {
            hoisted.iter().for_each(|need| pending.order(need.event));
            self.needs[position] = hoisted;
            self.position = position + 1;
            after = follow(self, pending);
        }
        self.depth = outer;
        after.leave_loop(outer);
        after
    }

    fn repeated(&mut self, repeated: &Loop, before: Pending) -> Pending {
        let carried = repeated.carried.iter().map(|carried| carried.current);
        let stepping = Stepping {
            first: carried.fold(repeated.index, Ord::min),
            indices: vec![repeated.index],
            step: repeated.step,
        };
        let scalars = &self.program.scalars;
        let [start, end] = [repeated.start, repeated.end].map(|value| scalars.interval(value));
        let may_repeat = start
            .low
            .saturating_add(scalars.interval(repeated.step).low)
            < end.high;
        let (first, mut head) = (self.position, before.clone());
        let mut after = loop {
            self.position = first;
            let after = self.block(&repeated.body, head.clone());
            let mut next = after.one_step_later(&stepping, &mut self.program.scalars);
            if repeated.is_tasks {
                // Two tasks may run on different cores, so they cannot conflict in GM.
                next.retain(|entry| !matches!(entry.footprint.storage, Storage::Tensor(_)));
            }
            if !may_repeat || !head.join(next) {
                break after;
            }
        };
        if start.high >= end.low {
            after.join(before);
        }
        after
    }

    /// A pipeline starts with its producer and ends with its consumer. If the producer leads, each
    /// stage can also follow itself.
    fn pipeline(&mut self, pipeline: &Pipeline, before: Pending) -> Pending {
        let stepping = Stepping {
            first: pipeline.produced.min(pipeline.consumed),
            indices: vec![pipeline.produced, pipeline.consumed],
            step: self.program.scalars.constant(1),
        };
        let first = self.position;
        let (mut producing, mut consuming) = (before.clone(), Pending::default());
        let mut after = loop {
            self.position = first;
            let produced = self.block(&pipeline.produce, producing.clone());
            consuming.join(produced.clone());
            let consumed = self.block(&pipeline.consume, consuming.clone());
            let scalars = &mut self.program.scalars;
            let next = consumed.one_step_later(&stepping, scalars);
            let mut has_changed = false;
            if pipeline.lead > 0 {
                has_changed |= producing.join(produced.one_step_later(&stepping, scalars));
                has_changed |= consuming.join(next.clone());
            }
            if !(producing.join(next) || has_changed) {
                break consumed;
            }
        };
        if self.program.scalars.interval(pipeline.count).low < 1 {
            after.join(before);
        }
        after
    }
}

/// The events that order `to` after `from`.
fn route(from: Pipe, to: Pipe) -> Vec<Event> {
    match (from, to) {
        // The one pair that can conflict and has no event of its own.
        (Pipe::Scalar, Pipe::Fixpipe) => [route(from, Pipe::Mte2), route(Pipe::Mte2, to)].concat(),
        _ => vec![Event { from, to }],
    }
}
