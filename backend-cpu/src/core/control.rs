//! Identity, task mapping and control flow.

use tilepipe_tile::backend::{Identity, Requirement, Spmd, Step};
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{Result, Site};

use super::CpuCore;
use crate::launch::Claimant;

impl Spmd for CpuCore {
    type Int = i64;

    #[inline]
    fn identity(&self, question: Identity) -> i64 {
        let (context, current) = (self.context(), self.current.get());
        let answer = match question {
            Identity::Block => current.block,
            Identity::Blocks => context.blocks,
            Identity::SubCore => current.sub_core.unwrap_or(0),
            Identity::SubCores => context.sub_cores,
        };
        answer as i64
    }

    fn for_tasks(&self, _: Site, count: i64, body: Step<'_, i64>) -> Result<()> {
        let (context, current) = (self.context(), self.current.get());
        let (core, cores) = match current.sub_core {
            Some(sub_core) => (
                current.block * context.sub_cores + sub_core,
                context.blocks * context.sub_cores,
            ),
            None => (current.block, context.blocks),
        };
        let run = |task| {
            // A claimant's tasks are numbered consecutively, however they are dealt out.
            let turn = if context.is_faithful {
                task / cores as i64
            } else {
                task
            };
            self.current.set(Claimant {
                task: Some(turn),
                ..current
            });
            body(task)
        };
        if context.is_faithful {
            // As emitted source does: cores then work on neighbouring tiles, which share L2.
            (core as i64..count).step_by(cores).try_for_each(run)?;
        } else {
            // A thread is fastest on one run of memory.
            let boundary = |core: usize| (i128::from(count) * core as i128 / cores as i128) as i64;
            (boundary(core)..boundary(core + 1)).try_for_each(run)?;
        }
        self.current.set(current);
        Ok(())
    }

    #[inline]
    fn require(&self, requirement: Requirement<i64>) -> Result<()> {
        requirement.check(requirement.found, requirement.wanted)
    }

    #[inline]
    fn repeat(
        &self,
        _: Site,
        count: i64,
        carried: &mut [i64],
        body: &dyn Fn(i64, &mut [i64]) -> Result<()>,
    ) -> Result<()> {
        (0..count).try_for_each(|step| body(step, carried))
    }

    #[inline]
    fn branch(
        &self,
        _: Site,
        condition: i64,
        then: &dyn Fn() -> Result<()>,
        otherwise: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        if condition != 0 { then() } else { otherwise() }
    }

    fn pipeline(
        &self,
        _: Site,
        count: i64,
        lead: usize,
        produce: Step<'_, i64>,
        consume: Step<'_, i64>,
    ) -> Result<()> {
        let lead = i64::try_from(lead).unwrap_or(i64::MAX).min(count).max(0);
        (0..lead).try_for_each(produce)?;
        (0..count).try_for_each(|step| {
            if step < count - lead {
                produce(step + lead)?;
            }
            consume(step)
        })
    }

    #[inline]
    fn section(
        &self,
        _: Site,
        side: SideKind,
        pass: usize,
        body: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let outside = self.current.get();
        if side == SideKind::Vector && self.context().is_faithful {
            self.current.set(Claimant {
                sub_core: Some(pass),
                ..outside
            });
        }
        // After a fault the core stays as it was, so that the error can name it.
        body()?;
        self.current.set(outside);
        Ok(())
    }

    #[inline]
    fn vector_passes(&self) -> usize {
        self.context().sub_cores
    }
}
