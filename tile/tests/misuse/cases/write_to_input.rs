//! An input tensor is written.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Vector>,
    out_queue: Queue<B, f32, VecOut>,
    x: Global<B, f32>,
    out: Global<B, f32, Write>,
) {
    #[cfg(trybuild)]
    {
        core.store(&out_queue, x.matrix(0), 0.0);
    }
    #[cfg(not(trybuild))]
    {
        core.store(&out_queue, out.matrix(0), 0.0);
    }
}

fn main() {}
