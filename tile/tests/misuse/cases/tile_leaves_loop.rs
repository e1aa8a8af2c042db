//! A loop body ends with a live tile.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>, x: Global<B, f32>) {
    #[cfg(trybuild)]
    {
        core.for_tiles(x.row_blocks(1), |core, block| {
            core.fetch(&queue, x.tile(block))
        });
    }
    #[cfg(not(trybuild))]
    {
        core.for_tiles(x.row_blocks(1), |core, block| {
            core.free(core.fetch(&queue, x.tile(block)))
        });
    }
}

fn main() {}
