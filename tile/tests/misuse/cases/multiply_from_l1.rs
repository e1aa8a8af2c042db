//! Mmad reads L1.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Cube>,
    sums: Scratch<B, f32, Co1>,
    l1: Scratch<B, f16, A1>,
    left: Scratch<B, f16, A2>,
    right: Scratch<B, f16, B2>,
) {
    #[cfg(trybuild)]
    {
        core.multiply(&sums, &l1, &right, Start::zero());
    }
    #[cfg(not(trybuild))]
    {
        core.multiply(&sums, &left, &right, Start::zero());
    }
}

fn main() {}
