//! Floats are multiplied by an integer constant.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, y: Scratch<B, f32>) {
    #[cfg(trybuild)]
    {
        core.set(&y, (&y * 2).exp() + 1.0);
    }
    #[cfg(not(trybuild))]
    {
        core.set(&y, (&y * 2.0).exp() + 1.0);
    }
}

fn main() {}
