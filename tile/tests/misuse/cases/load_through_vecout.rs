//! An input is loaded through a VECOUT queue, whose events do not cover the load.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Vector>,
    queue: Queue<B, f32, VecIn>,
    out_queue: Queue<B, f32, VecOut>,
    x: Global<B, f32>,
) {
    #[cfg(trybuild)]
    {
        core.free(core.fetch(&out_queue, x.matrix(0)));
    }
    #[cfg(not(trybuild))]
    {
        core.free(core.fetch(&queue, x.matrix(0)));
    }
}

fn main() {}
