//! Integers are divided by a tile.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, i: Scratch<B, i32>, n: Int<B>) {
    #[cfg(trybuild)]
    {
        core.set(&i, &i / &i);
    }
    #[cfg(not(trybuild))]
    {
        core.set(&i, &i / n);
    }
}

fn main() {}
