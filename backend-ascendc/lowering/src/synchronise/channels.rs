//! The flags of cross-core queues.
//!
//! A channel has two counting flags. *Ready* counts the slots that the producer has filled, and
//! *credit* those that it may fill. The consumer grants every slot when a phase starts and the
//! producer takes them all back when it ends, so each set has its wait even on a core with no task.
//! A channel whose [`credits`] are implied has only the first flag.

use super::credits::{self, EarlyAnswers};
use super::{BARRIER_FLAG, statement};
use crate::{
    Access, BufferKind, Phase, Pipe, Program, QueueAction, QueueStep, Signal, Statement, Tile, walk,
};
use tilepipe_tile::backend::BufferId;
use tilepipe_tile::error::ChipError;
use tilepipe_tile::position::Place;
use tilepipe_tile::{Error, Result, Site};

/// The flag mode between a cube core and its vector cores.
const WITHIN_BLOCK: u8 = 2;

/// The most that a flag's counter holds.
const MOST_SLOTS: usize = 15;

const MOST_CHANNELS: usize = BARRIER_FLAG as usize / 2;

#[derive(Clone, Copy)]
struct Channel {
    buffer: BufferId,
    place: Place,
    ready: u8,
    credit: Option<u8>,
}

impl Channel {
    fn grant(self) -> Option<Signal> {
        self.credit.map(|id| set(Pipe::Mte2, id))
    }

    fn take_credit(self) -> Option<Signal> {
        self.credit.map(|id| Signal::CrossCoreWait { id })
    }

    /// The producer's side, then the consumer's.
    fn ends<T>(self, cube: T, vector: T) -> [T; 2] {
        match self.place {
            Place::CubeToVector => [cube, vector],
            _ => [vector, cube],
        }
    }

    fn signal(self, action: QueueAction) -> Option<Signal> {
        match action {
            QueueAction::Alloc(_) => self.take_credit(),
            QueueAction::Enque { .. } => Some(set(filler(self.place), self.ready)),
            QueueAction::Deque { .. } => Some(Signal::CrossCoreWait { id: self.ready }),
            QueueAction::Free(_) => self.grant(),
            QueueAction::ReleaseEvents => None,
        }
    }
}

/// The pipe that fills the slots of a channel, and sets its ready flag.
pub(super) fn filler(place: Place) -> Pipe {
    match place {
        Place::CubeToVector => Pipe::Fixpipe,
        _ => Pipe::Mte3,
    }
}

fn set(pipe: Pipe, id: u8) -> Signal {
    let mode = WITHIN_BLOCK;
    Signal::CrossCoreSet { mode, pipe, id }
}

pub(super) fn connect(
    program: &Program,
    phase: &mut Phase,
    early_answers: &EarlyAnswers,
) -> Result<()> {
    let mut channels = channels_of(program, phase)?;
    for index in 0..channels.len() {
        let channel = channels[index];
        let slots = (channel.buffer, program.buffer(channel.buffer).count);
        let ends = channel.ends(&*phase.cube, &*phase.vector);
        let implies_credits = |reverse: &Channel| {
            reverse.place != channel.place
                && !early_answers.contains(&(channel.buffer, reverse.buffer))
                && credits::are_implied(slots, reverse.buffer, ends)
        };
        if channels.iter().any(implies_credits) {
            channels[index].credit = None;
        }
    }
    for statements in [&mut phase.cube, &mut phase.vector] {
        check_order(program, statements)?;
        add_flags(&channels, statements);
    }
    for channel in channels.iter().rev() {
        let buffer = program.buffer(channel.buffer);
        let [producer, consumer] = channel.ends(&mut phase.cube, &mut phase.vector);
        let for_each_slot = |signal: Option<Signal>| {
            (0..buffer.count).filter_map(move |_| Some(statement(buffer.site, signal?)))
        };
        consumer.splice(..0, for_each_slot(channel.grant()));
        producer.extend(for_each_slot(channel.take_credit()));
    }
    Ok(())
}

/// The channels that `phase` uses, with their flags.
fn channels_of(program: &Program, phase: &Phase) -> Result<Vec<Channel>> {
    let mut used = Vec::new();
    walk(&phase.cube, &mut |statement| {
        used.extend(channel_step(program, statement).map(|step| step.buffer));
    });
    used.sort_unstable();
    used.dedup();
    if let Some(&extra) = used.get(MOST_CHANNELS) {
        let count = used.len();
        let fault =
            format!("a phase uses {count} cross-core queues; there are flags for {MOST_CHANNELS}");
        return Err(refuse(fault, program.buffer(extra).site));
    }
    let with_flags = |(id, ready): (BufferId, u8)| {
        let buffer = program.buffer(id);
        if buffer.count > MOST_SLOTS {
            let (name, count) = (&buffer.name, buffer.count);
            let fault = format!(
                "the cross-core queue `{name}` has {count} buffers; a flag counts to {MOST_SLOTS}"
            );
            return Err(refuse(fault, buffer.site));
        }
        Ok(Channel {
            buffer: id,
            place: buffer.place,
            ready,
            credit: Some(ready + 1),
        })
    };
    used.into_iter()
        .zip((0..).step_by(2))
        .map(with_flags)
        .collect()
}

fn channel_step<'a>(program: &Program, statement: &'a Statement) -> Option<&'a QueueStep> {
    let Statement::Queue(step) = statement else {
        return None;
    };
    matches!(program.buffer(step.buffer).kind, BufferKind::Channel { .. }).then_some(step)
}

/// Flags only count, so each side must give up its slots in the order it took them, and may touch
/// only those that it holds.
fn check_order(program: &Program, statements: &[Statement]) -> Result<()> {
    let (mut held, mut verdict) = (Vec::<Tile>::new(), Ok(()));
    let mut fail = |tile, site, rule: &str| {
        let name = &program.buffer_of(tile).name;
        let fault = format!("tiles of the cross-core queue `{name}` {rule}");
        if verdict.is_ok() {
            verdict = Err(refuse(fault, site));
        }
    };
    walk(statements, &mut |statement| {
        if let Statement::Work(work) = statement {
            for access in work.reads.iter().chain(&work.writes) {
                if let &Access::Slot(tile, _) = access
                    && !held.contains(&tile)
                {
                    fail(
                        tile,
                        work.site,
                        "can be used only by the side that holds them",
                    );
                }
            }
        }
        let Some(step) = channel_step(program, statement) else {
            return;
        };
        match step.action {
            QueueAction::Alloc(tile) | QueueAction::Deque { tile, .. } => held.push(tile),
            QueueAction::Enque { tile, .. } | QueueAction::Free(tile) => {
                let oldest = held
                    .iter()
                    .find(|&&other| program.tile(other).buffer == step.buffer);
                if oldest != Some(&tile) {
                    fail(tile, step.site, "must be enqueued and freed oldest first");
                }
                held.retain(|&other| other != tile);
            }
            QueueAction::ReleaseEvents => {}
        }
    });
    verdict
}

fn add_flags(channels: &[Channel], statements: &mut Vec<Statement>) {
    for mut original in std::mem::take(statements) {
        for body in original.bodies_mut() {
            add_flags(channels, body);
        }
        let flag = match &original {
            Statement::Queue(step) => (channels.iter())
                .find(|channel| channel.buffer == step.buffer)
                .and_then(|channel| channel.signal(step.action))
                .map(|signal| statement(step.site, signal)),
            _ => None,
        };
        statements.push(original);
        statements.extend(flag);
    }
}

fn refuse(fault: String, site: Site) -> Error {
    Error::from(ChipError::Unsupported(fault)).at(site)
}
