//! The body of `load` does not free its tile.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Vector>,
    queue: Queue<B, f32, VecIn>,
    x: Global<B, f32>,
    scratch: Scratch<B, f32>,
) {
    #[cfg(trybuild)]
    {
        core.load(&queue, x.matrix(0), |tile| {
            core.set(&scratch, &tile);
        });
    }
    #[cfg(not(trybuild))]
    {
        core.load(&queue, x.matrix(0), |tile| {
            core.set(&scratch, &tile);
            core.free(tile)
        });
    }
}

fn main() {}
