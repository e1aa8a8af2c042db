//! An expression over a tile is used after FreeTensor.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Vector>,
    queue: Queue<B, f32, VecIn>,
    x: Global<B, f32>,
    scratch: Scratch<B, f32>,
) {
    let tile = core.fetch(&queue, x.matrix(0));
    let doubled = &tile * 2.0;
    #[cfg(trybuild)]
    {
        core.free(tile);
        core.set(&scratch, doubled);
    }
    #[cfg(not(trybuild))]
    {
        core.set(&scratch, doubled);
        core.free(tile);
    }
}

fn main() {}
