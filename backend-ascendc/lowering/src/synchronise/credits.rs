//! Finds the channels whose producer need not wait for free slots.
//!
//! Suppose that the consumer frees each tile before it answers on a channel that runs the other
//! way, and that the producer is never more tiles ahead of those answers than there are slots. An
//! answer then says all that a credit would.

use std::collections::HashSet;

use crate::{QueueAction, QueueStep, Statement};
use tilepipe_tile::backend::BufferId;

/// Pairs of a channel and a reverse one, whose flag may rise while a freed slot is still being read.
pub(super) type EarlyAnswers = HashSet<(BufferId, BufferId)>;

/// Whether the answers on `reverse` keep the producer off every slot of `channel` that is in use.
pub(super) fn are_implied(
    (channel, slots): (BufferId, usize),
    reverse: BufferId,
    [producer, consumer]: [&[Statement]; 2],
) -> bool {
    let unanswered = Tally::of(producer, &|step| match step.action {
        QueueAction::Alloc(_) => i64::from(step.buffer == channel),
        QueueAction::Deque { .. } => -i64::from(step.buffer == reverse),
        _ => 0,
    });
    let answered_but_held = Tally::of(consumer, &|step| match step.action {
        QueueAction::Enque { .. } => i64::from(step.buffer == reverse),
        QueueAction::Free(_) => -i64::from(step.buffer == channel),
        _ => 0,
    });
    (unanswered.zip(answered_but_held))
        .is_some_and(|(first, second)| first.peak + second.peak <= slots as i64)
}

/// Upper bounds on a count that starts at 0 and that queue steps raise and lower.
#[derive(Clone, Copy, Default)]
struct Tally {
    end: i64,
    peak: i64,
}

impl Tally {
    /// `None` if a loop may raise it without bound.
    fn of(statements: &[Statement], change: &impl Fn(&QueueStep) -> i64) -> Option<Self> {
        statements.iter().try_fold(Self::default(), |sum, next| {
            let next = Self::of_one(next, change)?;
            Some(Self {
                end: sum.end + next.end,
                peak: sum.peak.max(sum.end + next.peak),
            })
        })
    }

    fn of_one(statement: &Statement, change: &impl Fn(&QueueStep) -> i64) -> Option<Self> {
        let of = |statements| Self::of(statements, change);
        let (end, peak) = match statement {
            Statement::Queue(step) => (change(step), change(step).max(0)),
            Statement::Branch(branch) => {
                let (then, otherwise) = (of(&branch.then)?, of(&branch.otherwise)?);
                (then.end.max(otherwise.end), then.peak.max(otherwise.peak))
            }
            Statement::Loop(repeated) => (0, of(&repeated.body).filter(|body| body.end <= 0)?.peak),
            Statement::Pipeline(pipeline) => {
                let (produce, consume) = (of(&pipeline.produce)?, of(&pipeline.consume)?);
                if produce.end + consume.end > 0 {
                    return None;
                }
                let ahead = pipeline.lead as i64 * produce.end.max(0);
                (0, ahead + produce.peak.max(produce.end + consume.peak))
            }
            _ => (0, 0),
        };
        Some(Self { end, peak })
    }
}
