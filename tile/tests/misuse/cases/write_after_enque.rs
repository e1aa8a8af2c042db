//! A tile is filled after EnQue, inside a helper.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>, x: Global<B, f32>) {
    let tile = core.alloc(&queue, [1, 8]);
    let fill = |tile: View<B, f32, VecIn>| core.copy(tile, x.matrix(0));
    #[cfg(trybuild)]
    {
        let enqueued = core.enque(tile);
        fill(tile.view());
        core.free(core.deque(enqueued));
    }
    #[cfg(not(trybuild))]
    {
        fill(tile.view());
        core.free(core.deque(core.enque(tile)));
    }
}

fn main() {}
