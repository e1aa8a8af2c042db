//! The sides of a mixed phase, and who a core is.

use super::Core;
use crate::backend::Identity;
use crate::side::{Cube, HasSections, On, Side, SideKind, Vector};
use crate::{Backend, Int, Settled, Span};

impl<B: Backend, S: Side> Core<'_, B, S> {
    /// Runs `body` on the block's cube core. It may return tiles for a later cube section.
    #[track_caller]
    pub fn cube<R>(self, body: impl FnOnce(Core<'_, B, Cube>) -> R + Sync) -> R
    where
        S: HasSections,
    {
        let (mut body, mut result) = (Some(body), None);
        let mut run = || {
            if let Some(body) = body.take() {
                result = Some(body(self.on()));
            }
        };
        self.attempt(|state, site| {
            state.require_side(SideKind::Cube)?;
            state
                .backend
                .section(site, SideKind::Cube, 0, &mut || state.nested(&mut run))
        });
        // After a fault the body has not run. It now does nothing but make its result.
        run();
        result.expect("the body has run")
    }

    /// Runs `body` on each of the block's vector cores. They split the work with
    /// [`share`](Self::share), and each has its own queues and scratch tiles.
    #[track_caller]
    pub fn vector<R: Settled>(self, body: impl Fn(Core<'_, B, Vector>) -> R + Sync)
    where
        S: HasSections,
    {
        self.attempt(|state, site| {
            state.require_side(SideKind::Vector)?;
            let passes = state.backend.vector_passes();
            let before = (passes > 1).then(|| state.ledger.borrow().clone());
            (0..passes).try_for_each(|pass| {
                if let Some(before) = &before {
                    state.ledger.borrow_mut().clone_from(before);
                }
                let mut run = || state.nested(|| drop(body(self.on())));
                state
                    .backend
                    .section(site, SideKind::Vector, pass, &mut run)
            })
        });
    }

    /// `GetBlockIdx`: this core's number among the cores of its kind. In a vector section,
    /// dividing it by [`task_ratio`](Self::task_ratio) gives the block.
    pub fn block_index(self) -> Int<B> {
        self.ask(Identity::Block) * self.task_ratio() + self.sub_block_index()
    }

    /// `GetBlockNum`: the number of blocks in this phase.
    pub fn block_count(self) -> Int<B> {
        self.ask(Identity::Blocks)
    }

    /// `GetSubBlockIdx`: in a vector section, this core's number within its block. Otherwise 0.
    pub fn sub_block_index(self) -> Int<B> {
        if self.is_vector_section() {
            self.ask(Identity::SubCore)
        } else {
            0.into()
        }
    }

    /// `GetTaskRation`: in a vector section, the vector cores per block. Otherwise 1.
    pub fn task_ratio(self) -> Int<B> {
        if self.is_vector_section() {
            self.ask(Identity::SubCores)
        } else {
            1.into()
        }
    }

    /// This vector core's part of `0..rows`, which may be empty. No part is longer than `rows`
    /// divided by [`Pipe::sub_cores`](crate::Pipe::sub_cores), rounded up.
    pub fn share(self, rows: impl Into<Int<B>>) -> Span<B>
    where
        S: On<Vector>,
    {
        Span::new(0, rows).piece(self.sub_block_index(), self.task_ratio())
    }

    fn is_vector_section(self) -> bool {
        S::KIND == SideKind::Vector && self.state.phase == SideKind::Mixed
    }

    fn ask(self, question: Identity) -> Int<B> {
        Int(self.state.backend.identity(question))
    }
}
