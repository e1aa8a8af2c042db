//! A mixed phase computes outside its sections.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Mixed>, scratch: Scratch<B, f32>) {
    #[cfg(trybuild)]
    {
        core.set(&scratch, 0.0);
    }
    #[cfg(not(trybuild))]
    {
        core.vector(|vector| {
            vector.set(&scratch, 0.0);
        });
    }
}

fn main() {}
