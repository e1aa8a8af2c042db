//! No cube multiplies integers by floats.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(
    core: Core<B, Cube>,
    sums: Scratch<B, i32, Co1>,
    left: Scratch<B, i8, A2>,
    halves: Scratch<B, f16, B2>,
    codes: Scratch<B, i8, B2>,
) {
    #[cfg(trybuild)]
    {
        core.multiply(&sums, &left, &halves, Start::zero());
    }
    #[cfg(not(trybuild))]
    {
        core.multiply(&sums, &left, &codes, Start::zero());
    }
}

fn main() {}
