//! DataCopy is asked to widen.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Vector>,
    queue: Queue<B, f32, VecIn>,
    half_queue: Queue<B, f16, VecIn>,
    x: Global<B, f16>,
) {
    #[cfg(trybuild)]
    {
        core.free(core.fetch(&queue, x.matrix(0)));
    }
    #[cfg(not(trybuild))]
    {
        core.free(core.fetch(&half_queue, x.matrix(0)));
    }
}

fn main() {}
