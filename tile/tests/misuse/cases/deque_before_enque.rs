//! An Allocated tile skips EnQue.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>) {
    let tile = core.alloc(&queue, [1, 8]);
    #[cfg(trybuild)]
    {
        core.free(core.deque(tile));
    }
    #[cfg(not(trybuild))]
    {
        core.free(core.deque(core.enque(tile)));
    }
}

fn main() {}
