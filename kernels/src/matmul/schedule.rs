//! The blocks of a product's output, shared among the cores.

use tilepipe_tile::Settled;
use tilepipe_tile::prelude::*;

use super::groups::Groups;
use super::tiling::{MatmulPlan, Strips};
use crate::epilogue::Addends;

pub(super) enum Schedule<B: Backend> {
    /// Blocks that follow from the shapes.
    Strips(Strips<B>),
    /// Blocks that each core works out from `starts`.
    Groups(Groups<B>),
}

impl<B: Backend> Schedule<B> {
    /// Declares the bias and the residual of `out`, and cuts it into blocks.
    pub fn with_addends<T: Float>(
        pipe: &Pipe<B>,
        plan: &MatmulPlan,
        groups: Option<Groups<B>>,
        out: &Global<B, T, Write>,
        inner: Int<B>,
    ) -> Result<(Addends<B, T>, Self)> {
        let Some(groups) = groups else {
            let addends = Addends::declare(pipe, out.matrix_shape()[1], out.extents())?;
            return Ok((addends, Self::Strips(plan.blocks(pipe, out, inner))));
        };
        let addends = groups.addends(pipe)?;
        groups.prepare(pipe, out)?;
        Ok((addends, Self::Groups(groups)))
    }

    /// The most blocks that there can be.
    pub fn tasks(&self) -> Int<B> {
        match self {
            Self::Strips(strips) => strips.count(),
            Self::Groups(groups) => groups.most_blocks(),
        }
    }

    /// Runs `body` on this core's share of the blocks.
    pub fn run<S, R: Settled>(
        &self,
        core: Core<B, S>,
        body: impl Fn(Core<B, S>, Block<B>) -> R + Sync,
    ) {
        let count = match self {
            Self::Strips(strips) => strips.count(),
            Self::Groups(groups) => groups.count_blocks(core),
        };
        core.for_tiles(count, |core, index| {
            let block = match self {
                Self::Strips(strips) => strips.get(index),
                Self::Groups(groups) => groups.find_block(core, index),
            };
            body(core, block)
        })
    }
}
