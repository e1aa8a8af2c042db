//! Fitting a phase's blocks to a device that may have fewer cores than were planned for.
//!
//! A phase that only shares out tasks gets fewer blocks. One that can tell how many blocks it has
//! keeps the planned number, and the cores take them in turn.

use super::{Recorder, Running};
use crate::recorded::{self, Work};
use crate::{Interval, Loop, Node, Statement, Value};
use tilepipe_tile::Result;
use tilepipe_tile::backend::Phase;

impl Recorder {
    /// Records a phase of `planned` blocks.
    pub(super) fn fitted_phase<I>(
        &self,
        phase: &Phase<'_, I>,
        planned: Value,
        body: &dyn Fn() -> Result<()>,
    ) -> Result<recorded::Phase> {
        let launched = self.with_program(|program| {
            let (most, scalars) = (program.chip.cube_cores(), &mut program.scalars);
            let cube_cores = scalars.leaf(Node::CubeCores(most), Interval::new(1, most as i64));
            let cores = scalars.mul(cube_cores, phase.blocks_per_cube_core);
            scalars.min(planned, cores)
        });
        let running = Running {
            phase: phase.side,
            side: phase.side,
            blocks: launched,
            block: None,
            sub_cores: phase.sub_cores,
        };
        self.running.set(Some(running));
        let mut statements = self.block(self.scope_of_steps(launched), || {
            self.assume_less(self.block_of_phase(), launched);
            body()
        })?;
        let counts_blocks = self.has_asked_for_block.take() || combines_per_block(&statements);
        if counts_blocks && launched != planned {
            let start = self.block_of_phase();
            let (index, body) = self.steps("block", planned, |block| {
                self.running.set(Some(Running {
                    blocks: planned,
                    block: Some(self.value(block)?),
                    ..running
                }));
                body()
            })?;
            self.has_asked_for_block.set(false);
            statements = vec![Statement::Loop(Loop {
                site: phase.site,
                is_tasks: true,
                is_disjoint: false,
                index,
                start,
                end: planned,
                step: launched,
                carried: Vec::new(),
                body,
            })];
        }
        self.running.set(None);
        Ok(recorded::Phase {
            site: phase.site,
            side: phase.side,
            blocks: launched,
            body: statements,
        })
    }
}

/// Whether an atomic store lies outside the loops over tasks, where each block repeats it.
fn combines_per_block(statements: &[Statement<Work>]) -> bool {
    statements.iter().any(|statement| match statement {
        Statement::Work(Work::Copy(_, transfer)) => transfer.atomic.is_some(),
        Statement::Loop(Loop { is_tasks: true, .. }) => false,
        _ => statement
            .bodies()
            .into_iter()
            .any(|body| combines_per_block(body)),
    })
}
