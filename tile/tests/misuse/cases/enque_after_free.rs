//! A Freed tile is enqueued.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>, x: Global<B, f32>) {
    let tile = core.fetch(&queue, x.matrix(0));
    let freed = core.free(tile);
    #[cfg(trybuild)]
    {
        let _ = core.enque(freed);
    }
    #[cfg(not(trybuild))]
    {
        let _: Freed = freed;
    }
}

fn main() {}
