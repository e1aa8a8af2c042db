//! The body of `receive` drops its tile.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, queue: Queue<B, f32, VecIn>) {
    #[cfg(trybuild)]
    {
        core.receive(&queue, [1, 8], |tile| drop(tile));
    }
    #[cfg(not(trybuild))]
    {
        core.receive(&queue, [1, 8], |tile| core.free(tile));
    }
}

fn main() {}
