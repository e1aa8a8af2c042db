//! A Dequeued tile goes back into its queue.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>, x: Global<B, f32>) {
    let tile = core.fetch(&queue, x.matrix(0));
    #[cfg(trybuild)]
    {
        let _ = core.enque(tile);
    }
    #[cfg(not(trybuild))]
    {
        core.free(tile);
    }
}

fn main() {}
