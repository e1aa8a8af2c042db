//! An Enqueued tile is enqueued again.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>) {
    let tile = core.enque(core.alloc(&queue, [1, 8]));
    #[cfg(trybuild)]
    {
        let _ = core.enque(tile);
    }
    #[cfg(not(trybuild))]
    {
        core.free(core.deque(tile));
    }
}

fn main() {}
