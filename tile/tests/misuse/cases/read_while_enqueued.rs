//! The data of an Enqueued tile is read.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Vector>,
    queue: Queue<B, f32, VecIn>,
    scratch: Scratch<B, f32>,
) {
    let tile = core.enque(core.alloc(&queue, [1, 8]));
    #[cfg(trybuild)]
    {
        core.set(&scratch, &tile);
    }
    #[cfg(not(trybuild))]
    {
        let tile = core.deque(tile);
        core.set(&scratch, &tile);
        core.free(tile);
    }
}

fn main() {}
