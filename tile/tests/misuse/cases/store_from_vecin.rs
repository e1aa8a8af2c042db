//! A VECIN tile is stored to GM.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Vector>,
    queue: Queue<B, f32, VecIn>,
    out_queue: Queue<B, f32, VecOut>,
    x: Global<B, f32>,
    out: Global<B, f32, Write>,
) {
    let tile = core.fetch(&queue, x.matrix(0));
    #[cfg(trybuild)]
    {
        core.copy(out.matrix(0), &tile);
    }
    #[cfg(not(trybuild))]
    {
        core.store(&out_queue, out.matrix(0), &tile);
    }
}

fn main() {}
