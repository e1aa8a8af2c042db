//! An accumulator is copied straight to UB.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Cube>,
    sums: Scratch<B, f32, Co1>,
    scratch: Scratch<B, f32>,
    channel: Queue<B, f32, CubeToVector>,
) {
    #[cfg(trybuild)]
    {
        core.copy(&scratch, &sums);
    }
    #[cfg(not(trybuild))]
    {
        core.send(&channel, [16, 16], |tile| core.copy(tile, &sums));
    }
}

fn main() {}
