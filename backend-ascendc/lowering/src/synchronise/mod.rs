//! Adds the barriers and flags that the queues leave open.
//!
//! Within a core, [`hazards`] follows every access that may still be running, and orders a later
//! one after it only if nothing else does. Between cores there are the flags of [`channels`], and
//! the barrier between phases.

mod budget;
mod channels;
mod credits;
mod events;
mod extent;
mod facts;
mod footprint;
mod hazards;
mod pending;
mod tasks;

pub use events::Event;

use super::{Pipe, Program, Signal, Statement, Synchronisation};
use tilepipe_tile::error::ChipError;
use tilepipe_tile::{Error, KernelType, Result, Site};

/// The cross-core flag of the barrier among cube cores. Channels have the lower ones.
const BARRIER_FLAG: u8 = 10;

pub(super) fn synchronise(program: &mut Program) -> Result<()> {
    let mut phases = std::mem::take(&mut program.phases);
    for phase in &mut phases {
        let mut early_answers = hazards::order(program, &mut phase.cube);
        early_answers.extend(hazards::order(program, &mut phase.vector));
        channels::connect(program, phase, &early_answers)?;
    }
    let kernel_type = program.kernel_type;
    for next in 1..phases.len() {
        let site = phases[next].site;
        let barrier = all_core_barrier(kernel_type, site)?;
        let ending = &mut phases[next - 1];
        if kernel_type.has_cube() {
            ending.cube.extend(barrier.clone());
        }
        if kernel_type.has_vector() {
            ending.vector.extend(barrier);
        }
    }
    program.phases = phases;
    budget::check(program)
}

/// It also drains each core's pipes, so that a phase starts with nothing running.
fn all_core_barrier(kernel_type: KernelType, site: Site) -> Result<Vec<Statement>> {
    if !kernel_type.can_synchronise() {
        let fault = format!("the cores of an {kernel_type} kernel cannot wait for another phase");
        return Err(Error::from(ChipError::Unsupported(fault)).at(site));
    }
    let signals = if kernel_type.has_vector() {
        let is_vector_only = !kernel_type.has_cube();
        vec![Signal::AllCores { is_vector_only }]
    } else {
        // `SyncAll` always waits for vector cores.
        let (mode, pipe, id) = (0, Pipe::Fixpipe, BARRIER_FLAG);
        let arrive = Signal::CrossCoreSet { mode, pipe, id };
        vec![Signal::BarrierAll, arrive, Signal::CrossCoreWait { id }]
    };
    Ok(signals
        .into_iter()
        .map(|signal| statement(site, signal))
        .collect())
}

fn statement(site: Site, signal: Signal) -> Statement {
    Statement::Sync(Synchronisation { site, signal })
}
