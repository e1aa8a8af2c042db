//! Floats are divided by a run-time integer.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, y: Scratch<B, f32>, n: Int<B>) {
    #[cfg(trybuild)]
    {
        core.set(&y, &y / n);
    }
    #[cfg(not(trybuild))]
    {
        core.set(&y, &y / n.to_float());
    }
}

fn main() {}
