//! L0A is loaded straight from GM.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Cube>,
    l1: Scratch<B, f32, A1>,
    l0: Scratch<B, f32, A2>,
    x: Global<B, f32>,
) {
    #[cfg(trybuild)]
    {
        core.copy(&l0, x.matrix(0));
    }
    #[cfg(not(trybuild))]
    {
        core.copy(&l1, x.matrix(0));
        core.copy(&l0, &l1);
    }
}

fn main() {}
