//! A Freed tile is freed again.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>, x: Global<B, f32>) {
    let tile = core.fetch(&queue, x.matrix(0));
    #[cfg(trybuild)]
    {
        core.free(tile);
        core.free(tile);
    }
    #[cfg(not(trybuild))]
    {
        core.free(tile);
    }
}

fn main() {}
