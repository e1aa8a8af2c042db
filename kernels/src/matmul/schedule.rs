//! The blocks of a product's output, shared among the cores.

use tilepipe_tile::Settled;
use tilepipe_tile::prelude::*;

use super::groups::Groups;
use super::tiling::Strips;

pub(super) enum Schedule<B: Backend> {
    /// Blocks that follow from the shapes.
    Strips(Strips<B>),
    /// Blocks that each core works out from `starts`.
    Groups(Groups<B>),
}

impl<B: Backend> Schedule<B> {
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
