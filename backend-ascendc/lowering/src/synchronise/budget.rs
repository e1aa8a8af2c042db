//! Checks that no event needs more ids than the chip has.
//!
//! A freed buffer holds an id until it is allocated again, so a queue that has been used holds one
//! for each of its buffers until its events are released.

use std::collections::BTreeSet;

use super::Event;
use crate::{BufferKind, Pipe, Program, QueueAction, QueueStep, Signal, Statement};
use tilepipe_tile::backend::BufferId;
use tilepipe_tile::error::ChipError;
use tilepipe_tile::{Error, Memory, Result, Site};

const IDS: usize = 8;

/// `TPipe` keeps three ids of this event for itself.
const RESERVED: (Event, usize) = (
    Event {
        from: Pipe::Cube,
        to: Pipe::Mte1,
    },
    3,
);

/// Which queues may hold ids of which events.
type Holders = BTreeSet<(Event, BufferId)>;

pub(super) fn check(program: &Program) -> Result<()> {
    for is_vector in [false, true] {
        let mut holders = permanent_holders(program, is_vector)?;
        for phase in &program.phases {
            let statements = if is_vector {
                &phase.vector
            } else {
                &phase.cube
            };
            follow(program, statements, &mut holders)?;
        }
    }
    Ok(())
}

/// At depth 0, each buffer has its two ids from the start.
fn permanent_holders(program: &Program, is_vector: bool) -> Result<Holders> {
    let mut holders = Holders::new();
    for (id, buffer) in (0..).map(BufferId).zip(&program.buffers) {
        let is_here = (buffer.place.memory() == Some(Memory::Ub)) == is_vector;
        if is_here && matches!(buffer.kind, BufferKind::Queue { depth: 0, .. }) {
            for event in [buffer.ready_event(None), buffer.free_event()]
                .into_iter()
                .flatten()
            {
                holders.insert((event, id));
                count(program, &holders, event, None, buffer.site)?;
            }
        }
    }
    Ok(holders)
}

fn follow(program: &Program, statements: &[Statement], holders: &mut Holders) -> Result<()> {
    for statement in statements {
        match statement {
            Statement::Queue(step) => queue_step(program, step, holders)?,
            Statement::Sync(sync) => {
                if let Signal::Flag { from, to } = sync.signal {
                    let flag = Some("a flag that orders this line");
                    count(program, holders, Event { from, to }, flag, sync.site)?;
                }
            }
            // Each body may be skipped, and in a loop may follow any other, or itself.
            _ => {
                let is_branch = matches!(statement, Statement::Branch(_));
                loop {
                    let before = holders.clone();
                    let mut after = if is_branch {
                        Holders::new()
                    } else {
                        before.clone()
                    };
                    for body in statement.bodies() {
                        let mut inside = before.clone();
                        follow(program, body, &mut inside)?;
                        after.extend(inside);
                    }
                    *holders = after;
                    if is_branch || *holders == before {
                        break;
                    }
                }
            }
        }
    }
    Ok(())
}

fn queue_step(program: &Program, step: &QueueStep, holders: &mut Holders) -> Result<()> {
    let buffer = program.buffer(step.buffer);
    let event = match step.action {
        QueueAction::Enque { route, .. } => buffer.ready_event(route),
        QueueAction::Free(_) => buffer.free_event(),
        QueueAction::ReleaseEvents => {
            holders.retain(|&(_, holder)| holder != step.buffer);
            None
        }
        QueueAction::Alloc(_) | QueueAction::Deque { .. } => None,
    };
    match event {
        Some(event) if holders.insert((event, step.buffer)) => {
            count(program, holders, event, None, buffer.site)
        }
        _ => Ok(()),
    }
}

fn count(
    program: &Program,
    holders: &Holders,
    event: Event,
    extra: Option<&str>,
    site: Site,
) -> Result<()> {
    let queues = holders.iter().filter(|(held, _)| *held == event);
    let shares = queues.map(|&(_, id)| {
        let buffer = program.buffer(id);
        match buffer.kind {
            BufferKind::Queue {
                depth: depth @ 1.., ..
            } if buffer.free_event() != Some(event) => (buffer, depth.min(buffer.count)),
            _ => (buffer, buffer.count),
        }
    });
    let wanted = shares.clone().map(|(_, ids)| ids).sum::<usize>() + extra.iter().len();
    let available = IDS - if event == RESERVED.0 { RESERVED.1 } else { 0 };
    if wanted <= available {
        return Ok(());
    }
    let users = shares.map(|(buffer, ids)| format!("`{}` ({ids})", buffer.name));
    let excess = ChipError::TooManyEvents {
        event: event.to_string(),
        wanted,
        available,
        users: users.chain(extra.map(String::from)).collect(),
    };
    Err(Error::from(excess).at(site))
}
