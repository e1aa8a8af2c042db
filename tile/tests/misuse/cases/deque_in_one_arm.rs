//! A tile is dequeued only if a run-time condition holds.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>, length: Int<B>) {
    let tile = core.enque(core.alloc(&queue, [1, 8]));
    #[cfg(trybuild)]
    {
        core.when(length.gt(0), |core| core.free(core.deque(tile)));
    }
    #[cfg(not(trybuild))]
    {
        let tile = core.deque(tile);
        core.when(length.gt(0), |core| core.print("tile", &tile));
        core.free(tile);
    }
}

fn main() {}
