//! Floats that have not been rounded are stored as integers.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, y: Scratch<B, f32>, codes: Scratch<B, i8>) {
    #[cfg(trybuild)]
    {
        core.set(&codes, &y * 127.0);
    }
    #[cfg(not(trybuild))]
    {
        core.set(&codes, (&y * 127.0).round());
    }
}

fn main() {}
