//! A vector core loads L1.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Mixed>, l1: Scratch<B, f32, A1>, x: Global<B, f32>) {
    #[cfg(trybuild)]
    {
        core.vector(|vector| vector.copy(&l1, x.matrix(0)));
    }
    #[cfg(not(trybuild))]
    {
        core.cube(|cube| cube.copy(&l1, x.matrix(0)));
    }
}

fn main() {}
