//! A vector statement reads GM.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Vector>,
    queue: Queue<B, f32, VecIn>,
    x: Global<B, f32>,
    scratch: Scratch<B, f32>,
) {
    #[cfg(trybuild)]
    {
        core.set(&scratch, x.matrix(0));
    }
    #[cfg(not(trybuild))]
    {
        let tile = core.fetch(&queue, x.matrix(0));
        core.set(&scratch, &tile);
        core.free(tile);
    }
}

fn main() {}
