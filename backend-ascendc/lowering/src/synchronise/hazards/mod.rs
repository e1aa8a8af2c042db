//! Orders the accesses of one core in one phase.
//!
//! It follows the program with the set of [`Pending`] accesses, which takes in every path: both
//! arms of a branch, and any number of steps of a loop. A barrier or a flag goes just before the
//! first statement that needs it, or before a loop if the first step alone needs it.

mod loops;

use std::collections::HashMap;

use super::channels::filler;
use super::credits::EarlyAnswers;
use super::facts::Facts;
use super::footprint::{Storage, Touch, Usage};
use super::pending::{Entry, Pending, Pipes};
use super::{Event, statement};
use crate::{
    BufferKind, Interval, Pipe, Program, QueueAction, QueueStep, Signal, Statement, Value, walk,
};
use tilepipe_tile::Site;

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
    facts: Facts,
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
        facts: Facts::default(),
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
                    let then = self.arm(&branch.then, (branch.condition, true), pending.clone());
                    pending = self.arm(&branch.otherwise, (branch.condition, false), pending);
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

    fn arm(&mut self, statements: &[Statement], fact: (Value, bool), before: Pending) -> Pending {
        self.facts.0.push(fact);
        let after = self.block(statements, before);
        self.facts.0.pop();
        after
    }

    fn interval(&self, value: Value) -> Interval {
        self.facts.interval(&self.program.scalars, value)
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
}

/// The events that order `to` after `from`.
fn route(from: Pipe, to: Pipe) -> Vec<Event> {
    match (from, to) {
        // The one pair that can conflict and has no event of its own.
        (Pipe::Scalar, Pipe::Fixpipe) => [route(from, Pipe::Mte2), route(Pipe::Mte2, to)].concat(),
        _ => vec![Event { from, to }],
    }
}
